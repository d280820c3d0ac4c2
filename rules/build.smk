# In: a checked tree, options and targets. Out: programs with their libraries.


rule build:
    input:
        source=RULES.needs("source"),
        patched=RULES.needs("patch"),
        checked=RULES.needs("check"),
    output:
        manifest="results/store/build/{key}/manifest.json",
    log:
        "results/logs/build/{key}.log",
    benchmark:
        "results/benchmarks/build/{key}.tsv"
    conda:
        "../envs/workflow.yaml"
    threads: RULES.many_cpus
    resources:
        machine=1,
        mem_mb=RULES.memory,
    params:
        job=RULES.job,
        title=RULES.title,
    message:
        "{params.title}"
    shell:
        "{params.job:q} build {wildcards.key} {threads} {input:q}"
