# In: files, addresses and pins. Out: GGUF models, and what making them takes.


rule local:
    output:
        manifest="results/store/local/{key}/manifest.json",
    log:
        "results/logs/local/{key}.log",
    benchmark:
        "results/benchmarks/local/{key}.tsv"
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
        "{params.job:q} local {wildcards.key} {threads}"


# Downloads mostly wait for the network, so they take no core from the build.
rule download:
    output:
        manifest="results/store/download/{key}/manifest.json",
    log:
        "results/logs/download/{key}.log",
    benchmark:
        "results/benchmarks/download/{key}.tsv"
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
        "{params.job:q} download {wildcards.key} {threads}"


rule hub:
    output:
        manifest="results/store/hub/{key}/manifest.json",
    log:
        "results/logs/hub/{key}.log",
    benchmark:
        "results/benchmarks/hub/{key}.tsv"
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
        "{params.job:q} hub {wildcards.key} {threads}"


rule environment:
    input:
        source=RULES.needs("source"),
    output:
        manifest="results/store/environment/{key}/manifest.json",
    log:
        "results/logs/environment/{key}.log",
    benchmark:
        "results/benchmarks/environment/{key}.tsv"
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
        "{params.job:q} environment {wildcards.key} {threads} {input:q}"


rule convert:
    input:
        source=RULES.needs("source"),
        weights=RULES.needs("hub"),
        packages=RULES.needs("environment"),
    output:
        manifest="results/store/convert/{key}/manifest.json",
    log:
        "results/logs/convert/{key}.log",
    benchmark:
        "results/benchmarks/convert/{key}.tsv"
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
        "{params.job:q} convert {wildcards.key} {threads} {input:q}"


rule random:
    output:
        manifest="results/store/random/{key}/manifest.json",
    log:
        "results/logs/random/{key}.log",
    benchmark:
        "results/benchmarks/random/{key}.tsv"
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
        "{params.job:q} random {wildcards.key} {threads}"


rule corpus:
    input:
        text=RULES.needs("source", "local", "download"),
    output:
        manifest="results/store/corpus/{key}/manifest.json",
    log:
        "results/logs/corpus/{key}.log",
    benchmark:
        "results/benchmarks/corpus/{key}.tsv"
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
        "{params.job:q} corpus {wildcards.key} {threads} {input:q}"


rule imatrix:
    input:
        build=RULES.needs(*BUILDS),
        model=RULES.needs(*MODELS),
        corpus=RULES.needs("corpus"),
    output:
        manifest="results/store/imatrix/{key}/manifest.json",
    log:
        "results/logs/imatrix/{key}.log",
    benchmark:
        "results/benchmarks/imatrix/{key}.tsv"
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
        "{params.job:q} imatrix {wildcards.key} {threads} {input:q}"


rule quantize:
    input:
        build=RULES.needs(*BUILDS),
        model=RULES.needs(*MODELS),
        imatrix=RULES.needs("imatrix"),
    output:
        manifest="results/store/quantize/{key}/manifest.json",
    log:
        "results/logs/quantize/{key}.log",
    benchmark:
        "results/benchmarks/quantize/{key}.tsv"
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
        "{params.job:q} quantize {wildcards.key} {threads} {input:q}"
