"""The probe stage: one untimed, verbose run of an arm, and what a study expects of it."""

import re
from collections.abc import Iterable, Iterator

from llama_assay.drivers.runner import Runner
from llama_assay.errors import UnmetExpectation
from llama_assay.plan.context import Context
from llama_assay.records import Record, WithSecrets
from llama_assay.secrets import finding
from llama_assay.stages.probe import LogExpectation, ProbeRecipe
from llama_assay.store.keys import Ref
from llama_assay.store.results import Results
from llama_assay.text import redact

_PROBE = "probe.json"


class ProbedRun(Record):
    output: str
    settings: dict[str, str]


class Probe(WithSecrets):
    runs: tuple[ProbedRun, ...]


def make(recipe: ProbeRecipe, context: Context) -> None:
    runner, runs = Runner(recipe.setup, context), []
    for start in (runner.start(recipe.launch, run, "probe") for run in recipe.setup.runs):
        with runner.command(start) as command:
            finished = runner.driver.execute(command, start)
        if recipe.may_fail:
            runs.append(ProbedRun(output="" if finished.fault else finished.output, settings={}))
        else:
            settings = runner.read(finished, start, "the arm").settings
            runs.append(ProbedRun(output=finished.output, settings=settings))
    runner.check_files([recipe.launch])
    finding.learn_from_code("\n".join(run.output for run in runs))
    Probe(runs=tuple(runs)).write(context.draft.folder / _PROBE)


def read_probe(ref: Ref, results: Results) -> Probe:
    return Probe.read(results.verified(ref) / _PROBE)


def check_log(expectation: LogExpectation, results: Results) -> Iterator[tuple[str, bool, str]]:
    """What was expected, whether that holds in the run of every workload, and what was found."""
    runs = read_probe(expectation.probe, results).runs
    for pattern in expectation.log:
        lines = [_line_with(pattern, run.output) for run in runs]
        met = None not in lines
        yield f"log shows {pattern}", met, str(lines[0]) if met else "no such line"
    for pattern in expectation.not_log:
        shown = [line for run in runs if (line := _line_with(pattern, run.output)) is not None]
        yield f"log does not show {pattern}", not shown, (shown or ["no such line"])[0]
    for name, setting, wanted in (
        ("threads", "n_threads", expectation.threads),
        ("batch_threads", "n_threads_batch", expectation.batch_threads),
    ):
        if wanted is not None:
            counts = {run.settings.get(setting, "not in the log") for run in runs}
            yield f"{name} {wanted}", counts == {str(wanted)}, ", ".join(sorted(counts))


def first_unmet(
    expectations: Iterable[LogExpectation], results: Results
) -> UnmetExpectation | None:
    for expectation in expectations:
        for expected, met, found in check_log(expectation, results):
            if not met:
                problem = f"arm {expectation.arm}: expected {expected}, found {found}"
                return UnmetExpectation(problem, expectation.arm)
    return None


def _line_with(pattern: str, output: str) -> str | None:
    if not (found := re.search(pattern, output, re.M)):
        return None
    return redact(output[output.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0])[:200]
