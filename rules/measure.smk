# In: the arms' builds and models. Out: the samples.


# It has no benchmark: Snakemake would poll the arms' memory while they are being timed.
rule measure:
    input:
        builds=RULES.needs(*BUILDS),
        models=RULES.needs(*MODELS),
        requests=RULES.needs("traffic"),
        hooks=RULES.needs("hook"),
        layouts=RULES.needs("layout"),
        probes=RULES.needs("probe"),
        cells=RULES.needs("cell"),
    output:
        manifest="results/store/measure/{key}/manifest.json",
    log:
        "results/logs/measure/{key}.log",
    conda:
        "../envs/workflow.yaml"
    threads: RULES.timing_threads
    resources:
        machine=WHOLE_MACHINE,
        mem_mb=RULES.memory,
        slurm_extra=RULES.exclusive,
    params:
        job=RULES.job,
        title=RULES.title,
    message:
        "{params.title}"
    shell:
        "{params.job:q} measure {wildcards.key} {threads} {input:q}"


# On a cluster: the same for one workload, with all its arms.
rule cell:
    input:
        builds=RULES.needs(*BUILDS),
        models=RULES.needs(*MODELS),
        requests=RULES.needs("traffic"),
        hooks=RULES.needs("hook"),
        layouts=RULES.needs("layout"),
        probes=RULES.needs("probe"),
    output:
        manifest="results/store/cell/{key}/manifest.json",
    log:
        "results/logs/cell/{key}.log",
    conda:
        "../envs/workflow.yaml"
    threads: RULES.all_cpus
    resources:
        machine=WHOLE_MACHINE,
        mem_mb=RULES.memory,
        slurm_extra=RULES.exclusive,
    params:
        job=RULES.job,
        title=RULES.title,
    message:
        "{params.title}"
    shell:
        "{params.job:q} cell {wildcards.key} {threads} {input:q}"
