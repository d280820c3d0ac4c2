# In: an arm and its baseline. Out: the evidence of whether they compute the same.


# How their logits and the results of their operations differ.
use rule job as output with:
    input:
        builds=RULES.needs(*BUILDS),
        models=RULES.needs(*MODELS),
        hooks=RULES.needs("hook"),
        requests=RULES.needs("traffic"),
    output:
        manifest="results/store/output/{key}/manifest.json",
    log:
        "results/logs/output/{key}.log",
    benchmark:
        "results/benchmarks/output/{key}.tsv"
    priority: 2
    threads: RULES.arm_threads


# What each generates at a fixed seed.
use rule job as text with:
    input:
        builds=RULES.needs(*BUILDS),
        models=RULES.needs(*MODELS),
        hooks=RULES.needs("hook"),
        requests=RULES.needs("traffic"),
    output:
        manifest="results/store/text/{key}/manifest.json",
    log:
        "results/logs/text/{key}.log",
    benchmark:
        "results/benchmarks/text/{key}.tsv"
    threads: RULES.arm_threads
