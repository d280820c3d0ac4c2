# In: models. Out: their headers, and the log of a real load.


rule scan:
    input:
        model=RULES.needs(*MODELS),
    output:
        manifest="results/store/scan/{key}/manifest.json",
    log:
        "results/logs/scan/{key}.log",
    benchmark:
        "results/benchmarks/scan/{key}.tsv"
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
        "{params.job:q} scan {wildcards.key} {threads} {input:q}"


rule load:
    input:
        build=RULES.needs(*BUILDS),
        model=RULES.needs(*MODELS),
    output:
        manifest="results/store/load/{key}/manifest.json",
    log:
        "results/logs/load/{key}.log",
    benchmark:
        "results/benchmarks/load/{key}.tsv"
    conda:
        "../envs/workflow.yaml"
    resources:
        machine=1,
        mem_mb=RULES.memory,
    params:
        job=RULES.job,
        title=RULES.title,
    message:
        "{params.title}"
    shell:
        "{params.job:q} load {wildcards.key} {threads} {input:q}"


rule audit:
    output:
        manifest="results/store/audit/{key}/manifest.json",
    log:
        "results/logs/audit/{key}.log",
    benchmark:
        "results/benchmarks/audit/{key}.tsv"
    localrule: True
    conda:
        "../envs/workflow.yaml"
    threads: 0
    resources:
        machine=1,
    params:
        job=RULES.job,
        title=RULES.title,
    message:
        "{params.title}"
    shell:
        "{params.job:q} audit {wildcards.key} {threads}"
