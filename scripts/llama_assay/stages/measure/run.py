"""The measure stage: warm-up, then balanced rounds until there are enough."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import harmonic_mean

from llama_assay.errors import StageError, UnmetExpectation
from llama_assay.plan.context import Context
from llama_assay.plan.metrics import THROUGHPUT
from llama_assay.stages.cases.evidence import CASES, CasesEvidence
from llama_assay.stages.measure import MeasureRecipe, OneNodeRecipe, Stopping, modes, schedule
from llama_assay.stages.measure.cells import gathered
from llama_assay.stages.measure.rounds import Rounds
from llama_assay.stages.measure.samples import SAMPLES, Journal, Measurement, Period, Round
from llama_assay.stages.probe.run import first_unmet
from llama_assay.store.keys import Ref
from llama_assay.system.host import probe_record
from llama_assay.system.native import os_side
from llama_assay.verdicts import order
from llama_assay.verdicts.interval import ERROR_RATE

_MOST_SHOWN = 2


def make(recipe: MeasureRecipe, context: Context) -> None:
    if recipe.cells:
        parts = [Measurement.read(context.folder(cell) / SAMPLES) for cell in recipe.cells]
        context.log.write("".join(map(_log_of, map(context.results.log, recipe.cells))))
        gathered(parts, recipe.run_names).write(context.draft.folder / SAMPLES)
    else:
        _make(recipe, range(len(recipe.setup.runs)), recipe.ref(), context)


def make_on_one_node(recipe: OneNodeRecipe, context: Context) -> None:
    _make(recipe.whole, [recipe.run], recipe.ref(), context)


def _log_of(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def _make(recipe: MeasureRecipe, runs: Sequence[int], ref: Ref, context: Context) -> None:
    if unmet := first_unmet(recipe.expectations, context.results):
        raise UnmetExpectation(f"{unmet}; nothing was timed", unmet.arm)
    if recipe.cases and all(_has_failed(jobs, context) for jobs in recipe.cases):
        raise UnmetExpectation("a case has failed, so nothing was timed")
    journal, rounds = Journal(context.results.journal(ref)), Rounds(recipe, context)
    try:
        rounds.starts.runner.check_files(recipe.launches)
        measurement = _measure(recipe, runs, rounds, journal, context)
    except StageError:
        # Taking these rounds up again would let an arm that fails now and then pass for sound.
        if kept := journal.set_aside():
            context.log.say(f"the finished rounds are kept in {kept}")
        raise
    measurement.write(context.draft.folder / SAMPLES)


def _has_failed(jobs: Sequence[Ref], context: Context) -> bool:
    found = (CasesEvidence.read(context.folder(job) / CASES) for job in jobs)
    return any(each.is_wrong for each in found)


def _measure(
    recipe: MeasureRecipe, runs: Sequence[int], rounds: Rounds, journal: Journal, context: Context
) -> Measurement:
    log = context.log
    measurement = _begin(recipe, runs, rounds, journal, context)
    journal.begin_period(measurement)
    log.note(f"mode {measurement.mode}: {measurement.method_reason}; seed {measurement.seed}")
    orders = order.orders(len(recipe.launches), measurement.seed)
    upcoming = itertools.islice(orders, len(measurement.rounds), None)
    going = schedule.open_runs(recipe, runs, measurement)
    while not (ending := schedule.ending(recipe, measurement, going)):
        number, arms = len(measurement.rounds) + 1, next(upcoming)
        status = schedule.progress(recipe.rounds, measurement, going)
        log.progress.show(replace(status, text=status.text + _so_far(recipe, runs, measurement)))
        log.note(f"round {number}: {', '.join(recipe.arm_names[arm] for arm in arms)}")
        done = tuple(
            rounds.run(measurement.method, run, arms, number - 1) if run in going else None
            for run in range(len(recipe.setup.runs))
        )
        rounds.starts.runner.check_files(recipe.launches)
        measurement = journal.add(measurement, Round(period=len(measurement.periods), runs=done))
        journal.keep_up_with(log.path)
        going = schedule.open_runs(recipe, runs, measurement)
    log.note(ending)
    if so_far := _so_far(recipe, runs, measurement):
        log.say(f"timed{so_far}. Only the summary has a verdict")
    early = tuple(run for run in runs if run not in going)
    return measurement.model_copy(update={"ending": ending, "early": early})


def _so_far(recipe: MeasureRecipe, runs: Sequence[int], measurement: Measurement) -> str:
    """Of the first workloads, where there are two arms."""
    texts = []
    for run in runs[:_MOST_SHOWN] if len(recipe.launches) == 2 and measurement.rounds else ():
        theirs, ours = (measurement.values(run, THROUGHPUT, arm) for arm in range(2))
        if theirs and ours and min(*theirs, *ours) > 0:
            texts.append(
                f"{recipe.run_names[run]} {harmonic_mean(ours) / harmonic_mean(theirs):.2f}"
            )
    return f"; speed so far: {', '.join(texts)}" if texts else ""


def _begin(
    recipe: MeasureRecipe, runs: Sequence[int], rounds: Rounds, journal: Journal, context: Context
) -> Measurement:
    """Warm up, and start a set or take up the interrupted one."""
    period = Period(began=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), host=probe_record())
    arms = range(len(recipe.launches))
    pilots, libraries = [], [dict[str, str]() for _ in arms]
    for _ in range(max(recipe.warmup, modes.may_take_turns(recipe))):
        context.log.note("warm-up, not counted")
        pilots = [rounds.pilot(run).readings for run in runs]
        for arm, readings in itertools.product(arms, pilots):
            libraries[arm] |= readings[arm].libraries
    free = os_side.memory().available
    method, reason = modes.choose(recipe, pilots, free, rounds.able)
    if earlier := journal.read():
        alike = earlier.periods[-1].host == period.host and earlier.pattern == recipe.pattern
        if alike and modes.may_go_on(earlier.method, method):
            if journal.log.is_file():
                text = journal.log.read_text(encoding="utf-8", errors="replace")
                context.log.write(f"\n# the log of the interrupted run\n{text}\n")
            context.log.say(f"resuming after round {len(earlier.rounds)} of an interrupted run")
            return earlier.model_copy(update={"periods": (*earlier.periods, period)})
        kept = journal.set_aside()
        context.log.say(
            f"starting again, as the host or its valid mode has changed; the rounds are in {kept}"
        )
    seed = int(recipe.key()[:8], 16) if recipe.seed is None else recipe.seed
    return Measurement(
        method=method,
        method_reason=reason,
        seed=seed,
        periods=(period,),
        layout_varied=rounds.starts.varies_layout,
        error_rate=None if isinstance(recipe.rounds, Stopping) else ERROR_RATE,
        libraries=tuple(libraries),
        pattern=recipe.pattern,
    )
