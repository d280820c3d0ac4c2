# In: builds and models. Out: a server's requests, a probe of each arm that expects something, and
# the samples.


rule traffic:
    input:
        upstream=WIRING.inputs("traffic"),
    output:
        manifest=WIRING.output("traffic"),
    log:
        WIRING.log("traffic"),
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
    threads: WIRING.threads("probe")
    resources:
        machine=1,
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
    threads: ALL_CPUS
    resources:
        machine=WHOLE_MACHINE,
    params:
        title=WIRING.title("measure"),
    message:
        "{params.title}"
    shell:
        JOB
