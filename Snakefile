include: "rules/plan.smk"


rule all:
    input:
        published=WIRING.published(),
        stamp=str(WIRING.run.stamp),
        artifacts=WIRING.everything(),
    message:
        "all"


include: "rules/source.smk"
include: "rules/patch.smk"
include: "rules/check.smk"
include: "rules/build.smk"
include: "rules/models.smk"
include: "rules/measure.smk"
include: "rules/dispatch.smk"
include: "rules/quality.smk"
include: "rules/tables.smk"
