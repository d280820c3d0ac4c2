# In: a source, its patches and their tree. Out: proof that a fresh clone gives that tree.


rule check:
    input:
        upstream=WIRING.inputs("check"),
    output:
        manifest=WIRING.output("check"),
    log:
        WIRING.log("check"),
    conda:
        ENVIRONMENT
    resources:
        machine=1,
    params:
        title=WIRING.title("check"),
    message:
        "{params.title}"
    shell:
        JOB
