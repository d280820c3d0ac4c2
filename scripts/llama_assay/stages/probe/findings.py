"""What each arm's log showed of what was expected."""

from llama_assay.stages.findings import ExperimentFindings
from llama_assay.stages.probe import LogExpectation
from llama_assay.stages.probe.run import check_log


def add_experiment(found: ExperimentFindings) -> None:
    for number, arm in enumerate(found.planned.arms):
        for expectation in arm.plans_of(LogExpectation):
            if not (state := found.stored[expectation.probe]).ok:
                found.expect(number, "its log", "undetermined", state.reason)
                continue
            for expected, met, seen in check_log(expectation, found.stored.results):
                found.expect(number, expected, "pass" if met else "fail", seen)
