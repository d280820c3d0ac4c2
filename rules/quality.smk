# In: models, a build and a corpus. Out: a reference's logits, and the others' scores against them.


rule reference:
    input:
        build=RULES.needs(*BUILDS),
        model=RULES.needs(*MODELS),
        corpus=RULES.needs("corpus"),
    output:
        manifest="results/store/reference/{key}/manifest.json",
    log:
        "results/logs/reference/{key}.log",
    benchmark:
        "results/benchmarks/reference/{key}.tsv"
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
        "{params.job:q} reference {wildcards.key} {threads} {input:q}"


rule quality:
    input:
        build=RULES.needs(*BUILDS),
        model=RULES.needs(*MODELS),
        reference=RULES.needs("reference"),
    output:
        manifest="results/store/quality/{key}/manifest.json",
    log:
        "results/logs/quality/{key}.log",
    benchmark:
        "results/benchmarks/quality/{key}.tsv"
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
        "{params.job:q} quality {wildcards.key} {threads} {input:q}"
