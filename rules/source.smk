# In: a commit and where to find it. Out: a verified repository of that commit.


rule source:
    input:
        upstream=WIRING.inputs("source"),
    output:
        manifest=WIRING.output("source"),
    log:
        WIRING.log("source"),
    conda:
        ENVIRONMENT
    resources:
        machine=1,
    params:
        title=WIRING.title("source"),
    message:
        "{params.title}"
    shell:
        JOB
