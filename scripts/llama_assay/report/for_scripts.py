"""summary.json: the answer as data. `log` and `merge` read it back."""

import json
from dataclasses import replace
from pathlib import Path

from pydantic import Field, ValidationError

from llama_assay import __version__
from llama_assay.errors import InputError
from llama_assay.plan.planned import PlannedArm
from llama_assay.records import Record, map_texts
from llama_assay.report import provenance, reasons
from llama_assay.stages.build import build_recipe
from llama_assay.stages.cases import CaseRow
from llama_assay.stages.findings import Findings
from llama_assay.stages.output import OutputRow
from llama_assay.stages.output.outputs import worst_of
from llama_assay.stages.quality import QualityRow
from llama_assay.stages.source import PatchRecipe
from llama_assay.stages.speed import ComparisonRow, OperationRow, RankRow
from llama_assay.stages.tables import CulpritRow, TuningRow
from llama_assay.study.drafts import saving
from llama_assay.text import read_text, redact
from llama_assay.verdicts.judge import Decision

FORMAT = 1


class Arm(Record):
    name: str
    title: str = Field(description="What the summary calls it.")
    decision: Decision | None = Field(description="Null unless a gate judges the arm.")
    output: str
    reasons: list[str]
    commit: str
    patches: list[str] = Field(description="The SHA-256 of each one's changes.")
    compiler: str
    flags: list[str] = Field(default=[], description="Arguments, variables and CMake's options.")


class Answer(Record):
    """What a run of llama-assay has found. The lists of rows are those of the tables."""

    format: int
    version: str
    exit_code: int
    answer: str = Field(description="The summary's first line.")
    study: str
    label: str
    hosts: list[str]
    gpus: list[str]
    arms: list[Arm]
    primary_metrics: list[str]
    comparisons: list[ComparisonRow]
    operations: list[OperationRow]
    ranking: list[RankRow]
    outputs: list[OutputRow]
    cases: list[CaseRow]
    quality: list[QualityRow]
    culprits: list[CulpritRow]
    tuning: list[TuningRow]


def render(findings: Findings, first_line: str, exit_code: int) -> str:
    plan, tables = findings.plan, findings.tables
    arms = {arm.name: arm for planned in plan.experiments for arm in planned.arms}
    primary = (metric.name for each in plan.timed for metric in each.metrics if metric.primary)
    answer = Answer(
        format=FORMAT,
        version=__version__,
        exit_code=exit_code,
        answer=first_line,
        study=Path(plan.study.path).name,
        label=plan.study.label,
        hosts=provenance.hosts(findings),
        gpus=provenance.gpus(findings),
        arms=[_arm(arm, findings) for arm in arms.values()],
        primary_metrics=list(dict.fromkeys(primary)),
        comparisons=tables[ComparisonRow],
        operations=tables[OperationRow],
        ranking=tables[RankRow],
        # This file is sent to others, and a command has paths of this machine.
        outputs=[replace(row, command="") for row in tables[OutputRow]],
        cases=[replace(row, command="") for row in tables[CaseRow]],
        quality=tables[QualityRow],
        culprits=tables[CulpritRow],
        tuning=tables[TuningRow],
    )
    return json.dumps(map_texts(json.loads(answer.model_dump_json()), redact), indent=1) + "\n"


def _arm(arm: PlannedArm, findings: Findings) -> Arm:
    judgement, build = findings.judgements[arm.name], build_recipe(arm.launch, findings.plan)
    patched = findings.plan.by_ref[build.patched].recipe if build else None
    return Arm(
        name=arm.name,
        title=saving.titles(findings.plan.study.text).get(arm.name, arm.name),
        decision=judgement.decision,
        output=worst_of(findings.outputs[arm.name]),
        reasons=reasons.each_reason(judgement, with_commands=False),
        commit=build.checkout.commit if build else "",
        patches=[p.sha256 for p in patched.patches] if isinstance(patched, PatchRecipe) else [],
        compiler=provenance.compiler_name(build.toolchain.cxx.version) if build else "",
        flags=provenance.flags(arm, findings),
    )


def read(path: Path) -> Answer:
    text = read_text(path, "summary")
    try:
        content = json.loads(text)
        if int(content["format"]) > FORMAT:
            raise InputError(f"{path} has format {content['format']}; upgrade llama-assay")
        return Answer.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else str(error)
    raise InputError(f"{path} is not a summary.json of llama-assay ({problem})")
