"""How an experiment can be timed, judged from a pilot run of each arm."""

from collections import defaultdict
from collections.abc import Sequence

from llama_assay.drivers import driver_of
from llama_assay.drivers.base import Reading
from llama_assay.errors import StageError
from llama_assay.plan.metrics import PEAK_MEMORY
from llama_assay.stages.measure import MeasureRecipe, Method
from llama_assay.stages.measure.pilots import Abilities
from llama_assay.stages.model import is_stand_in

_MEMORY_SHARE = 0.8
NO_HOOK = "the hook needs a build with libllama, and a C compiler"
_ALIKE = "the arms have equal thread counts and fit in memory together"


def may_take_turns(recipe: MeasureRecipe) -> bool:
    return not _why_processes(recipe)


def _why_processes(recipe: MeasureRecipe) -> str:
    driver, setup = driver_of(recipe.setup), recipe.setup
    if why := driver.why_not_lockstep or (
        "the study asks for it" if recipe.mode == "process" else ""
    ):
        return why
    if driver.in_steps:
        return ""
    args = [word for each in recipe.launches for word in each.args]
    args += [word for each in setup.runs for word in each.args]
    reasons = {
        "there is only one arm": len(recipe.launches) == 1,
        NO_HOOK: not all(recipe.hooks),
        "the study's own metrics may go by a clock that would run on": setup.metrics,
    }
    return next((why for why, applies in reasons.items() if applies), driver.why_not_in_turns(args))


def choose(
    recipe: MeasureRecipe, pilots: Sequence[Sequence[Reading]], free_bytes: int, able: Abilities
) -> tuple[Method, str]:
    """The method, and the reason for it. `pilots` has a reading for each run and arm."""
    if reason := _why_processes(recipe):
        return "process", reason
    if not driver_of(recipe.setup).in_steps:
        obstacle = _obstacle(recipe, pilots, free_bytes, able)
        if why := able.why_no_steps or (recipe.mode != "lockstep" and obstacle):
            return "process", why
        return "batches", f"the study asks for it, although {obstacle}" if obstacle else _ALIKE
    if len(recipe.launches) == 1 and (why := able.why_no_steps or able.why_no_nodes):
        if recipe.turns:
            raise StageError(f"single operations cannot be timed, since {why}")
        return "process", "there is only one arm"
    if able.why_no_steps:
        if recipe.turns:
            raise StageError(f"the arms cannot take turns by steps, since {able.why_no_steps}")
        return "process", able.why_no_steps
    obstacle = _obstacle(recipe, pilots, free_bytes, able)
    if len(recipe.launches) == 1 and not obstacle:
        return "steps", "its one arm is timed operation by operation"
    how = f"; no operation is timed where {able.why_no_nodes}" if able.why_no_nodes else ""
    if recipe.mode == "lockstep" or recipe.turns:
        although = f", although {obstacle}" if obstacle else ""
        return "steps", f"the study asks for it{although}{how}"
    if obstacle and _needs_its_layers(recipe, able):
        able.one_by_one = True
        return "steps", f"a stand-in is timed layer by layer, with no turns, since {obstacle}"
    if obstacle:
        return "process", obstacle
    return "steps", _ALIKE + how


def _needs_its_layers(recipe: MeasureRecipe, able: Abilities) -> bool:
    models = (launch.on(run).model for launch in recipe.launches for run in recipe.setup.runs)
    return any(map(is_stand_in, models)) and not able.without_nodes


def may_go_on(earlier: Method, method: Method) -> bool:
    """Whether an interrupted set keeps its method. A pilot near a threshold falls either way."""
    return earlier in (method, "process")


def _obstacle(
    recipe: MeasureRecipe, pilots: Sequence[Sequence[Reading]], free_bytes: int, able: Abilities
) -> str | None:
    together = max(sum(reading.values.get(PEAK_MEMORY, 0) for reading in run) for run in pilots)
    shares = defaultdict[int, float](float)
    for (run, _), share in able.device_shares.items():
        shares[run] += share
    fullest = max(shares.values(), default=0)
    obstacles = {
        "a gate limits absolute speed, and taking turns costs a little": recipe.absolute,
        "the arms have different thread counts": any(
            len({reading.settings.get("n_threads") for reading in run}) > 1 for run in pilots
        ),
        "the arms are placed differently": len({(a.cpus, a.prefix) for a in recipe.launches}) > 1,
        "the arms do not fit in memory together": together * 2**20 > _MEMORY_SHARE * free_bytes,
        "the GPU is not known to hold the arms together": fullest > _MEMORY_SHARE,
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)
