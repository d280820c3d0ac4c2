# In: every artifact of the study. Out: the tables and the report.


rule tables:
    input:
        artifacts=WIRING.everything(),
    output:
        published=WIRING.published(),
    log:
        str(WIRING.results.tables_log),
    localrule: True
    message:
        "tables"
    shell:
        "{PYTHON:q} -P -m llama_assay.workflow.tables"
