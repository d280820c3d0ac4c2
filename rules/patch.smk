# In: a source and a series of patches. Out: the patched tree, as git objects.


rule patch:
    input:
        upstream=WIRING.inputs("patch"),
    output:
        manifest=WIRING.output("patch"),
    log:
        WIRING.log("patch"),
    conda:
        ENVIRONMENT
    resources:
        machine=1,
    params:
        title=WIRING.title("patch"),
    message:
        "{params.title}"
    shell:
        JOB
