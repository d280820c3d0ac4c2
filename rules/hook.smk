# In: a patched tree, or the headers of a build that others made. Out: the hook, compiled for it.


use rule job as hook with:
    input:
        source=RULES.needs("source"),
        patched=RULES.needs("patch"),
    output:
        manifest="results/store/hook/{key}/manifest.json",
    log:
        "results/logs/hook/{key}.log",
    benchmark:
        "results/benchmarks/hook/{key}.tsv"
    threads: RULES.beside_a_build
    resources:
        machine=1,
        mem_mb=RULES.memory,
        beside=1,
