# In: models, a build and a corpus. Out: a reference's logits, and the others' scores against them.


# The reference model's logits.
use rule job as reference with:
    input:
        build=RULES.needs(*BUILDS),
        model=RULES.needs(*MODELS),
        corpus=RULES.needs("corpus"),
    output:
        manifest="results/store/reference/{key}/manifest.json",
    log:
        "results/logs/reference/{key}.log",
    benchmark:
        "results/benchmarks/reference/{key}.tsv"
    threads: RULES.many_cpus


# Another model's scores against them.
use rule job as quality with:
    input:
        build=RULES.needs(*BUILDS),
        model=RULES.needs(*MODELS),
        reference=RULES.needs("reference"),
    output:
        manifest="results/store/quality/{key}/manifest.json",
    log:
        "results/logs/quality/{key}.log",
    benchmark:
        "results/benchmarks/quality/{key}.tsv"
    threads: RULES.many_cpus
