# In: a patched tree, options and targets. Out: programs with their libraries.


use rule job as build with:
    input:
        source=RULES.needs("source"),
        patched=RULES.needs("patch"),
    output:
        manifest="results/store/build/{key}/manifest.json",
    log:
        "results/logs/build/{key}.log",
    benchmark:
        "results/benchmarks/build/{key}.tsv"
    threads: RULES.many_cpus
