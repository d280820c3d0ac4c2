# In: an arm's build and model. Out: its entry count for each kernel symbol.


rule dispatch:
    input:
        builds=RULES.needs(*BUILDS),
        models=RULES.needs(*MODELS),
        requests=RULES.needs("traffic"),
    output:
        manifest="results/store/dispatch/{key}/manifest.json",
    log:
        "results/logs/dispatch/{key}.log",
    benchmark:
        "results/benchmarks/dispatch/{key}.tsv"
    conda:
        "../envs/workflow.yaml"
    threads: RULES.arm_threads
    resources:
        machine=1,
        mem_mb=RULES.memory,
    params:
        job=RULES.job,
        title=RULES.title,
    message:
        "{params.title}"
    shell:
        "{params.job:q} dispatch {wildcards.key} {threads} {input:q}"
