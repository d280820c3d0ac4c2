# In: a patched tree. Out: the graph hook, compiled against its headers.


rule hook:
    input:
        source=RULES.needs("source"),
        patched=RULES.needs("patch"),
    output:
        manifest="results/store/hook/{key}/manifest.json",
    log:
        "results/logs/hook/{key}.log",
    benchmark:
        "results/benchmarks/hook/{key}.tsv"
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
        "{params.job:q} hook {wildcards.key} {threads} {input:q}"
