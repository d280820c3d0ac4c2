# In: a server's workload. Out: the requests that all its arms get.


rule traffic:
    output:
        manifest="results/store/traffic/{key}/manifest.json",
    log:
        "results/logs/traffic/{key}.log",
    benchmark:
        "results/benchmarks/traffic/{key}.tsv"
    localrule: True
    conda:
        "../envs/workflow.yaml"
    resources:
        machine=1,
    params:
        job=RULES.job,
        title=RULES.title,
    message:
        "{params.title}"
    shell:
        "{params.job:q} traffic {wildcards.key} {threads}"
