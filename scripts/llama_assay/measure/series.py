"""The measure stage: warm-up, then balanced rounds until there are enough."""

import itertools
import math
import shutil
import time

import psutil

from llama_assay.errors import StageError, UnmetExpectation
from llama_assay.measure import modes, probe
from llama_assay.measure.heats import Heats
from llama_assay.measure.journal import Journal
from llama_assay.measure.samples import SAMPLES, Hold, Measurement, Round
from llama_assay.plan.context import Context
from llama_assay.plan.trials import MeasureRecipe, Stopping
from llama_assay.stats import order, stopping
from llama_assay.stats.interval import LOOKS
from llama_assay.system.host import probe_record
from llama_assay.system.progress import Step


def make(recipe: MeasureRecipe, context: Context) -> None:
    _require_expectations(recipe, context)
    journal, heats = Journal(context.results.journal(recipe.ref())), Heats(recipe, context)
    try:
        heats.driver.check_files(recipe.launches)
        measurement = _measure(recipe, heats, journal, context)
    except StageError:
        # Taking these rounds up again would let an arm that fails now and then pass for sound.
        if kept := journal.set_aside():
            context.log.say(f"the finished rounds are kept in {kept}")
        raise
    measurement.write(context.draft.folder / SAMPLES)


def _require_expectations(recipe: MeasureRecipe, context: Context) -> None:
    for expectation in recipe.expectations:
        for finding in probe.findings(expectation, context.results):
            if not finding.met:
                problem = f"expected {finding.expected}, found {finding.found}"
                raise UnmetExpectation(f"arm {expectation.arm}: {problem}; nothing was timed")


def _measure(
    recipe: MeasureRecipe, heats: Heats, journal: Journal, context: Context
) -> Measurement:
    log, runs = context.log, range(len(recipe.setup.runs))
    measurement = _begin(recipe, heats, journal, context)
    journal.begin_hold(measurement)
    log.note(f"mode {measurement.mode}: {measurement.mode_reason}; seed {measurement.seed}")
    orders = order.orders(len(recipe.launches), measurement.seed)
    upcoming = itertools.islice(orders, len(measurement.rounds), None)
    while not (ending := _ending(recipe.rounds, measurement)):
        number, arms = len(measurement.rounds) + 1, next(upcoming)
        log.progress.show(_step(recipe.rounds, measurement))
        log.note(f"round {number}: {', '.join(recipe.arm_names[arm] for arm in arms)}")
        done = tuple(heats.run(measurement.mode, run, arms) for run in runs)
        heats.driver.check_files(recipe.launches)
        measurement = journal.add(measurement, Round(hold=len(measurement.holds), heats=done))
        shutil.copyfile(log.path, journal.log)
    log.note(ending)
    return measurement.model_copy(update={"ending": ending})


def _begin(recipe: MeasureRecipe, heats: Heats, journal: Journal, context: Context) -> Measurement:
    """Warm up, and start a set or take up the interrupted one."""
    hold = Hold(began=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), host=probe_record())
    runs, arms = range(len(recipe.setup.runs)), range(len(recipe.launches))
    pilots = []
    for _ in range(max(recipe.warmup, modes.may_be_lockstep(recipe))):
        context.log.note("warm-up, not counted")
        pilots = [heats.run("process", run, arms).readings for run in runs]
    mode, reason = modes.choose(recipe, pilots, psutil.virtual_memory().available)
    if earlier := journal.read():
        if earlier.holds[-1].host == hold.host and modes.may_go_on(earlier.mode, mode, reason):
            if journal.log.is_file():
                text = journal.log.read_text(encoding="utf-8", errors="replace")
                context.log.write(f"\n# the log of the interrupted run\n{text}\n")
            context.log.say(f"resuming after round {len(earlier.rounds)} of an interrupted run")
            return earlier.model_copy(update={"holds": (*earlier.holds, hold)})
        kept = journal.set_aside()
        context.log.say(
            f"starting again, as the host or its valid mode has changed; the rounds are in {kept}"
        )
    seed = int(recipe.key()[:8], 16) if recipe.seed is None else recipe.seed
    return Measurement(mode=mode, mode_reason=reason, seed=seed, holds=(hold,))


def _seconds(measurement: Measurement) -> float:
    return sum(heat.load.seconds for each in measurement.rounds for heat in each.heats)


def _step(rounds: int | Stopping, measurement: Measurement) -> Step:
    done = len(measurement.rounds)
    if isinstance(rounds, int):
        return Step(f"round {done + 1} of {rounds}", done, rounds)
    most = LOOKS[-1]
    if rounds.budget and done:
        most = min(most, max(done + 1, math.ceil(rounds.budget * done / _seconds(measurement))))
    return Step(f"round {done + 1} of at most {most}", done, most, at_most=True)


def _ending(rounds: int | Stopping, measurement: Measurement) -> str:
    """Why no further round is needed; empty if one is."""
    done = len(measurement.rounds)
    if isinstance(rounds, int):
        return "the study asks for that many" if done >= rounds else ""
    spent = _seconds(measurement)
    budget = rounds.budget or float("inf")
    if done in LOOKS:
        if stopping.all_settled(rounds.questions, measurement.values, rounds.margin):
            return "every question was settled"
        if done == LOOKS[-1]:
            return "that is the last planned look"
        # Between looks there is no valid interval, so a stretch is begun only if it will fit.
        if spent / done * LOOKS[LOOKS.index(done) + 1] > budget:
            return "the next look would not fit in the time budget"
    return "the time budget ran out" if done < LOOKS[0] and spent >= budget else ""
