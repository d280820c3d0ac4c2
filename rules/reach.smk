# In: an arm's build, and the baseline's source. Out: which of the changed hunks ran.


rule reach:
    input:
        builds=RULES.needs(*BUILDS),
        models=RULES.needs(*MODELS),
        trees=RULES.needs("source", "patch", "check"),
        hooks=RULES.needs("hook"),
        requests=RULES.needs("traffic"),
    output:
        manifest="results/store/reach/{key}/manifest.json",
    log:
        "results/logs/reach/{key}.log",
    benchmark:
        "results/benchmarks/reach/{key}.tsv"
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
        "{params.job:q} reach {wildcards.key} {threads} {input:q}"
