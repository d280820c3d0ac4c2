"""Whether each arm's patches apply to a fresh clone."""

from llama_assay.stages.build import build_recipe
from llama_assay.stages.findings import ExperimentFindings
from llama_assay.verdicts.evidence import PATCH, Check, Flaw


def add_experiment(found: ExperimentFindings) -> None:
    stored = found.stored
    for number, arm in enumerate(found.planned.arms):
        if not (build := build_recipe(arm.launch, stored.plan)):
            continue
        state = stored[build.check]
        failure = stored.results.failure(state.culprit) if state.culprit else None
        flaw: Flaw = "bad_patch" if failure and failure.bad_patch else "no_source"
        found.checks[number].append(Check(PATCH, "" if state.ok else flaw, state.reason))
