# In: an arm's build and model. Out: its entry count for each kernel symbol.


use rule job as dispatch with:
    input:
        builds=RULES.needs(*BUILDS),
        models=RULES.needs(*MODELS),
        requests=RULES.needs("traffic"),
    output:
        manifest="results/store/dispatch/{key}/manifest.json",
    log:
        "results/logs/dispatch/{key}.log",
    benchmark:
        "results/benchmarks/dispatch/{key}.tsv"
    threads: RULES.arm_threads
