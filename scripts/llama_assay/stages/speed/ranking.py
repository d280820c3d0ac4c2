"""Three or more arms in the order of their speed, and which of them cannot be told apart."""

import functools
from collections.abc import Iterator

from llama_assay.plan.metrics import PlannedMetric
from llama_assay.stages.findings import ExperimentFindings
from llama_assay.stages.speed import RankRow
from llama_assay.stages.speed.timings import Timings
from llama_assay.verdicts.interval import Estimate
from llama_assay.verdicts.stopping import Quantity
from llama_assay.verdicts.verdict import verdict


def add_ranking(found: ExperimentFindings, timings: Timings) -> None:
    """A sweep has its own table."""
    arms = found.planned.arms
    if len(arms) > 2 and not any(arm.settings for arm in arms):
        for metric in found.planned.metrics:
            if metric.primary and not metric.is_control:
                found.tables.add(*_rows(found, timings, metric))


def _rows(found: ExperimentFindings, timings: Timings, metric: PlannedMetric) -> Iterator[RankRow]:
    planned, arms, better = timings.planned, timings.planned.arms, metric.better or "higher"
    # Whichever order comes out, it rests on all pairs of all tests.
    tests = sum(each.primary and not each.is_control for each in planned.metrics)
    claims = max(tests * len(arms) * (len(arms) - 1) // 2, timings.cell_count)

    @functools.cache
    def ratio(arm: int, baseline: int) -> Estimate | None:
        pair = Quantity(
            run=metric.run, value_name=metric.value_name, arm=arm, baseline=baseline, claims=claims
        )
        return timings.estimate(pair)

    def is_ahead(arm: int, other: int) -> bool:
        is_sound = not timings.work.against_a_verdict(metric.run, arm, other)
        return is_sound and verdict(ratio(arm, other), planned.margin, better) == "better"

    values = {n: each.value for n in range(len(arms)) if (each := ratio(n, 0))}
    objections = {
        n: found.study.judgements[arm.name].against_best("missed_limit", "lossy_model")
        or ["it has no ratio"] * (n not in values)
        for n, arm in enumerate(arms)
    }
    ranked = sorted(
        (n for n in values if not objections[n]), key=values.__getitem__, reverse=better == "higher"
    )
    row = functools.partial(
        RankRow, experiment=planned.name, workload=metric.workload, metric=metric.name
    )
    for n in ranked:
        level = (m for m in ranked if m != n and not (is_ahead(n, m) or is_ahead(m, n)))
        yield row(
            rank=1 + sum(is_ahead(other, n) for other in ranked),
            arm=arms[n].name,
            ratio=values[n],
            level_with=", ".join(arms[m].name for m in level),
        )
    yield from (row(arm=arms[n].name, reason=why[0]) for n, why in objections.items() if why)
