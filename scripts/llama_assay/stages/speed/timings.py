"""A measurement set as samples, cells, requests and comparisons."""

import itertools
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from llama_assay.drivers import driver_of
from llama_assay.drivers.serving.replies import Reply, with_equal_work
from llama_assay.llamacpp import bench
from llama_assay.plan.launch import Run, Setup
from llama_assay.plan.metrics import DECODE, PREFILL
from llama_assay.plan.planned import MetricQuantity, TimedExperiment
from llama_assay.stages.measure.samples import Measurement, RunResult
from llama_assay.stages.model import StandInRecipe
from llama_assay.stages.output import WRONG
from llama_assay.stages.output.outputs import Outputs
from llama_assay.stages.speed import ComparisonRow, RequestRow
from llama_assay.stages.speed.work import WorkDone
from llama_assay.stages.stored import Stored
from llama_assay.text import plus_minus
from llama_assay.verdicts.interval import Estimate, fixed_rank, median
from llama_assay.verdicts.stopping import Quantity, Samples
from llama_assay.verdicts.totals import FEWEST_ROUNDS, mean
from llama_assay.verdicts.verdict import (
    Verdict,
    corrected,
    rounds_needed,
    rounds_to_confirm,
    verdict,
)


@dataclass(frozen=True)
class Timings:
    planned: TimedExperiment
    measurement: Measurement
    outputs: Outputs
    stored: Stored

    @cached_property
    def sampled(self) -> Samples:
        launches = [arm.launch for arm in self.planned.arms]
        runs, rates = self.planned.setup.runs, self.planned.rates
        return self.measurement.samples(runs, launches, rates)

    @cached_property
    def work(self) -> WorkDone:
        return WorkDone(self.planned, self.measurement, self.stored)

    def estimate(self, quantity: Quantity) -> Estimate | None:
        run, arm, baseline = quantity.run, quantity.arm, quantity.baseline
        if baseline is not None and self.work.against_a_ratio(run, arm, baseline):
            return None
        return self.sampled.estimate(quantity)

    def replies(self, arm: int) -> list[Reply]:
        tries = map(self.measurement.tries_of_run, range(len(self.planned.setup.runs)))
        return [reply for results in tries for result in results for reply in _replies(result, arm)]

    def lost(self, arm: int) -> int:
        """Requests that failed or were cut off: a server looks fast by dropping slow ones."""
        return sum(bool(reply.fault) for reply in self.replies(arm))

    def overflowed(self, run: int, arm: int) -> bool:
        """Whether a full context spared it work. If it spared all arms alike, ratios still hold."""
        readings = (result.readings[arm] for result in self.measurement.of_run(run))
        return any(r.full and r.tokens < r.asked for each in readings for r in each.replies)

    @cached_property
    def cell_count(self) -> int:
        return self.sampled.count_cells(c.quantity for c in self.planned.comparisons)

    def samples(self) -> pd.DataFrame:
        """Each value, joined with its metric and its arm."""
        planned = self.planned
        counted = list(map(self.measurement.counted, range(len(planned.setup.runs))))
        values = pd.DataFrame(
            (
                {
                    "run": run,
                    "value_name": value_name,
                    "value": value,
                    "number": arm,
                    "position": position,
                }
                | {"round": number, "hold": each.period, **dict(result.load)}
                | {"counted": number - 1 in counted[run]}
                for number, each in enumerate(self.measurement.rounds, 1)
                for run, result in enumerate(each.runs)
                if result
                for position, arm in enumerate(result.order, 1)
                for value_name, value in result.readings[arm].values.items()
            ),
            dtype=object,
        )
        metrics = pd.DataFrame(map(dict, planned.metrics), dtype=object)
        arms = [(n, arm.name, self.outputs.of_arm(n)) for n, arm in enumerate(planned.arms)]
        return (
            metrics.rename(columns={"name": "metric"})
            .reset_index(names="place")
            .merge(values, on=["run", "value_name"])
            .merge(
                pd.DataFrame(arms, columns=["number", "arm", "output"], dtype=object), on="number"
            )
            .sort_values(["place", "round", "position"])
            .assign(experiment=planned.name, set=planned.measurement.key)
        )

    def cells(self, samples: pd.DataFrame) -> pd.DataFrame:
        def summary(run: int, values: list[float]) -> dict[str, float | None]:
            whole = len(values) == len(self.measurement.counted(run))
            rank = fixed_rank(len(values), self.sampled.error_rate(run)) if whole else 0
            found, stdev = median(values, rank), statistics.stdev(values) if values[1:] else None
            spread = {"stdev": stdev, "min": min(values), "max": max(values)}
            return dict(spread, n=len(values), median=found.value, low=found.low, high=found.high)

        groups = samples[samples["counted"].astype(bool)].groupby(["place", "number"])
        found = map(summary, groups["run"].first(), groups["value"].agg(list))
        summaries = pd.DataFrame(found, dtype=object)
        return groups.first().reset_index().join(summaries)

    def requests(self) -> Iterator[RequestRow]:
        planned = self.planned
        places = itertools.product(planned.workloads.items(), enumerate(planned.arms))
        for (workload, metric), (n, arm) in places:
            for number, result in enumerate(self.measurement.of_run(metric.run), 1):
                for place, reply in enumerate(_replies(result, n), 1):
                    yield RequestRow(
                        experiment=planned.name,
                        set=planned.measurement.key,
                        workload=workload,
                        arm=arm.name,
                        round=number,
                        request=place,
                        ttft=reply.ttft,
                        e2e=reply.e2e,
                        tokens=reply.tokens,
                        fault=reply.fault or "",
                        **reply.model_dump(exclude={"ended", "arrivals", "error", "full"}),
                    )

    def comparisons(self) -> Iterator[ComparisonRow]:
        for comparison in self.planned.comparisons:
            quantity = comparison.quantity
            assert quantity.baseline is not None
            pair = (quantity.arm, quantity.baseline)
            if all(self.measurement.values(quantity.run, quantity.value_name, arm) for arm in pair):
                yield self._compare(comparison, *pair)

    def _compare(self, comparison: MetricQuantity, arm: int, baseline: int) -> ComparisonRow:
        metric, margin = comparison.metric, self.planned.margin
        ratio, output = self.estimate(comparison.quantity), self.outputs.of_pair(arm, baseline)
        found: Verdict = verdict(ratio, margin, metric.better or "higher")
        needed = rounds_needed(ratio, margin) if ratio and found == "inconclusive" else None
        joint = self.sampled.jointly(comparison.quantity, self.cell_count)
        theirs = self.measurement.values(metric.run, metric.value_name, baseline) or ()
        level = mean(theirs, 1, of_rates=metric.better == "higher").value
        results, run = self.measurement.of_run(metric.run), self.planned.setup.runs[metric.run]
        launch = self.planned.arms[arm].launch.on(run)
        recipe = launch.model and self.stored.plan.by_ref[launch.model.artifact].recipe
        threads = results[0].readings[arm].settings.get("n_threads", "")
        doubts = []
        if corrected(found, joint) != found:
            doubts = [
                f"{found} by itself, but among {self.cell_count} comparisons that can be chance"
            ]
            found, needed = "inconclusive", rounds_to_confirm(joint)
        # The workloads that went on as long as this one would share a budget with it.
        runs = map(self.measurement.of_run, range(len(self.planned.setup.runs)))
        sharing = (each for each in runs if len(each) >= len(results))
        pace = sum(statistics.fmean(result.load.seconds for result in each) for each in sharing)
        notes = [*doubts, *_notes(ratio, margin, needed, pace)]
        winner = {"better": arm, "worse": baseline}.get(found)
        pair = (metric.run, arm, baseline)
        if flaw := self.work.against_a_ratio(*pair) or self.work.against_a_verdict(*pair):
            found, needed, notes = "inconclusive", None, [flaw.text]
        elif winner is not None and self.outputs.of_arm(winner) == WRONG:
            name = self.planned.arms[winner].name
            found, notes = "inconclusive", [f"{name} is ahead, with wrong output"]
        elif found != "inconclusive" and (self.lost(arm) or self.lost(baseline)):
            found, notes = "inconclusive", ["not every request was answered in full"]
        return ComparisonRow(
            experiment=self.planned.name,
            set=self.planned.measurement.key,
            workload=metric.workload,
            metric=metric.name,
            arm=self.planned.arms[arm].name,
            baseline=self.planned.arms[baseline].name,
            rounds=len(theirs),
            ratio=ratio.value if ratio else None,
            low=ratio.low if ratio else None,
            high=ratio.high if ratio else None,
            verdict=found,
            output=output,
            margin=margin,
            noise_floor=ratio.noise_floor if ratio else None,
            rounds_needed=needed,
            note="; ".join(notes),
            precision=self.outputs.precision(arm, baseline),
            value=level * ratio.value if ratio else None,
            baseline_value=level,
            model=run.model_name or self.planned.arms[arm].model or "",
            threads=int(threads) if threads.isdecimal() else launch.threads,
            depth=bench.depth((*run.args, *launch.args)) if self.planned.setup.program else None,
            test=_test_name(run, metric.phase, self.planned.setup) or metric.workload,
            stand_in=recipe.name if isinstance(recipe, StandInRecipe) else "",
        )


def _test_name(run: Run, phase: str | None, setup: Setup) -> str:
    name = bench.test_name(run.prompt * (phase != DECODE), run.generate * (phase != PREFILL))
    if not driver_of(setup).has_sequences:
        return name
    return name + (f" after {run.prompt}" if phase == DECODE else "") + f" x{run.sequences}"


def _replies(result: RunResult, arm: int) -> list[Reply]:
    return with_equal_work(result.readings[arm].replies, (r.replies for r in result.readings))


def _notes(ratio: Estimate | None, margin: float, needed: int | None, pace: float) -> Iterator[str]:
    """`pace` is the seconds of one round."""
    if ratio is None:
        yield "a value is zero or negative, so there is no ratio"
    elif ratio.stalled:
        yield "a few slow rounds make up most of the time, so there is no interval; add rounds"
    elif ratio.noise_floor is None:
        yield f"too few rounds for an interval; give at least {FEWEST_ROUNDS}, or a larger budget"
    elif ratio.noise_floor > margin:
        noise = plus_minus(ratio.noise_floor)
        yield f"the noise, {noise}, is more than the margin of {margin * 100:g}%"
        if ratio.allowance > margin:
            yield f"{plus_minus(ratio.allowance)} of it would stay with any number of rounds"
    if needed and needed <= 1000:
        minutes = math.ceil(needed * pace / 60)
        yield f"about {needed} rounds may settle it, or a budget of {minutes}min"
    elif needed:
        yield "1,000 rounds would not settle it"
