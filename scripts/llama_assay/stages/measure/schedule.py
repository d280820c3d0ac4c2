"""Which runs need another round, and why a set ends."""

import math
from collections.abc import Sequence
from dataclasses import replace

from llama_assay.stages.measure import MeasureRecipe, Stopping
from llama_assay.stages.measure.samples import Measurement
from llama_assay.stages.model import is_stand_in
from llama_assay.system.progress import Status
from llama_assay.verdicts.stopping import EARLY_STOPS, MOST_ROUNDS

_MOST_ROUNDS = 1000
# Seconds, for each arm and workload.
_OF_A_STAND_IN = 15


def open_runs(recipe: MeasureRecipe, runs: Sequence[int], measurement: Measurement) -> list[int]:
    """Those that are not settled."""
    wanted = recipe.rounds
    if isinstance(wanted, int) or not measurement.rounds:
        return list(runs)
    going = [run for run in runs if measurement.rounds[-1].runs[run]]
    if len(measurement.rounds) not in EARLY_STOPS:
        return going
    stopping = measurement.model_copy(update={"early": going})
    samples = stopping.samples(recipe.setup.runs, recipe.launches, recipe.rates)
    # Another node's cells count among the many too.
    samples = replace(samples, cells_elsewhere=sum(cell.run not in runs for cell in wanted.cells))
    asked = (wanted.quantities, wanted.margin, wanted.cells)
    return [run for run in going if not samples.is_settled(run, *asked)]


def ending(recipe: MeasureRecipe, measurement: Measurement, going: list[int]) -> str:
    """Why no further round is needed; empty if one is."""
    wanted, done = recipe.rounds, len(measurement.rounds)
    if isinstance(wanted, int):
        return "the study asks for that many" if done >= wanted else ""
    if not going:
        return "that was enough for a clear result"
    if not wanted.budget and done >= MOST_ROUNDS:
        return "that is the most that rounds: auto takes without a budget"
    if not wanted.budget and done >= min(EARLY_STOPS) and _has_taken_long(recipe, measurement):
        return "a stand-in gets no more time than that without a budget"
    if done >= _MOST_ROUNDS:
        return "that is the most that rounds: auto takes"
    if done >= _affordable(wanted, measurement, going):
        return "the time budget ran out"
    return ""


def _has_taken_long(recipe: MeasureRecipe, measurement: Measurement) -> bool:
    runs = recipe.setup.runs
    if not any(is_stand_in(launch.on(run).model) for launch in recipe.launches for run in runs):
        return False
    spent = measurement.seconds_per_arm_and_round * len(measurement.rounds)
    return spent > _OF_A_STAND_IN * sum(map(bool, measurement.rounds[0].runs))


def progress(wanted: int | Stopping, measurement: Measurement, going: list[int]) -> Status:
    done = len(measurement.rounds)
    if isinstance(wanted, int):
        return Status(f"round {done + 1} of {wanted}", done, wanted)
    most = MOST_ROUNDS
    if wanted.budget and done:
        most = max(done + 1, _affordable(wanted, measurement, going))
    return Status(f"round {done + 1} of at most {most}", done, most, at_most=True)


def _affordable(wanted: Stopping, measurement: Measurement, going: list[int]) -> int:
    """The number of rounds at which the budget is spent."""
    if not (wanted.budget and (done := len(measurement.rounds))):
        return _MOST_ROUNDS
    tries = (each for result in measurement.all_results() for each in (*result.replaces, result))
    left = wanted.budget - sum(each.load.seconds for each in tries)
    each = sum(result.load.seconds for run in going for result in measurement.of_run(run)) / done
    return min(done + math.floor(left / each), _MOST_ROUNDS)
