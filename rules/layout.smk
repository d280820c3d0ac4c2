# In: a build. Out: its CPU kernels, linked at other addresses.


rule layout:
    input:
        builds=RULES.needs(*BUILDS),
        trees=RULES.needs("source", "patch", "check"),
    output:
        manifest="results/store/layout/{key}/manifest.json",
    log:
        "results/logs/layout/{key}.log",
    benchmark:
        "results/benchmarks/layout/{key}.tsv"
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
        "{params.job:q} layout {wildcards.key} {threads} {input:q}"
