# In: a server's workload. Out: the requests that all its arms get.


use rule local_job as traffic with:
    output:
        manifest="results/store/traffic/{key}/manifest.json",
    log:
        "results/logs/traffic/{key}.log",
    benchmark:
        "results/benchmarks/traffic/{key}.tsv"
    localrule: True
