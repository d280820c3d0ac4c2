# In: a build, and the baseline's source. Out: a copy in which the changed files count their lines.


use rule job as counted with:
    input:
        builds=RULES.needs(*BUILDS),
        trees=RULES.needs("source", "patch", "check"),
    output:
        manifest="results/store/counted/{key}/manifest.json",
    log:
        "results/logs/counted/{key}.log",
    benchmark:
        "results/benchmarks/counted/{key}.tsv"
    priority: 3
    threads: RULES.many_cpus
