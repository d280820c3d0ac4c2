# In: files, addresses and pins. Out: GGUF models, and what making them takes.


rule local:
    input:
        upstream=WIRING.inputs("local"),
    output:
        manifest=WIRING.output("local"),
    log:
        WIRING.log("local"),
    conda:
        ENVIRONMENT
    resources:
        machine=1,
    params:
        title=WIRING.title("local"),
    message:
        "{params.title}"
    shell:
        JOB


# Downloads mostly wait for the network, so they take no core from the build.
rule download:
    input:
        upstream=WIRING.inputs("download"),
    output:
        manifest=WIRING.output("download"),
    log:
        WIRING.log("download"),
    conda:
        ENVIRONMENT
    threads: 0
    resources:
        machine=1,
    params:
        title=WIRING.title("download"),
    message:
        "{params.title}"
    shell:
        JOB


rule hub:
    input:
        upstream=WIRING.inputs("hub"),
    output:
        manifest=WIRING.output("hub"),
    log:
        WIRING.log("hub"),
    conda:
        ENVIRONMENT
    threads: 0
    resources:
        machine=1,
    params:
        title=WIRING.title("hub"),
    message:
        "{params.title}"
    shell:
        JOB


rule environment:
    input:
        upstream=WIRING.inputs("environment"),
    output:
        manifest=WIRING.output("environment"),
    log:
        WIRING.log("environment"),
    conda:
        ENVIRONMENT
    threads: 0
    resources:
        machine=1,
    params:
        title=WIRING.title("environment"),
    message:
        "{params.title}"
    shell:
        JOB


rule convert:
    input:
        upstream=WIRING.inputs("convert"),
    output:
        manifest=WIRING.output("convert"),
    log:
        WIRING.log("convert"),
    conda:
        ENVIRONMENT
    resources:
        machine=1,
        mem_mb=WIRING.memory("convert"),
    params:
        title=WIRING.title("convert"),
    message:
        "{params.title}"
    shell:
        JOB


rule random:
    input:
        upstream=WIRING.inputs("random"),
    output:
        manifest=WIRING.output("random"),
    log:
        WIRING.log("random"),
    conda:
        ENVIRONMENT
    resources:
        machine=1,
    params:
        title=WIRING.title("random"),
    message:
        "{params.title}"
    shell:
        JOB


rule corpus:
    input:
        upstream=WIRING.inputs("corpus"),
    output:
        manifest=WIRING.output("corpus"),
    log:
        WIRING.log("corpus"),
    conda:
        ENVIRONMENT
    resources:
        machine=1,
    params:
        title=WIRING.title("corpus"),
    message:
        "{params.title}"
    shell:
        JOB


rule imatrix:
    input:
        upstream=WIRING.inputs("imatrix"),
    output:
        manifest=WIRING.output("imatrix"),
    log:
        WIRING.log("imatrix"),
    conda:
        ENVIRONMENT
    threads: WIRING.many_cpus
    resources:
        machine=1,
        mem_mb=WIRING.memory("imatrix"),
    params:
        title=WIRING.title("imatrix"),
    message:
        "{params.title}"
    shell:
        JOB


rule quantize:
    input:
        upstream=WIRING.inputs("quantize"),
    output:
        manifest=WIRING.output("quantize"),
    log:
        WIRING.log("quantize"),
    conda:
        ENVIRONMENT
    threads: WIRING.many_cpus
    resources:
        machine=1,
        mem_mb=WIRING.memory("quantize"),
    params:
        title=WIRING.title("quantize"),
    message:
        "{params.title}"
    shell:
        JOB
