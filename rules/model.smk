# In: files, addresses and pins. Out: GGUF models, and what making them takes.


# A file from an address. Downloads mostly wait, so they take no core from a build.
use rule local_job as download with:
    output:
        manifest="results/store/download/{key}/manifest.json",
    log:
        "results/logs/download/{key}.log",
    benchmark:
        "results/benchmarks/download/{key}.tsv"
    localrule: True
    threads: 0


# A model's weights from the hub.
use rule local_job as hub with:
    output:
        manifest="results/store/hub/{key}/manifest.json",
    log:
        "results/logs/hub/{key}.log",
    benchmark:
        "results/benchmarks/hub/{key}.tsv"
    localrule: True
    threads: 0


# The packages that the converter needs.
use rule local_job as environment with:
    input:
        source=RULES.needs("source"),
    output:
        manifest="results/store/environment/{key}/manifest.json",
    log:
        "results/logs/environment/{key}.log",
    benchmark:
        "results/benchmarks/environment/{key}.tsv"
    localrule: True
    threads: 0


# A GGUF from those weights.
use rule job as convert with:
    input:
        source=RULES.needs("source"),
        weights=RULES.needs("hub"),
        packages=RULES.needs("environment"),
    output:
        manifest="results/store/convert/{key}/manifest.json",
    log:
        "results/logs/convert/{key}.log",
    benchmark:
        "results/benchmarks/convert/{key}.tsv"


# A tiny model with random weights.
use rule local_job as random with:
    output:
        manifest="results/store/random/{key}/manifest.json",
    log:
        "results/logs/random/{key}.log",
    benchmark:
        "results/benchmarks/random/{key}.tsv"
    localrule: True


# A few layers of a large model, with random weights.
use rule job as stand_in with:
    input:
        build=RULES.needs(*BUILDS),
    output:
        manifest="results/store/stand_in/{key}/manifest.json",
    log:
        "results/logs/stand_in/{key}.log",
    benchmark:
        "results/benchmarks/stand_in/{key}.tsv"


# A tiny model of one of the source's architectures.
use rule job as tiny with:
    input:
        build=RULES.needs(*BUILDS),
    output:
        manifest="results/store/tiny/{key}/manifest.json",
    log:
        "results/logs/tiny/{key}.log",
    benchmark:
        "results/benchmarks/tiny/{key}.tsv"


# The text that a model is calibrated or scored on.
use rule local_job as corpus with:
    input:
        text=RULES.needs("source", "local", "download"),
    output:
        manifest="results/store/corpus/{key}/manifest.json",
    log:
        "results/logs/corpus/{key}.log",
    benchmark:
        "results/benchmarks/corpus/{key}.tsv"
    localrule: True


# An importance matrix.
use rule job as imatrix with:
    input:
        build=RULES.needs(*BUILDS),
        model=RULES.needs(*MODELS),
        corpus=RULES.needs("corpus"),
    output:
        manifest="results/store/imatrix/{key}/manifest.json",
    log:
        "results/logs/imatrix/{key}.log",
    benchmark:
        "results/benchmarks/imatrix/{key}.tsv"
    threads: RULES.many_cpus


# A quantized GGUF.
use rule job as quantize with:
    input:
        build=RULES.needs(*BUILDS),
        model=RULES.needs(*MODELS),
        imatrix=RULES.needs("imatrix"),
    output:
        manifest="results/store/quantize/{key}/manifest.json",
    log:
        "results/logs/quantize/{key}.log",
    benchmark:
        "results/benchmarks/quantize/{key}.tsv"
    threads: RULES.many_cpus
