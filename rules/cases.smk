# In: the harnesses of an arm and its baseline. Out: how their results differ, case by case.


use rule job as cases with:
    input:
        builds=RULES.needs(*BUILDS),
        harnesses=RULES.needs("harness"),
        counted=RULES.needs("counted"),
        upstream=RULES.needs("upstream"),
    output:
        manifest="results/store/cases/{key}/manifest.json",
    log:
        "results/logs/cases/{key}.log",
    benchmark:
        "results/benchmarks/cases/{key}.tsv"
    priority: 3
    threads: RULES.case_threads
