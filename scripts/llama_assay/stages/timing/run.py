"""The timing stage: rounds until each shape has its answer, or the time is spent."""

import time
from collections.abc import Sequence

import psutil

from llama_assay.plan.context import Context
from llama_assay.stages.cases.evidence import CASES, CasesEvidence
from llama_assay.stages.layout import PADDINGS
from llama_assay.stages.timing import TimingRecipe, shapes
from llama_assay.stages.timing.evidence import TIMES, Timed, TimingEvidence
from llama_assay.stages.timing.turns import Rounds
from llama_assay.system.host import probe_record
from llama_assay.system.progress import Status
from llama_assay.verdicts import verdict
from llama_assay.verdicts.stopping import EARLY_STOPS

_USUAL_SECONDS, _LONGEST_CALL_ON_A_GPU = 2.5, 0.1
# In seconds, of one shape in one round. A budget makes rounds longer.
_ROUNDS_OF_A_BUDGET, _TO_PREPARE, _SHORTEST, _LONGEST = 12, 0.2, 0.04, 0.5
_FEWEST_ROUNDS, _MOST_ROUNDS = min(EARLY_STOPS), 1000


def make(recipe: TimingRecipe, context: Context) -> None:
    _find(recipe, context).write(context.draft.folder / TIMES)


def _find(recipe: TimingRecipe, context: Context) -> TimingEvidence:
    jobs = [CasesEvidence.read(context.folder(each) / CASES) for each in recipe.cases]
    if any(each.is_wrong for each in jobs):
        return TimingEvidence(problem="a case has failed")
    if not (tallies := jobs[0].tallies):
        return TimingEvidence(problem="no case has run on this machine")
    ops = shapes.touched_ops(tallies, recipe.ops, counted=jobs[0].had_counters)
    others = tuple(op for op in ops if op not in shapes.OPS and (recipe.ops or "+" not in op))
    surplus = [] if recipe.ops else shapes.beyond_the_limit(ops)
    if not (
        chosen := shapes.choose([op for op in ops if op not in surplus], tallies, recipe.wanted)
    ):
        problem = "" if others else "no case was seen to enter the change"
        return TimingEvidence(problem=problem, without_shapes=others)
    rounds, counts = Rounds(recipe, context), _thread_counts(recipe)
    evidence = TimingEvidence(
        timed=tuple(
            Timed(shape=shape.model_copy(update={"threads": threads}))
            for threads in counts
            for shape in chosen
        ),
        limits={threads: rounds.limits(threads) for threads in counts},
        host=probe_record(),
        layout=rounds.layout,
        on_a_gpu=bool(recipe.device),
        has_fixed_rounds=bool(recipe.rounds),
        without_shapes=others,
        other_ops=tuple(surplus),
        other_types=tuple(shapes.other_types(chosen, tallies)),
    )
    return _measured(evidence, rounds, recipe, context)


def _thread_counts(recipe: TimingRecipe) -> Sequence[int]:
    """More threads than CPUs are worth checking, and not worth timing."""
    if recipe.device:
        return [1]
    usable = recipe.machine.usable_cpus
    cores = min(psutil.cpu_count(logical=False) or usable, usable)
    return [each for each in recipe.threads if each <= usable] or [cores]


def _measured(
    evidence: TimingEvidence, rounds: Rounds, recipe: TimingRecipe, context: Context
) -> TimingEvidence:
    rows, began, budget = list(evidence.timed), time.monotonic(), recipe.budget or _USUAL_SECONDS
    seconds = min(max(budget / _ROUNDS_OF_A_BUDGET / len(rows) - _TO_PREPARE, _SHORTEST), _LONGEST)
    for done in range(recipe.rounds or _MOST_ROUNDS):
        spent = time.monotonic() - began
        if not recipe.rounds and _is_spent(done, spent, budget):
            break
        if not recipe.rounds and done in EARLY_STOPS:
            rows = [_stopped_if_settled(row, evidence, recipe) for row in rows]
        if done == 1 and recipe.device and not (recipe.rounds or recipe.budget):
            rows = list(map(_stopped_if_slow, rows))
        if not (going := [n for n, row in enumerate(rows) if _goes_on(row)]):
            break
        most = recipe.rounds or max(_FEWEST_ROUNDS, done + 1, round(done * budget / spent))
        context.log.progress.show(Status(f"round {done + 1}, {len(going)} shapes", done, most))
        timed = list(rounds.run(done, [rows[n] for n in going], seconds))
        for n, row in zip(going, timed, strict=True):
            rows[n] = row
    context.log.note(f"{len(rows)} shapes took {time.monotonic() - began:.1f} s")
    return evidence.model_copy(update={"timed": tuple(rows)})


def _is_spent(done: int, seconds: float, budget: float) -> bool:
    """All four layouts get the same number of rounds."""
    is_whole = done >= _FEWEST_ROUNDS and not done % len(PADDINGS)
    return is_whole and seconds * (1 + len(PADDINGS) / 2 / done) > budget


def _goes_on(row: Timed) -> bool:
    return not (row.problem or row.stopped_early or row.is_too_slow)


def _stopped_if_slow(row: Timed) -> Timed:
    """Only the baseline's time counts, so that no loss is left out for its size."""
    is_too_slow = bool(row.rounds) and row.seconds(0)[0] > _LONGEST_CALL_ON_A_GPU
    return row.model_copy(update={"is_too_slow": is_too_slow})


def _stopped_if_settled(row: Timed, evidence: TimingEvidence, recipe: TimingRecipe) -> Timed:
    if not _goes_on(row):
        return row
    stopped = row.model_copy(update={"stopped_early": True})
    own, joint = (evidence.ratio(stopped, n) for n in (1, len(evidence.timed) * recipe.arms))
    found = verdict.verdict(own, recipe.margin, "lower")
    is_proven = verdict.corrected(found, joint) == found
    return stopped if verdict.settled(own, recipe.margin) and is_proven else row
