# In: an arm and its baseline. Out: how far their logits differ, and their results for every
# operation at every timed shape, and the text that they generate.


rule output:
    input:
        builds=RULES.needs(*BUILDS),
        models=RULES.needs(*MODELS),
        requests=RULES.needs("traffic"),
    output:
        manifest="results/store/output/{key}/manifest.json",
    log:
        "results/logs/output/{key}.log",
    benchmark:
        "results/benchmarks/output/{key}.tsv"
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
        "{params.job:q} output {wildcards.key} {threads} {input:q}"


rule shapes:
    input:
        builds=RULES.needs(*BUILDS),
        models=RULES.needs(*MODELS),
        hooks=RULES.needs("hook"),
        requests=RULES.needs("traffic"),
    output:
        manifest="results/store/shapes/{key}/manifest.json",
    log:
        "results/logs/shapes/{key}.log",
    benchmark:
        "results/benchmarks/shapes/{key}.tsv"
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
        "{params.job:q} shapes {wildcards.key} {threads} {input:q}"


rule text:
    input:
        builds=RULES.needs(*BUILDS),
        models=RULES.needs(*MODELS),
        hooks=RULES.needs("hook"),
        requests=RULES.needs("traffic"),
    output:
        manifest="results/store/text/{key}/manifest.json",
    log:
        "results/logs/text/{key}.log",
    benchmark:
        "results/benchmarks/text/{key}.tsv"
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
        "{params.job:q} text {wildcards.key} {threads} {input:q}"
