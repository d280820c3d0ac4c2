# In: a commit, where to find it, and patches. Out: the patched tree, checked on a fresh clone.


rule source:
    output:
        manifest="results/store/source/{key}/manifest.json",
    log:
        "results/logs/source/{key}.log",
    benchmark:
        "results/benchmarks/source/{key}.tsv"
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
        "{params.job:q} source {wildcards.key} {threads}"


rule patch:
    input:
        source=RULES.needs("source"),
    output:
        manifest="results/store/patch/{key}/manifest.json",
    log:
        "results/logs/patch/{key}.log",
    benchmark:
        "results/benchmarks/patch/{key}.tsv"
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
        "{params.job:q} patch {wildcards.key} {threads} {input:q}"


rule check:
    input:
        source=RULES.needs("source"),
        patched=RULES.needs("patch"),
    output:
        manifest="results/store/check/{key}/manifest.json",
    log:
        "results/logs/check/{key}.log",
    benchmark:
        "results/benchmarks/check/{key}.tsv"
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
        "{params.job:q} check {wildcards.key} {threads} {input:q}"
