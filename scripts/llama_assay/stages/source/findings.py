"""Whether each arm's patches apply to a fresh clone."""

from llama_assay.stages.build import build_recipe
from llama_assay.stages.findings import ExperimentFindings
from llama_assay.verdicts.evidence import PATCH, Check
from llama_assay.verdicts.gate import Outcome


def add_experiment(found: ExperimentFindings) -> None:
    stored = found.stored
    for number, arm in enumerate(found.view.arms):
        if not (build := build_recipe(arm.launch, stored.plan)):
            continue
        state = stored[build.check]
        failure = stored.results.failure(state.culprit) if state.culprit else None
        doubt: Outcome = "fail" if failure and failure.bad_patch else "undetermined"
        found.checks[number].append(Check(PATCH, "pass" if state.ok else doubt, state.reason))
