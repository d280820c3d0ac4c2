"""The measure stage: warm-up, then balanced rounds until there are enough."""

import itertools
import math
import shutil
import time

import psutil

from llama_assay.errors import StageError, UnmetExpectation
from llama_assay.plan.context import Context
from llama_assay.stages.measure import MeasureRecipe, Stopping, modes
from llama_assay.stages.measure.rounds import Rounds
from llama_assay.stages.measure.samples import SAMPLES, Hold, Journal, Measurement, Round
from llama_assay.stages.probe.run import first_unmet
from llama_assay.system.host import probe_record
from llama_assay.system.progress import Step
from llama_assay.verdicts import order, stopping
from llama_assay.verdicts.interval import LOOKS


def make(recipe: MeasureRecipe, context: Context) -> None:
    if problem := first_unmet(recipe.expectations, context.results):
        raise UnmetExpectation(f"{problem}; nothing was timed")
    journal, rounds = Journal(context.results.journal(recipe.ref())), Rounds(recipe, context)
    try:
        rounds.runner.check_files(recipe.launches)
        measurement = _measure(recipe, rounds, journal, context)
    except StageError:
        # Taking these rounds up again would let an arm that fails now and then pass for sound.
        if kept := journal.set_aside():
            context.log.say(f"the finished rounds are kept in {kept}")
        raise
    measurement.write(context.draft.folder / SAMPLES)


def _measure(
    recipe: MeasureRecipe, rounds: Rounds, journal: Journal, context: Context
) -> Measurement:
    log, runs = context.log, range(len(recipe.setup.runs))
    measurement = _begin(recipe, rounds, journal, context)
    journal.begin_hold(measurement)
    log.note(f"mode {measurement.mode}: {measurement.mode_reason}; seed {measurement.seed}")
    orders = order.orders(len(recipe.launches), measurement.seed)
    upcoming = itertools.islice(orders, len(measurement.rounds), None)
    while not (ending := _ending(recipe.rounds, measurement)):
        number, arms = len(measurement.rounds) + 1, next(upcoming)
        log.progress.show(_step(recipe.rounds, measurement))
        log.note(f"round {number}: {', '.join(recipe.arm_names[arm] for arm in arms)}")
        done = tuple(rounds.run(measurement.mode, run, arms) for run in runs)
        rounds.runner.check_files(recipe.launches)
        measurement = journal.add(measurement, Round(hold=len(measurement.holds), runs=done))
        shutil.copyfile(log.path, journal.log)
    log.note(ending)
    return measurement.model_copy(update={"ending": ending})


def _begin(
    recipe: MeasureRecipe, rounds: Rounds, journal: Journal, context: Context
) -> Measurement:
    """Warm up, and start a set or take up the interrupted one."""
    hold = Hold(began=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), host=probe_record())
    runs, arms = range(len(recipe.setup.runs)), range(len(recipe.launches))
    pilots = []
    for _ in range(max(recipe.warmup, modes.may_be_lockstep(recipe))):
        context.log.note("warm-up, not counted")
        pilots = [rounds.run("process", run, arms).readings for run in runs]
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
    return Measurement(mode=mode, mode_reason=reason, seed=seed, holds=(hold,), corrected=True)


def _seconds(measurement: Measurement) -> float:
    return sum(result.load.seconds for each in measurement.rounds for result in each.runs)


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
        if stopping.all_settled(rounds.questions, measurement.values, rounds.margin, rounds.cells):
            return "every question was settled"
        if done == LOOKS[-1]:
            return "that is the most that rounds: auto takes"
        # Between looks there is no valid interval, so a stretch is begun only if it will fit.
        if spent / done * LOOKS[LOOKS.index(done) + 1] > budget:
            return "more rounds would not fit in the time budget"
    return "the time budget ran out" if done < LOOKS[0] and spent >= budget else ""
