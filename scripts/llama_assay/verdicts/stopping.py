"""When `rounds: auto` has seen enough."""

from collections.abc import Callable, Iterable, Sequence

from llama_assay.records import Record
from llama_assay.verdicts import gate, verdict
from llama_assay.verdicts.interval import Estimate, estimate, estimate_ratio, rank_for


class Question(Record):
    """One interval that an experiment is after: an arm's ratio to another, or its own level."""

    run: int
    slot: str
    arm: int
    baseline: int | None = None
    claims: int = 1
    limit: gate.Limit | None = None
    """Without a limit, the question is the verdict."""


Values = Callable[[int, str, int], Sequence[float] | None]
"""An arm's value in each round, by run, slot and arm; None unless every round has one."""


def answer(question: Question, values: Values, *, planned: bool) -> Estimate | None:
    ours = values(question.run, question.slot, question.arm)
    if not ours:
        return None
    rank = rank_for(len(ours), planned=planned, claims=question.claims)
    if question.baseline is None:
        return estimate(ours, rank)
    theirs = values(question.run, question.slot, question.baseline)
    return estimate_ratio(ours, theirs, rank) if theirs else None


def all_settled(
    questions: Iterable[Question], values: Values, margin: float, cells: Sequence[Question] = ()
) -> bool:
    """`cells` are all that the experiment shows a verdict for, minor metrics too."""
    for question in questions:
        found = answer(question, values, planned=True)
        if question.limit is None:
            if not verdict.settled(found, margin):
                return False
        # A median that misses an uplift decides only at the end: early on it may be noise.
        elif gate.interval_outcome(question.limit, found) == "undetermined":
            return False
    count = count_cells(cells, values)
    return all(
        verdict.differs(jointly(cell, values, count, planned=True))
        for cell in cells
        if verdict.beyond(answer(cell, values, planned=True), margin)
    )


def count_cells(cells: Iterable[Question], values: Values) -> int:
    """Those that have a ratio, and so could show a difference by chance."""
    return sum(answer(cell, values, planned=False) is not None for cell in cells)


def jointly(cell: Question, values: Values, count: int, *, planned: bool) -> Estimate | None:
    """A cell's interval, widened so that those of all `count` cells hold together."""
    return answer(
        cell.model_copy(update={"claims": max(cell.claims, count)}), values, planned=planned
    )
