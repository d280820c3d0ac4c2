"""The best setting of a sweep for each workload, its knee, and the flags to paste."""

import contextlib
import itertools
import shlex
from collections.abc import Iterator

from llama_assay.drivers import driver_of
from llama_assay.plan.metrics import DECODE, PREFILL, PlannedMetric
from llama_assay.plan.planned import Setting
from llama_assay.stages.speed import SweepRow
from llama_assay.stages.speed.timings import Timings
from llama_assay.text import cell_name
from llama_assay.verdicts.interval import Estimate
from llama_assay.verdicts.stopping import Quantity
from llama_assay.verdicts.verdict import Verdict, verdict

KNEE = 0.95


class SweptArm:
    """The arms that a sweep made from one of the study's, and that the judge does not rule out."""

    def __init__(self, timings: Timings, arms: list[int]) -> None:
        self._timings = timings
        self._planned = planned = timings.planned
        self._arms = arms
        # Whichever arm comes out on top, its claim rests on one of all these pairs.
        self._claims = max(1, len(self._arms) * (len(self._arms) - 1) // 2)
        primary = (metric for metric in planned.metrics if metric.primary and arms)
        comparable = (m for m in primary if all(self._ratio(m, n, n) for n in arms))
        self._best = {metric: self._best_of(metric, arms) for metric in comparable}

    def rows(self) -> Iterator[SweepRow]:
        for metric, best in self._best.items():
            rivals = [
                n for n in self._arms if n != best and self._verdict(metric, best, n) != "better"
            ]
            yield SweepRow(
                experiment=self._planned.name,
                workload=metric.workload,
                metric=metric.name,
                best=self._planned.arms[best].name,
                rivals=", ".join(self._planned.arms[n].name for n in rivals),
                knee=self._knee(metric, best),
                flags=self._flags(metric),
            )

    def warnings(self) -> Iterator[str]:
        for (metric, best), (other, its_best) in itertools.permutations(self._best.items(), 2):
            ratio = self._ratio(other, best, its_best)
            if ratio and self._verdict(other, best, its_best) == "worse":
                ours, theirs = self._planned.arms[best].name, self._planned.arms[its_best].name
                yield (
                    f"sweep: {ours} is best for {cell_name(metric.workload, metric.name)}, and "
                    f"makes {cell_name(other.workload, other.name)} {ratio.value:.2f}x of its best "
                    f"({theirs})"
                )

    def _ratio(self, metric: PlannedMetric, arm: int, baseline: int) -> Estimate | None:
        quantity = Quantity(
            run=metric.run,
            value_name=metric.value_name,
            arm=arm,
            baseline=baseline,
            claims=self._claims,
        )
        return self._timings.estimate(quantity)

    def _verdict(self, metric: PlannedMetric, arm: int, baseline: int) -> Verdict:
        return verdict(
            self._ratio(metric, arm, baseline), self._planned.margin, metric.better or "higher"
        )

    def _merit(self, metric: PlannedMetric, arm: int, baseline: int) -> float:
        ratio = self._ratio(metric, arm, baseline)
        assert ratio
        return ratio.value if metric.better == "higher" else 1 / ratio.value

    def _best_of(self, metric: PlannedMetric, arms: list[int]) -> int:
        """The arm that does best against its strongest opponent."""
        return max(arms, key=lambda arm: min(self._merit(metric, arm, other) for other in arms))

    def _along(self, axis: int, arm: int) -> list[int]:
        """The arms that differ from this one in one setting at most."""

        def rest(n: int) -> list[Setting]:
            return [s for place, s in enumerate(self._planned.arms[n].settings) if place != axis]

        return [n for n in self._arms if rest(n) == rest(arm)]

    def _knee(self, metric: PlannedMetric, best: int) -> str:
        """The smallest number on the first axis whose median comes near the best."""
        near = {}
        for arm in self._along(0, best):
            planned = self._planned.arms[arm]
            with contextlib.suppress(ValueError):
                if self._merit(metric, arm, best) >= KNEE:
                    near[float(planned.settings[0].value or "")] = planned.name
        return near[min(near)] if near else ""

    def _flags(self, metric: PlannedMetric) -> str:
        """For llama.cpp, one line serves both phases: decode's best, with prefill's threads."""
        phases = {m.phase: m for m in reversed(self._best)} | {metric.phase: metric}
        lead = self._best[phases.get(DECODE, metric)]
        if PREFILL in phases and DECODE in phases:
            # Where decode cannot tell settings apart, prefill chooses among them.
            floor = 1 - self._planned.margin
            near = [n for n in self._arms if self._merit(phases[DECODE], n, lead) >= floor]
            alike = [n for n in near if self._threads(n) == self._threads(lead)]
            lead = self._best_of(phases[PREFILL], alike)
        settings = self._planned.arms[lead].settings
        threads = {"-t": settings[0].value} if settings[0].kind == "threads" else {}
        if threads and PREFILL in phases:
            batch = self._best_of(phases[PREFILL], self._along(0, lead))
            threads = {"-t": threads["-t"] if DECODE in phases else None}
            threads["-tb"] = self._planned.arms[batch].settings[0].value or self._default_threads(
                batch, threads["-t"]
            )
        words = [
            f"{s.name}={shlex.quote(s.value)}"
            for s in settings
            if s.kind == "env" and s.value is not None
        ]
        given = (s for s in settings if s.kind == "args" and s.value is not None)
        args = [word for s in given for word in (s.name, s.value) if word]
        counts = {flag: count for flag, count in threads.items() if count}
        words += driver_of(self._planned.setup).flags_to_paste(counts, args)
        return " ".join(filter(None, words))

    def _threads(self, arm: int) -> int | None:
        return self._planned.arms[arm].launch.threads

    def _default_threads(self, arm: int, after: str | None) -> str | None:
        """Batch threads follow -t, so after a -t their default has to be spelled out."""
        settings = self._timings.measurement.of_run(0)[0].readings[arm].settings
        return settings.get("n_threads_batch", settings.get("n_threads")) if after else None
