include: "rules/plan.smk"


rule all:
    input:
        tables=RULES.tables,
        artifacts=RULES.artifacts,
    message:
        "all"


include: "rules/job.smk"
include: "rules/local.smk"
include: "rules/source.smk"
include: "rules/build.smk"
include: "rules/model.smk"
include: "rules/traffic.smk"
include: "rules/probe.smk"
include: "rules/layout.smk"
include: "rules/counted.smk"
include: "rules/harness.smk"
include: "rules/cases.smk"
include: "rules/backend_ops.smk"
include: "rules/timing.smk"
include: "rules/measure.smk"
include: "rules/dispatch.smk"
include: "rules/hook.smk"
include: "rules/output.smk"
include: "rules/architectures.smk"
include: "rules/reach.smk"
include: "rules/scan.smk"
include: "rules/quality.smk"
include: "rules/tables.smk"
