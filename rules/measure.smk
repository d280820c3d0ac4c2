# In: the arms' builds and models. Out: the samples.


# All rounds of an experiment.
use rule timed_job as measure with:
    input:
        builds=RULES.needs(*BUILDS),
        models=RULES.needs(*MODELS),
        requests=RULES.needs("traffic"),
        hooks=RULES.needs("hook"),
        layouts=RULES.needs("layout"),
        probes=RULES.needs("probe"),
        cases=RULES.needs("cases"),
        cells=RULES.needs("cell"),
    output:
        manifest="results/store/measure/{key}/manifest.json",
    log:
        "results/logs/measure/{key}.log",
    priority: 1
    threads: RULES.timing_threads


# On a cluster: the rounds of one workload, with all its arms.
use rule timed_job as cell with:
    input:
        builds=RULES.needs(*BUILDS),
        models=RULES.needs(*MODELS),
        requests=RULES.needs("traffic"),
        hooks=RULES.needs("hook"),
        layouts=RULES.needs("layout"),
        probes=RULES.needs("probe"),
        cases=RULES.needs("cases"),
    output:
        manifest="results/store/cell/{key}/manifest.json",
    log:
        "results/logs/cell/{key}.log",
    threads: RULES.all_cpus
