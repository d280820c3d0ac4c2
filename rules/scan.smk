# In: models. Out: their headers, and the log of a real load.


# A model's header.
use rule local_job as scan with:
    input:
        model=RULES.needs(*MODELS),
    output:
        manifest="results/store/scan/{key}/manifest.json",
    log:
        "results/logs/scan/{key}.log",
    benchmark:
        "results/benchmarks/scan/{key}.tsv"
    localrule: True


# The log of loading it.
use rule job as load with:
    input:
        build=RULES.needs(*BUILDS),
        model=RULES.needs(*MODELS),
    output:
        manifest="results/store/load/{key}/manifest.json",
    log:
        "results/logs/load/{key}.log",
    benchmark:
        "results/benchmarks/load/{key}.tsv"


# The headers of a list of published models.
use rule local_job as audit with:
    output:
        manifest="results/store/audit/{key}/manifest.json",
    log:
        "results/logs/audit/{key}.log",
    benchmark:
        "results/benchmarks/audit/{key}.tsv"
    localrule: True
    threads: 0
