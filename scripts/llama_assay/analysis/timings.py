"""A measurement set as samples, cells and comparisons."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from llama_assay.analysis import rows
from llama_assay.analysis.outputs import WRONG, Outputs
from llama_assay.measure.samples import Measurement
from llama_assay.plan.views import Comparison, ExperimentView
from llama_assay.serving.replies import Reply
from llama_assay.stats.interval import Estimate, estimate, rank_for
from llama_assay.stats.stopping import Question, answer
from llama_assay.stats.verdict import Verdict, rounds_needed, verdict


@dataclass(frozen=True)
class Timings:
    view: ExperimentView
    measurement: Measurement
    outputs: Outputs

    def answer(self, question: Question) -> Estimate | None:
        return answer(question, self.measurement.values, planned=self.view.planned_looks)

    def replies(self, arm: int) -> list[Reply]:
        heats = (heat for each in self.measurement.rounds for heat in each.heats)
        return [reply for heat in heats for reply in heat.readings[arm].replies]

    def lost(self, arm: int) -> int:
        """Requests that failed or were cut off: a server looks fast by dropping slow ones."""
        return sum(bool(reply.fault) for reply in self.replies(arm))

    def samples(self) -> Iterator[rows.Sample]:
        for metric in self.view.metrics:
            for number, each in enumerate(self.measurement.rounds, 1):
                heat = each.heats[metric.run]
                for position, arm in enumerate(heat.order, 1):
                    if (value := heat.readings[arm].values.get(metric.slot)) is not None:
                        yield rows.Sample(
                            experiment=self.view.name,
                            set=self.view.measurement.key,
                            workload=metric.workload,
                            arm=self.view.arms[arm].name,
                            round=number,
                            position=position,
                            metric=metric.name,
                            value=value,
                            output=self.outputs.of_arm(arm),
                            hold=each.hold,
                            other_cpus=heat.load.other_cpus,
                            steal_cpus=heat.load.steal_cpus,
                            throttled_seconds=heat.load.throttled_seconds,
                        )

    def cells(self) -> Iterator[rows.Cell]:
        for metric in self.view.metrics:
            for number, arm in enumerate(self.view.arms):
                readings = (
                    each.heats[metric.run].readings[number] for each in self.measurement.rounds
                )
                values = [r.values[metric.slot] for r in readings if metric.slot in r.values]
                if not values:
                    continue
                whole = len(values) == len(self.measurement.rounds)
                rank = rank_for(len(values), planned=self.view.planned_looks) if whole else 0
                found = estimate(values, rank)
                yield rows.Cell(
                    experiment=self.view.name,
                    set=self.view.measurement.key,
                    workload=metric.workload,
                    arm=arm.name,
                    metric=metric.name,
                    unit=metric.unit,
                    n=len(values),
                    median=found.median,
                    low=found.low,
                    high=found.high,
                    stdev=statistics.stdev(values) if len(values) > 1 else None,
                    min=min(values),
                    max=max(values),
                    output=self.outputs.of_arm(number),
                )

    def comparisons(self) -> Iterator[rows.Comparison]:
        for comparison in self.view.comparisons:
            question = comparison.question
            assert question.baseline is not None
            pair = (question.arm, question.baseline)
            if all(self.measurement.values(question.run, question.slot, arm) for arm in pair):
                yield self._compare(comparison, *pair)

    def _compare(self, comparison: Comparison, arm: int, baseline: int) -> rows.Comparison:
        metric, margin = comparison.metric, self.view.margin
        ratio, output = self.answer(comparison.question), self.outputs.of_pair(arm, baseline)
        found: Verdict = verdict(ratio, margin, metric.better or "higher")
        needed = rounds_needed(ratio, margin) if ratio and found == "inconclusive" else None
        notes = list(_notes(ratio, margin, needed))
        winner = {"better": arm, "worse": baseline}.get(found)
        if winner is not None and self.outputs.of_arm(winner) == WRONG:
            found, notes = (
                "inconclusive",
                [f"{self.view.arms[winner].name} is ahead, with wrong output"],
            )
        elif found != "inconclusive" and (self.lost(arm) or self.lost(baseline)):
            found, notes = "inconclusive", ["not every request was answered in full"]
        return rows.Comparison(
            experiment=self.view.name,
            set=self.view.measurement.key,
            workload=metric.workload,
            metric=metric.name,
            arm=self.view.arms[arm].name,
            baseline=self.view.arms[baseline].name,
            rounds=len(self.measurement.rounds),
            ratio=ratio.median if ratio else None,
            low=ratio.low if ratio else None,
            high=ratio.high if ratio else None,
            verdict=found,
            output=output,
            margin=margin,
            noise_floor=ratio.noise_floor if ratio else None,
            rounds_needed=needed,
            note="; ".join(notes),
        )


def _notes(ratio: Estimate | None, margin: float, needed: int | None) -> Iterator[str]:
    if ratio is None:
        yield "a value is zero or negative, so there is no ratio"
    elif ratio.noise_floor is None:
        yield "too few rounds for an interval; one comparison needs 6"
    elif ratio.noise_floor > margin:
        yield f"the noise floor, ±{ratio.noise_floor:.1%}, exceeds the margin"
    if needed:
        yield (
            f"about {needed} rounds would settle it"
            if needed <= 1000
            else "too near the margin to settle"
        )
