"""How an experiment can be timed, judged from a pilot run of each arm."""

from collections.abc import Sequence

from llama_assay.drivers import driver_of
from llama_assay.drivers.base import Reading
from llama_assay.errors import StageError
from llama_assay.llamacpp import bench
from llama_assay.llamacpp.bench import START_LINE
from llama_assay.plan.metrics import PEAK_MEMORY
from llama_assay.stages.measure import MeasureRecipe, Method
from llama_assay.stages.measure.lockstep import TURN_SECONDS

_FEWEST_TURNS = 4
_MEMORY_SHARE = 0.8
_TOO_SHORT = f"a workload is over in less than {_FEWEST_TURNS} turns"
GPU = "a GPU works on while its process is stopped"


def may_be_lockstep(recipe: MeasureRecipe) -> bool:
    return not _why_processes(recipe)


def _why_processes(recipe: MeasureRecipe) -> str:
    on_a_gpu = any(launch.devices for launch in recipe.launches)
    asked = "the study asks for it" * (recipe.mode == "process")
    return driver_of(recipe.setup).why_not_lockstep or asked or GPU * on_a_gpu


def choose(
    recipe: MeasureRecipe, pilots: Sequence[Sequence[Reading]], free_bytes: int, why_not_steps: str
) -> tuple[Method, str]:
    """The method, and the reason for it. `pilots` has a reading for each run and arm."""
    if reason := _why_processes(recipe):
        return "process", reason
    obstacle = _obstacle(recipe, pilots, free_bytes, by_steps=not why_not_steps)
    if recipe.turns == "steps" and why_not_steps:
        raise StageError(f"the arms cannot take turns by steps, since {why_not_steps}")
    turns: Method = "time" if why_not_steps else "steps"
    how = f"; by time, since {why_not_steps}" * bool(why_not_steps)
    if len(recipe.launches) == 1 and not obstacle:
        return turns, "its one arm is timed operation by operation"
    if recipe.mode == "lockstep" or recipe.turns:
        if any(_uses_gpu(reading) for run in pilots for reading in run):
            raise StageError(f"{GPU}, so lockstep would time it wrongly; set mode: process")
        return turns, "the study asks for it" + (f", although {obstacle}" if obstacle else "") + how
    if obstacle:
        return "process", obstacle
    return turns, f"the arms have equal thread counts and fit in memory together{how}"


def may_go_on(earlier: Method, method: Method, reason: str) -> bool:
    """Whether an interrupted set keeps its mode. A pilot near a threshold falls either way."""
    return earlier in (method, "process") or (
        earlier == "time" and (method == "steps" or reason == _TOO_SHORT)
    )


def _uses_gpu(reading: Reading) -> bool:
    return bench.uses_gpu(reading.settings)


def _obstacle(
    recipe: MeasureRecipe, pilots: Sequence[Sequence[Reading]], free_bytes: int, *, by_steps: bool
) -> str | None:
    readings = [reading for run in pilots for reading in run]
    together = max(sum(reading.values.get(PEAK_MEMORY, 0) for reading in run) for run in pilots)
    obstacles = {
        "there is only one arm": len(recipe.launches) == 1 and not by_steps,
        "a gate limits absolute speed, and taking turns costs a little": recipe.absolute,
        "the arms have different thread counts": any(
            len({reading.settings.get("n_threads") for reading in run}) > 1 for run in pilots
        ),
        "the arms are placed differently": len({(a.cpus, a.prefix) for a in recipe.launches}) > 1,
        "the arms do not fit in memory together": together * 2**20 > _MEMORY_SHARE * free_bytes,
        GPU: any(map(_uses_gpu, readings)),
        _TOO_SHORT: not by_steps
        and any(reading.seconds < _FEWEST_TURNS * TURN_SECONDS for reading in readings),
        "llama-bench prints no start line": not all(
            START_LINE.search(reading.said.encode()) for reading in readings
        ),
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)
