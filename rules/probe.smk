# In: an arm's build and model. Out: its verbose log.


rule probe:
    input:
        builds=RULES.needs(*BUILDS),
        models=RULES.needs(*MODELS),
        requests=RULES.needs("traffic"),
    output:
        manifest="results/store/probe/{key}/manifest.json",
    log:
        "results/logs/probe/{key}.log",
    benchmark:
        "results/benchmarks/probe/{key}.tsv"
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
        "{params.job:q} probe {wildcards.key} {threads} {input:q}"
