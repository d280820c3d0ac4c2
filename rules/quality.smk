# In: models, builds and corpora. Out: headers, loads, scores and output checks.


rule scan:
    input:
        upstream=WIRING.inputs("scan"),
    output:
        manifest=WIRING.output("scan"),
    log:
        WIRING.log("scan"),
    conda:
        ENVIRONMENT
    resources:
        machine=1,
    params:
        title=WIRING.title("scan"),
    message:
        "{params.title}"
    shell:
        JOB


rule load:
    input:
        upstream=WIRING.inputs("load"),
    output:
        manifest=WIRING.output("load"),
    log:
        WIRING.log("load"),
    conda:
        ENVIRONMENT
    resources:
        machine=1,
        mem_mb=WIRING.memory("load"),
    params:
        title=WIRING.title("load"),
    message:
        "{params.title}"
    shell:
        JOB


rule audit:
    input:
        upstream=WIRING.inputs("audit"),
    output:
        manifest=WIRING.output("audit"),
    log:
        WIRING.log("audit"),
    conda:
        ENVIRONMENT
    threads: 0
    resources:
        machine=1,
    params:
        title=WIRING.title("audit"),
    message:
        "{params.title}"
    shell:
        JOB


rule reference:
    input:
        upstream=WIRING.inputs("reference"),
    output:
        manifest=WIRING.output("reference"),
    log:
        WIRING.log("reference"),
    conda:
        ENVIRONMENT
    threads: WIRING.many_cpus
    resources:
        machine=1,
        mem_mb=WIRING.memory("reference"),
    params:
        title=WIRING.title("reference"),
    message:
        "{params.title}"
    shell:
        JOB


rule quality:
    input:
        upstream=WIRING.inputs("quality"),
    output:
        manifest=WIRING.output("quality"),
    log:
        WIRING.log("quality"),
    conda:
        ENVIRONMENT
    threads: WIRING.many_cpus
    resources:
        machine=1,
        mem_mb=WIRING.memory("quality"),
    params:
        title=WIRING.title("quality"),
    message:
        "{params.title}"
    shell:
        JOB


rule output:
    input:
        upstream=WIRING.inputs("output"),
    output:
        manifest=WIRING.output("output"),
    log:
        WIRING.log("output"),
    conda:
        ENVIRONMENT
    threads: WIRING.threads("output")
    resources:
        machine=1,
        mem_mb=WIRING.memory("output"),
    params:
        title=WIRING.title("output"),
    message:
        "{params.title}"
    shell:
        JOB
