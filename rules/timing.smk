# In: the harnesses of an arm and its baseline, and their cases. Out: the changed operations' times.


use rule timed_job as timing with:
    input:
        builds=RULES.needs(*BUILDS),
        harnesses=RULES.needs("harness"),
        layouts=RULES.needs("layout"),
        cases=RULES.needs("cases"),
    output:
        manifest="results/store/timing/{key}/manifest.json",
    log:
        "results/logs/timing/{key}.log",
    threads: RULES.all_cpus
