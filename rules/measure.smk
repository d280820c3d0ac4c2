# In: builds and models. Out: a server's requests, a probe of each arm that expects something, and
# the samples.


rule traffic:
    input:
        upstream=WIRING.inputs("traffic"),
    output:
        manifest=WIRING.output("traffic"),
    log:
        WIRING.log("traffic"),
    conda:
        ENVIRONMENT
    resources:
        machine=1,
    params:
        title=WIRING.title("traffic"),
    message:
        "{params.title}"
    shell:
        JOB


rule probe:
    input:
        upstream=WIRING.inputs("probe"),
    output:
        manifest=WIRING.output("probe"),
    log:
        WIRING.log("probe"),
    conda:
        ENVIRONMENT
    threads: WIRING.threads("probe")
    resources:
        machine=1,
        mem_mb=WIRING.memory("probe"),
    params:
        title=WIRING.title("probe"),
    message:
        "{params.title}"
    shell:
        JOB


rule measure:
    input:
        upstream=WIRING.inputs("measure"),
    output:
        manifest=WIRING.output("measure"),
    log:
        WIRING.log("measure"),
    conda:
        ENVIRONMENT
    threads: WIRING.all_cpus
    resources:
        machine=WHOLE_MACHINE,
        mem_mb=WIRING.memory("measure"),
        slurm_extra=WIRING.exclusive,
    params:
        title=WIRING.title("measure"),
    message:
        "{params.title}"
    shell:
        JOB
