# What all rules share. A job finds its recipe in the plan, by the key in the name of its output.
# Priorities give the answers their order: the cases, the output, the speed, and then the rest.


rule job:
    log:
        "results/logs/job.log",
    conda:
        "../envs/workflow.yaml"
    resources:
        machine=1,
        mem_mb=RULES.memory,
    params:
        job=RULES.job,
        title=RULES.title,
    message:
        "{params.title}"
    shell:
        "{params.job:q} {output.manifest:q} {threads} {input:q}"


# No CPU shapes its artifact, so it needs no node of a cluster. `localrule` is not inherited.
use rule job as local_job with:
    resources:
        machine=1,


# It has the machine to itself. Its rule has no benchmark, for which Snakemake would poll the arms.
use rule job as timed_job with:
    resources:
        machine=WHOLE_MACHINE,
        mem_mb=RULES.memory,
        slurm_extra=RULES.exclusive,
