# In: every artifact of the study. Out: the tables and the report.


rule tables:
    input:
        artifacts=RULES.artifacts,
    output:
        published=RULES.reported(),
        stamp=RULES.stamp,
    log:
        "results/logs/tables.log",
    benchmark:
        "results/benchmarks/tables.tsv"
    localrule: True
    params:
        python=RULES.own_python,
    message:
        "tables"
    shell:
        "{params.python:q} -P -m llama_assay.workflow.tables"
