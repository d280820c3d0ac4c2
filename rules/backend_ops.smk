# In: an arm's cases, which name the changed operations. Out: what its test-backend-ops says of them.


use rule job as backend_ops with:
    input:
        builds=RULES.needs(*BUILDS),
        cases=RULES.needs("cases"),
    output:
        manifest="results/store/backend_ops/{key}/manifest.json",
    log:
        "results/logs/backend_ops/{key}.log",
    benchmark:
        "results/benchmarks/backend_ops/{key}.tsv"
    threads: RULES.many_cpus
