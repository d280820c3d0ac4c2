# In: a commit, where to find it, and patches. Out: the patched tree, checked on a fresh clone.


# One commit, from its repository or a mirror.
use rule local_job as source with:
    output:
        manifest="results/store/source/{key}/manifest.json",
    log:
        "results/logs/source/{key}.log",
    benchmark:
        "results/benchmarks/source/{key}.tsv"
    localrule: True


# The objects of the tree that a series of patches gives.
use rule local_job as patch with:
    input:
        source=RULES.needs("source"),
    output:
        manifest="results/store/patch/{key}/manifest.json",
    log:
        "results/logs/patch/{key}.log",
    benchmark:
        "results/benchmarks/patch/{key}.tsv"
    localrule: True


# Proof that the series gives that tree on a fresh clone too. All that uses a build waits for it.
use rule local_job as check with:
    input:
        source=RULES.needs("source"),
        patched=RULES.needs("patch"),
    output:
        manifest="results/store/check/{key}/manifest.json",
    log:
        "results/logs/check/{key}.log",
    benchmark:
        "results/benchmarks/check/{key}.tsv"
    localrule: True
    threads: RULES.beside_a_build
    resources:
        machine=1,
        beside=1,
