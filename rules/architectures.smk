# In: an arm and its baseline. Out: their output on tiny models of the architectures that it changes.


use rule job as architectures with:
    input:
        builds=RULES.needs(*BUILDS),
        counted=RULES.needs("counted"),
        hooks=RULES.needs("hook"),
    output:
        manifest="results/store/architectures/{key}/manifest.json",
    log:
        "results/logs/architectures/{key}.log",
    benchmark:
        "results/benchmarks/architectures/{key}.tsv"
    priority: 2
    threads: RULES.arm_threads
