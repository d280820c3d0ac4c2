"""Where the time went: each kind of operation against the baseline's, or as a profile."""

import functools
import statistics
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from llama_assay.plan.metrics import THROUGHPUT
from llama_assay.stages.findings import ExperimentFindings
from llama_assay.stages.measure.samples import RunResult
from llama_assay.stages.measure.steps import BETWEEN_GRAPHS
from llama_assay.stages.output import WRONG
from llama_assay.stages.speed import ComparisonRow, OperationRow
from llama_assay.stages.speed.timings import Timings
from llama_assay.verdicts.totals import ratio_of_totals
from llama_assay.verdicts.verdict import corrected, verdict

_MOST_NAMED, _TRIFLE = 2, 0.0002

_Kind = tuple[str, str, str]
"""An operation, its type and its shape."""
_Times = dict[_Kind, list[float]]
"""Milliseconds, by round."""
_Names = Iterator[tuple[_Kind, _Kind]]
"""Kinds, each with the kind that it becomes a part of."""


@dataclass(frozen=True)
class _Rules:
    margin: float
    error_rate: float
    tables: int
    bias: Callable[[Mapping[int, tuple[float, float]]], float]


def add_operations(found: ExperimentFindings, timings: Timings) -> None:
    planned = timings.planned
    cells = [each for each in planned.comparisons if each.metric.value_name == THROUGHPUT]
    pairs = [(each.metric, each.quantity.arm, each.quantity.baseline) for each in cells]
    by_run = defaultdict(list)
    for metric in planned.workloads.values():
        by_run[metric.run].append(metric)
    # The operations of one process cannot be told apart by its phases.
    whole = (
        own[0].model_copy(update={"workload": " and ".join(m.workload for m in own)})
        for own in by_run.values()
    )
    for metric, arm, baseline in pairs or [(metric, 0, None) for metric in whole]:
        results = timings.measurement.counted(metric.run)
        if not all(result.readings[arm].operations for result in results.values()):
            continue
        ours = _times(results, arm)
        row = OperationRow(
            experiment=planned.name,
            set=planned.measurement.key,
            workload=metric.workload,
            arm=planned.arms[arm].name,
            op="",
            type="",
            shape="",
            ms=0,
            share=0,
        )
        if baseline is None:
            found.tables.add(*sorted(_profile(row, ours), key=lambda row: -row.ms))
            continue
        if timings.work.against_a_ratio(metric.run, arm, baseline):
            continue
        row, theirs = replace(row, baseline=planned.arms[baseline].name), _times(results, baseline)
        pair, work = (
            (planned.arms[arm].launch, planned.arms[baseline].launch),
            planned.setup.runs[metric.run],
        )
        bias = functools.partial(timings.measurement.bias, work, pair, of_whole=False)
        rules = _Rules(planned.margin, timings.sampled.error_rate(metric.run), len(cells), bias)
        rows = _compared(row, *matched(ours, theirs), list(results), rules)
        unsound = timings.work.against_a_verdict(metric.run, arm, baseline)
        wrong = unsound or timings.outputs.of_pair(arm, baseline) == WRONG
        for each in sorted(rows, key=_weight, reverse=True):
            found.tables.add(replace(each, verdict="inconclusive") if wrong else each)
    rows_of = found.tables.of(OperationRow, planned.name)
    differ = {
        (row.workload, row.arm, row.baseline)
        for row in found.tables.of(ComparisonRow, planned.name)
        if row.metric == THROUGHPUT and row.verdict in ("better", "worse")
    }
    for name in dict.fromkeys(row.arm for row in rows_of):
        own = [row for row in rows_of if row.arm == name]
        found.remark(
            "time" if own[0].baseline else "shapes", f"Time of {name}: {in_brief(own, differ)}."
        )


def in_brief(rows: Sequence[OperationRow], differ: Container[tuple[str, str, str]]) -> str:
    """`differ` has the workloads, arms and baselines in which the whole is better or worse."""

    def named(row: OperationRow) -> str:
        return " ".join(filter(None, (row.op, row.type, row.shape))) + f" in {row.workload}"

    if not rows[0].baseline:
        leading = sorted(rows, key=lambda row: -row.share)[:_MOST_NAMED]
        return "; ".join(f"{named(row)} takes {row.share:.0%}" for row in leading)
    proven = clearly_moved(rows)
    texts = [f"{named(row)} {_its_change(row)}" for row in proven[:_MOST_NAMED]]
    more = [f"{len(proven) - _MOST_NAMED} more differ"] if proven[_MOST_NAMED:] else []
    return "; ".join(texts + more) or "no operation is clearly faster or slower" + _spread(
        row for row in rows if (row.workload, row.arm, row.baseline) in differ
    )


def clearly_moved(rows: Iterable[OperationRow]) -> list[OperationRow]:
    """Those that have changed the whole time most come first."""
    proven = (r for r in rows if r.verdict in ("better", "worse") and abs(r.change or 0) > _TRIFLE)
    return sorted(proven, key=_weight, reverse=True)


def _its_change(row: OperationRow) -> str:
    size, worse = abs(row.change or 0), row.verdict == "worse"
    share = f"{size:.{1 if size > 0.001 else 2}%} of the total time"
    if not row.ratio:
        return f"is new, and takes {share}" if worse else f"is gone; it took {share}"
    verb = "costs an extra" if worse else "saves"
    return f"{verb} {share} (it takes {row.ratio:.2f} times as long)"


def _spread(rows: Iterable[OperationRow]) -> str:
    """A change can be proven for the whole, and be too thin to prove in any one shape."""
    changes: defaultdict[tuple[str, str, str], float] = defaultdict(float)
    for row in rows:
        changes[row.op, row.workload, row.baseline] += row.change or 0
    if not changes:
        return ""
    (op, workload, _), change = max(changes.items(), key=lambda each: abs(each[1]))
    return (
        f" on its own. The largest estimate, which is no proof, is that {op} in {workload} "
        f"{'costs an extra' if change > 0 else 'saves'} {abs(change):.1%} of the total time"
    )


def _weight(row: OperationRow) -> tuple[bool, float]:
    """What is proven leads. Among the rest, what the interval leaves of the change."""
    sure = max(0, (row.low or 1) - 1, 1 - (row.high or 1)) * row.share
    proven = row.verdict in ("better", "worse")
    return proven, abs(row.change or 0) if proven else sure + row.share * 1e-9


def _times(results: Mapping[int, RunResult], arm: int) -> _Times:
    rounds = [result.readings[arm].operations for result in results.values()]
    return {
        _kind(name): [1000 * each.get(name, 0) for each in rounds]
        for name in dict.fromkeys(name for each in rounds for name in each)
    }


def _kind(name: str) -> _Kind:
    op, kind, shape = (name, "", "") if name == BETWEEN_GRAPHS else name.split()
    return op, kind, shape


def matched(ours: _Times, theirs: _Times) -> tuple[_Times, _Times]:
    """The same work in another form becomes one kind, and so gets an interval.

    Or a fusion that gains nothing would seem to save all the time of what it replaces.
    """
    for names_of in (_in_other_types, _in_other_shapes, _by_other_operations):
        names = dict(names_of(ours, theirs))
        ours, theirs = _renamed(ours, names), _renamed(theirs, names)
    return ours, theirs


def _in_other_types(ours: _Times, theirs: _Times) -> _Names:
    for op, kind, shape in ours | theirs:
        before, after = (
            _listed(t for o, t, s in side if (o, s) == (op, shape)) for side in (theirs, ours)
        )
        if before and after and before != after:
            yield (op, kind, shape), (op, f"{before} to {after}", shape)


def _in_other_shapes(ours: _Times, theirs: _Times) -> _Names:
    gone, new = _operations_apart(theirs, ours), _operations_apart(ours, theirs)
    for kind in ours.keys() ^ theirs.keys():
        if kind[0] in gone & new:
            yield kind, (kind[0], "", "with other shapes")


def _by_other_operations(ours: _Times, theirs: _Times) -> _Names:
    gone, new = _operations_apart(theirs, ours), _operations_apart(ours, theirs)
    if gone and new:
        for kind in ours.keys() ^ theirs.keys():
            yield kind, (f"{_listed(new)} instead of {_listed(gone)}", "", "")


def _operations_apart(side: _Times, other: _Times) -> set[str]:
    return {op for op, _, _ in side.keys() - other.keys()}


def _listed(names: Iterable[str]) -> str:
    return "/".join(sorted(names))


def _renamed(side: _Times, names: Mapping[_Kind, _Kind]) -> _Times:
    found: defaultdict[_Kind, list[list[float]]] = defaultdict(list)
    for kind, times in side.items():
        found[names.get(kind, kind)].append(times)
    return {kind: list(map(sum, zip(*each, strict=True))) for kind, each in found.items()}


def _profile(row: OperationRow, ours: _Times) -> Iterator[OperationRow]:
    whole = sum(map(statistics.fmean, ours.values()))
    for (op, kind, shape), times in ours.items():
        ms = statistics.fmean(times)
        yield replace(row, op=op, type=kind, shape=shape, ms=ms, share=ms / whole)


def _compared(
    row: OperationRow, ours: _Times, theirs: _Times, rounds: Sequence[int], rules: _Rules
) -> Iterator[OperationRow]:
    whole, kinds = sum(map(statistics.fmean, theirs.values())), ours | theirs
    for kind in kinds:
        ms, before = (statistics.fmean(side.get(kind, [0])) for side in (ours, theirs))
        ratio = joint = None
        # A round says nothing about a kind whose steps were all left out.
        pairs = zip(ours.get(kind, ()), theirs.get(kind, ()), strict=False)
        if timed := {n: pair for n, pair in zip(rounds, pairs, strict=False) if all(pair)}:
            (own, other), bias = zip(*timed.values(), strict=True), rules.bias(timed)
            ratio = ratio_of_totals(own, other, rules.error_rate, bias)
            joint = ratio_of_totals(own, other, rules.error_rate / len(kinds) / rules.tables, bias)
        word = corrected(verdict(ratio, rules.margin, "lower"), joint)
        yield replace(
            row,
            op=kind[0],
            type=kind[1],
            shape=kind[2],
            ms=ms,
            baseline_ms=before,
            ratio=ratio.value if ratio else None,
            low=ratio.low if ratio else None,
            high=ratio.high if ratio else None,
            verdict=word if kind in ours and kind in theirs else "worse" if ms else "better",
            share=before / whole,
            change=(ms - before) / whole,
        )
