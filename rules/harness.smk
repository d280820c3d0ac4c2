# In: a build and its source. Out: what the cases run with.


# The program that runs cases, beside the build's libraries of ggml.
use rule job as harness with:
    input:
        builds=RULES.needs(*BUILDS),
        trees=RULES.needs("source", "patch"),
    output:
        manifest="results/store/harness/{key}/manifest.json",
    log:
        "results/logs/harness/{key}.log",
    benchmark:
        "results/benchmarks/harness/{key}.tsv"
    threads: RULES.beside_a_build
    resources:
        machine=1,
        mem_mb=RULES.memory,
        beside=1,


# The graphs of the source's own test-backend-ops.
use rule job as upstream with:
    input:
        builds=RULES.needs(*BUILDS),
        trees=RULES.needs("source", "patch"),
    output:
        manifest="results/store/upstream/{key}/manifest.json",
    log:
        "results/logs/upstream/{key}.log",
    benchmark:
        "results/benchmarks/upstream/{key}.tsv"
    threads: RULES.beside_a_build
