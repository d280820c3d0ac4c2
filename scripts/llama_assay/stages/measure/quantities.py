"""What an experiment asks of its samples: comparisons, and the checks of its gate."""

import itertools
import re
from typing import get_args

from llama_assay.plan.arms import FullArm
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.metrics import PlannedMetric
from llama_assay.plan.planned import MetricQuantity, PlannedExperiment
from llama_assay.study.document import Place
from llama_assay.study.experiment import Check
from llama_assay.study.values import Amount
from llama_assay.verdicts.gate import Limit, LimitKind
from llama_assay.verdicts.stopping import Quantity

_TOKEN_RATE = re.compile(r"(?i)(tokens?|toks?|t) ?(/|per) ?(s|sec|second)|tps")


class Quantities:
    def __init__(self, planned: PlannedExperiment, arms: list[FullArm], catalog: Catalog) -> None:
        self._experiment = experiment = catalog.study.experiments[planned.name]
        self._arms = arms
        self._metrics = planned.metrics
        self._catalog = catalog
        self._place = arms[0].home
        self.ties = [self._tie(n) for n in range(len(arms))]
        self._pairs = self._wanted_pairs()
        # The arms of a sweep compete for one claim; hand-written arms each make their own.
        self._claims = max(1, len(self._pairs)) if experiment.sweep else 1
        self.checks = [
            comparison
            for n, check in enumerate(experiment.gate)
            for comparison in self._checks(check, (*self._place, "gate", n))
        ]
        gated = [(c.quantity.arm, c.quantity.baseline) for c in self.checks]
        self.comparisons = [
            self._ask(metric, arm, baseline)
            for metric in planned.metrics
            for arm, baseline in dict.fromkeys([*self._pairs, *gated])
            if metric.better and baseline is not None
        ]

    def baselines(self, arm: int) -> tuple[int, ...]:
        """Those of its gate, or else the first arm; in a sweep, that at the same settings."""
        first = self._arms[0].family
        usual = 0 if self._arms[arm].family == first else self._against(arm, first, self._place)
        named = [c.quantity.baseline for c in self.checks if c.quantity.arm == arm]
        return tuple(dict.fromkeys([n for n in named if n is not None] or {usual} - {arm}))

    def sweep_pairs(self) -> list[Quantity]:
        """All pairs within each swept arm, on which the claim of a best setting rests."""
        quantities = []
        for family in dict.fromkeys(arm.family for arm in self._arms if arm.settings):
            members = [n for n, arm in enumerate(self._arms) if arm.family == family]
            pairs = list(itertools.combinations(members, 2))
            quantities += [
                Quantity(
                    run=m.run, value_name=m.value_name, arm=arm, baseline=other, claims=len(pairs)
                )
                for m in self._metrics
                for other, arm in pairs
                if m.primary
            ]
        return quantities

    def _ask(
        self, metric: PlannedMetric, arm: int, baseline: int | None, limit: Limit | None = None
    ) -> MetricQuantity:
        quantity = Quantity(
            run=metric.run,
            value_name=metric.value_name,
            arm=arm,
            baseline=baseline,
            claims=self._claims,
            limit=limit,
        )
        return MetricQuantity(metric=metric, quantity=quantity)

    def _named(self, name: str, place: Place) -> list[int]:
        """An arm, or all that a sweep made from it."""
        known: dict[str, list[int]] = {}
        for n, arm in enumerate(self._arms):
            for key in {arm.name, arm.family} - {""}:
                known.setdefault(key, []).append(n)
        return self._catalog.lookup(known, name, "arm", place)

    def _against(self, arm: int, name: str, place: Place) -> int:
        """The named arm; in a sweep, the one at the same settings."""
        named = self._named(name, place)
        other = next(
            (n for n in named if self._arms[n].settings == self._arms[arm].settings), named[0]
        )
        if other == arm:
            raise self._catalog.error(place, f"compares '{name}' with itself")
        return other

    def _tie(self, arm: int) -> int | None:
        full = self._arms[arm]
        if not (expect := full.arm.expect) or expect.tie is None:
            return None
        if "expect" not in full.own and expect.tie in (full.name, full.family):
            return None
        return self._against(arm, expect.tie, (*full.place("expect"), "tie"))

    def _wanted_pairs(self) -> list[tuple[int, int]]:
        arms = self._arms
        pairs = [(n, 0) for n in range(1, len(arms))]
        pairs += [
            (n, self._against(n, arms[0].family, self._place))
            for n, arm in enumerate(arms)
            if arm.family != arms[0].family
        ]
        for number, pair in enumerate(self._experiment.compare):
            here = (*self._place, "compare", number)
            for n in self._named(pair.arm, (*here, "arm")):
                pairs.append((n, self._against(n, pair.baseline, (*here, "baseline"))))
        pairs += [(n, other) for n, other in enumerate(self.ties) if other is not None]
        return list(dict.fromkeys(pairs))

    def _checks(self, check: Check, place: Place) -> list[MetricQuantity]:
        catalog, first = self._catalog, self._arms[0]
        metrics = [m for m in self._metrics if check.workload is not None or not m.is_control]
        if check.workload is not None:
            named: dict[str, list[PlannedMetric]] = {}
            for metric in metrics:
                # Phases or concurrencies make several of a workload, and its name stands for all.
                own = metric.workload.rpartition(" ")[0]
                whole = own in self._experiment.workloads
                whole &= metric.workload not in self._experiment.workloads
                for key in {metric.workload, metric.family, own * whole} - {""}:
                    named.setdefault(key, []).append(metric)
            metrics = catalog.lookup(named, check.workload, "workload", (*place, "workload"))
        catalog.lookup({m.name: m for m in metrics}, check.metric, "metric", (*place, "metric"))
        # Of several swept arms the first is the baseline, at all its settings.
        several = self._arms[-1].family != first.family
        baseline_name = check.baseline or (first.family if several else first.name)
        base = self._named(baseline_name, (*place, "baseline"))
        arms = [n for name in check.arms for n in self._named(name, (*place, "arms"))]
        arms = arms or [n for n in range(len(self._arms)) if n not in base] or [0]
        checks = []
        for metric in (m for m in metrics if m.name == check.metric):
            for limit in self._limits(check, metric, place):
                for arm in arms:
                    name = check.baseline or first.name
                    if self._arms[arm].family != first.family and not check.baseline:
                        name = first.family
                    baseline = None if limit.absolute else self._against(arm, name, place)
                    checks.append(self._ask(metric, arm, baseline, limit))
        return checks

    def _limits(self, check: Check, metric: PlannedMetric, place: Place) -> list[Limit]:
        limits = []
        for kind in get_args(LimitKind):
            if (value := getattr(check, kind)) is None:
                continue
            if isinstance(value, Amount):
                unit = "tokens/s" if _TOKEN_RATE.fullmatch(value.unit) else value.unit
                if (unit, metric.unit) == ("ms", "s"):
                    value, unit = Amount(value=value.value / 1000, unit="s"), "s"
                if value.unit and metric.unit and metric.unit not in (unit, value.unit):
                    problem = f"{metric.name} is in {metric.unit}, not {value.unit}"
                    raise self._catalog.error((*place, kind), problem)
                value = value.value
            elif metric.better is None:
                problem = f"{metric.name} is a counter; it takes only min and max"
                raise self._catalog.error((*place, kind), problem)
            limits.append(Limit(kind=kind, value=value, better=metric.better or "higher"))
        return limits
