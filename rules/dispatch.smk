# In: an arm's build and model. Out: its entry count for each kernel symbol.


rule dispatch:
    input:
        upstream=WIRING.inputs("dispatch"),
    output:
        manifest=WIRING.output("dispatch"),
    log:
        WIRING.log("dispatch"),
    conda:
        ENVIRONMENT
    threads: WIRING.threads("dispatch")
    resources:
        machine=1,
        mem_mb=WIRING.memory("dispatch"),
    params:
        title=WIRING.title("dispatch"),
    message:
        "{params.title}"
    shell:
        JOB
