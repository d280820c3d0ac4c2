# In: a checked tree, options and targets. Out: programs with their libraries.


rule build:
    input:
        upstream=WIRING.inputs("build"),
    output:
        manifest=WIRING.output("build"),
    log:
        WIRING.log("build"),
    threads: ALL_CPUS
    resources:
        machine=1,
    params:
        title=WIRING.title("build"),
    message:
        "{params.title}"
    shell:
        JOB
