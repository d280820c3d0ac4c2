# In: a checked tree, options and targets. Out: programs with their libraries.


rule build:
    input:
        upstream=WIRING.inputs("build"),
    output:
        manifest=WIRING.output("build"),
    log:
        WIRING.log("build"),
    conda:
        ENVIRONMENT
    threads: WIRING.many_cpus
    resources:
        machine=1,
        mem_mb=WIRING.memory("build"),
    params:
        title=WIRING.title("build"),
    message:
        "{params.title}"
    shell:
        JOB
