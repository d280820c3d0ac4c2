# In: a user's own files. Out: their hashes.


use rule local_job as local with:
    output:
        manifest="results/store/local/{key}/manifest.json",
    log:
        "results/logs/local/{key}.log",
    benchmark:
        "results/benchmarks/local/{key}.tsv"
    localrule: True
