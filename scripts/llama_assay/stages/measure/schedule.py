"""Which runs need another round, and why a set ends."""

import math
from collections.abc import Sequence
from dataclasses import replace

from llama_assay.stages.measure import MeasureRecipe, Stopping
from llama_assay.stages.measure.samples import Measurement
from llama_assay.system.progress import Step
from llama_assay.verdicts.interval import LOOKS
from llama_assay.verdicts.stopping import looks

_MOST_ROUNDS = 1000


def open_runs(recipe: MeasureRecipe, runs: Sequence[int], measurement: Measurement) -> list[int]:
    """Those that are not settled."""
    wanted = recipe.rounds
    if isinstance(wanted, int) or not measurement.rounds:
        return list(runs)
    going = [run for run in runs if measurement.rounds[-1].runs[run]]
    samples = measurement.samples(recipe.setup.runs, recipe.launches, planned=True)
    # Another node's cells count among the many too.
    elsewhere = sum(cell.run not in runs for cell in wanted.cells)
    samples = replace(samples, early=runs, cells_elsewhere=elsewhere)
    if len(measurement.rounds) not in looks(samples.schedule):
        return going
    asked = (wanted.questions, wanted.margin, wanted.cells)
    return [run for run in going if not samples.is_settled(run, *asked)]


def ending(wanted: int | Stopping, measurement: Measurement, going: list[int]) -> str:
    """Why no further round is needed; empty if one is."""
    done = len(measurement.rounds)
    if isinstance(wanted, int):
        return "the study asks for that many" if done >= wanted else ""
    if not going:
        return "that was enough for a clear result"
    if done >= (_MOST_ROUNDS if wanted.budget and measurement.by_budget else LOOKS[-1]):
        return "that is the most that rounds: auto takes" + " without a budget" * (
            not wanted.budget
        )
    # Between the looks of that schedule there is no interval.
    may_end = measurement.by_budget or done in LOOKS
    if may_end and done >= _affordable(wanted, measurement, going):
        return "the time budget ran out"
    return ""


def progress(wanted: int | Stopping, measurement: Measurement, going: list[int]) -> Step:
    done = len(measurement.rounds)
    if isinstance(wanted, int):
        return Step(f"round {done + 1} of {wanted}", done, wanted)
    most = LOOKS[-1]
    if wanted.budget and done:
        most = max(done + 1, _affordable(wanted, measurement, going))
    return Step(f"round {done + 1} of at most {most}", done, most, at_most=True)


def _affordable(wanted: Stopping, measurement: Measurement, going: list[int]) -> int:
    """The number of rounds at which the budget is spent."""
    if not (wanted.budget and (done := len(measurement.rounds))):
        return _MOST_ROUNDS
    left = wanted.budget - sum(result.load.seconds for result in measurement.all_results())
    each = sum(result.load.seconds for run in going for result in measurement.of_run(run)) / done
    return min(done + math.floor(left / each), _MOST_ROUNDS)
