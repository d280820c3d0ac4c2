# In: an arm's build with line counters. Out: which of the changed hunks ran.


use rule job as reach with:
    input:
        builds=RULES.needs(*BUILDS),
        models=RULES.needs(*MODELS),
        trees=RULES.needs("source", "patch", "check"),
        counted=RULES.needs("counted"),
        cases=RULES.needs("cases"),
        hooks=RULES.needs("hook"),
        requests=RULES.needs("traffic"),
    output:
        manifest="results/store/reach/{key}/manifest.json",
    log:
        "results/logs/reach/{key}.log",
    benchmark:
        "results/benchmarks/reach/{key}.tsv"
    threads: RULES.many_cpus
