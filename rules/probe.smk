# In: an arm's build and model. Out: its verbose log.


use rule job as probe with:
    input:
        builds=RULES.needs(*BUILDS),
        models=RULES.needs(*MODELS),
        requests=RULES.needs("traffic"),
    output:
        manifest="results/store/probe/{key}/manifest.json",
    log:
        "results/logs/probe/{key}.log",
    benchmark:
        "results/benchmarks/probe/{key}.tsv"
    threads: RULES.arm_threads
