# In: a build. Out: its CPU kernels, linked at other addresses.


use rule job as layout with:
    input:
        builds=RULES.needs(*BUILDS),
        trees=RULES.needs("source", "patch", "check"),
    output:
        manifest="results/store/layout/{key}/manifest.json",
    log:
        "results/logs/layout/{key}.log",
    benchmark:
        "results/benchmarks/layout/{key}.tsv"
    priority: 1
    threads: RULES.many_cpus
