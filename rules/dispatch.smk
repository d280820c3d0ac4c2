# In: an arm's build and model. Out: its entry count for each kernel symbol.


rule dispatch:
    input:
        upstream=WIRING.inputs("dispatch"),
    output:
        manifest=WIRING.output("dispatch"),
    log:
        WIRING.log("dispatch"),
    threads: WIRING.threads("dispatch")
    resources:
        machine=1,
    params:
        title=WIRING.title("dispatch"),
    message:
        "{params.title}"
    shell:
        JOB
