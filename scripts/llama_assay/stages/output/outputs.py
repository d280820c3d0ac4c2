"""Each arm's rows of the table of outputs, from all the checks that it has ever had."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from llama_assay.drivers import driver_of
from llama_assay.plan.planned import PlannedExperiment, TimedExperiment
from llama_assay.stages.cases import CasesPlan
from llama_assay.stages.cases.results import of_arms
from llama_assay.stages.measure.samples import SAMPLES, Measurement
from llama_assay.stages.output import (
    APPROXIMATE,
    BASELINE,
    CORRECTED,
    SAME,
    UNCHECKED,
    WRONG,
    ByLogits,
    ByPattern,
    HasOutputChecks,
    OutputPlan,
    OutputRecipe,
    OutputRow,
    by_cases,
    by_pattern,
    by_text,
)
from llama_assay.stages.output.by_logits import LogitRows, are_exact, checks_in
from llama_assay.stages.output.rejudging import (
    UNREADABLE,
    EarlierCheck,
    earlier_by_logits,
    earlier_by_pattern,
)
from llama_assay.stages.output.text import read_texts
from llama_assay.stages.stored import Stored, as_stored
from llama_assay.store.keys import Ref, find
from llama_assay.verdicts.precision import loosest

EARLIER = "an earlier check"
_WORST_FIRST = (WRONG, UNCHECKED, APPROXIMATE, CORRECTED, SAME)

_ANY_TOLERANCE = 1e9


def worst_of(outputs: Collection[str]) -> str:
    """A baseline is one only where it is nothing else."""
    checked = set(outputs) - {BASELINE}
    return min(checked, key=_WORST_FIRST.index, default=BASELINE if outputs else UNCHECKED)


class Outputs:
    def __init__(self, planned: PlannedExperiment, stored: Stored) -> None:
        self._planned = planned
        self._stored = stored
        self._stage_plans = [arm.plan_of(OutputPlan) for arm in planned.arms]
        self.illegal: set[int] = set()
        self.fallbacks: dict[int, str] = {}
        """Why an arm's operations were not compared one by one."""
        self.unpaired: dict[int, Counter[str]] = {}
        """An arm's nodes that had no counterpart, by operation."""
        self.measurement = None
        if isinstance(planned, TimedExperiment) and stored[planned.measurement].ok:
            self.measurement = stored.read(Measurement, stored.file(planned.measurement, SAMPLES))
        self._cases = of_arms(planned, stored)
        self.rows = [
            self._rows(n, stage_plan) if stage_plan else self._though_not_asked(n)
            for n, stage_plan in enumerate(self._stage_plans)
        ]
        for n, (arm, cases) in enumerate(zip(planned.arms, self._cases, strict=True)):
            blank = self._blank(n, self._stage_plans[n] or OutputPlan(baseline=0))
            self.rows[n][:0] = by_cases.rows(cases, arm.plan_of(CasesPlan), blank)

    def of_arm(self, arm: int) -> str:
        found = {row.output for row in self.rows[arm]}
        if not (found or arm) and any(each.plan_of(CasesPlan) for each in self._planned.arms):
            return BASELINE
        if not found and any(
            stage_plan and stage_plan.baseline == arm for stage_plan in self._stage_plans
        ):
            return BASELINE
        return worst_of(found)

    def of_pair(self, arm: int, baseline: int) -> str:
        found = {self.of_arm(arm), self.of_arm(baseline)} - {BASELINE}
        models = {self._planned.arms[n].launch.model for n in (arm, baseline)}
        if len({model and model.artifact for model in models}) > 1:
            found.add(UNCHECKED)
        return min(found, key=_WORST_FIRST.index, default=SAME)

    def precision(self, arm: int, baseline: int) -> str:
        if (output := self.of_pair(arm, baseline)) == APPROXIMATE:
            return "approximate"
        checked = [n for n in (arm, baseline) if self.rows[n]]
        if output != SAME or any(n in self.fallbacks for n in checked):
            return ""
        return loosest(row.precision for n in checked for row in self.rows[n] if row.precision)

    def _rows(self, arm: int, stage_plan: OutputPlan) -> list[OutputRow]:
        blank, stored = self._blank(arm, stage_plan), self._stored
        if missing := [stored[ref] for ref in find(Ref, stage_plan) if not stored[ref].ok]:
            rows = [replace(blank, reason=missing[0].reason)]
        elif isinstance(stage_plan, ByLogits):
            rows = self._by_logits(arm, stage_plan, blank)
        else:
            assert isinstance(stage_plan, ByPattern)
            rows = [self._by_pattern(arm, stage_plan, blank)]
        if any(row.output == WRONG for row in rows):
            return rows
        if isinstance(stage_plan, ByPattern):
            return rows + self._wrong_before(earlier_by_pattern(stage_plan, blank, stored))
        assert isinstance(stage_plan, ByLogits)
        found = earlier_by_logits(
            stage_plan,
            stored.as_stored(stage_plan.check),
            self._planned,
            blank,
            stored,
            self._cases[arm].corrected,
        )
        return rows + self._wrong_before(found)

    def _though_not_asked(self, arm: int) -> list[OutputRow]:
        """Leaving the check out forgets nothing. There is no tolerance then, so any would do."""
        planned = self._planned
        if not (arm and planned.setup.program) or any(self._stage_plans):
            return []
        launch = planned.arms[arm].launch
        baseline = planned.arms[0].launch.model_copy(update={"model": launch.model})
        recipe = OutputRecipe(
            setup=planned.setup, baseline=baseline, launch=launch, hooks=(None, None), label=""
        )
        stage_plan = ByLogits(
            baseline=0,
            check=recipe.ref(),
            tolerance=_ANY_TOLERANCE,
            granted=False,
            other_build=launch.build != baseline.build,
            other_source=False,
            same_flags=launch.args == baseline.args and launch.build != baseline.build,
            text=None,
            beyond=(),
        )
        blank = self._blank(arm, stage_plan)
        return self._wrong_before(
            earlier_by_logits(
                stage_plan, as_stored(recipe), planned, blank, self._stored, frozenset()
            )
        )

    def _wrong_before(self, checks: Iterable[EarlierCheck]) -> list[OutputRow]:
        rows = []
        for manifest, judged in checks:
            # A check that was damaged when a forced run replaced it has nothing left to say.
            with contextlib.suppress(*UNREADABLE):
                if wrong := next((row for row in judged() if row.output == WRONG), None):
                    folder = self._stored.results.artifact(manifest.ref)
                    reason = (
                        f"on {manifest.made_at[:10]}, {wrong.reason}. It has not changed since (if "
                        f"it was not to blame, delete {folder})"
                    )
                    rows.append(replace(wrong, phase=EARLIER, reason=reason))
        return rows

    def _blank(self, arm: int, stage_plan: OutputPlan) -> OutputRow:
        planned = self._planned
        baseline = "plain kernels" if planned.emulated else "the arm without the swept settings"
        return OutputRow(
            experiment=planned.name,
            arm=planned.arms[arm].name,
            baseline=baseline
            if stage_plan.baseline is None
            else planned.arms[stage_plan.baseline].name,
            output=UNCHECKED,
            cpu=planned.cpu,
        )

    def _by_logits(self, arm: int, stage_plan: ByLogits, blank: OutputRow) -> list[OutputRow]:
        stored = self._stored
        more = (each.artifact for each in self._planned.arms[arm].plans_of(HasOutputChecks))
        refs = [ref for ref in (stage_plan.check, *more) if stored[ref].ok]
        checks = [each for ref in refs for each in checks_in(ref, stored)]
        if any(check.illegal_instruction for check, _ in checks):
            self.illegal.add(arm)
        if why := next((check.fallback for check, _ in checks if check.fallback), ""):
            self.fallbacks[arm] = why
        self.unpaired[arm] = sum((Counter(check.unpaired) for check, _ in checks), Counter[str]())
        rows = (by_logits := LogitRows(blank, stage_plan, self._cases[arm].corrected)).together(
            checks
        )
        texts, exact = (
            read_texts(stage_plan.text, stored) if stage_plan.text else (),
            are_exact(rows),
        )
        hashes = driver_of(self._planned.setup).sends_requests
        own = [check for check, _ in checks]
        of_texts = [
            by_text.at_a_fixed_seed(blank, stage_plan, t, own, hashes=hashes, exact=exact)
            for t in texts
        ]
        rows += map(by_logits.beside_equal_operations, of_texts) if exact else of_texts
        # After a difference in rounding, texts soon part ways, and tell nothing.
        comparable = are_exact(rows) and stage_plan.same_flags and stage_plan.other_build
        agreeing = {row.output for row in rows} == {SAME}
        if self.measurement and stage_plan.baseline is not None and comparable and agreeing:
            proven = bool(texts) and all(map(by_text.has_equal_logits, texts))
            rows += by_text.under_timing(
                blank, self.measurement, arm, stage_plan.baseline, proven=proven
            )
        return rows

    def _by_pattern(self, arm: int, stage_plan: ByPattern, blank: OutputRow) -> OutputRow:
        theirs, ours = (
            self._printed(stage_plan, stage_plan.theirs),
            self._printed(stage_plan, stage_plan.ours),
        )
        if stage_plan.baseline is None:
            # A program may need a value where the sweep has one. Then the arms can only agree.
            swept = (
                p
                for p in self._stage_plans
                if isinstance(p, ByPattern) and p.theirs == stage_plan.theirs
            )
            answers = [self._printed(p, p.ours) for p in swept if self._stored[p.ours].ok]
            if theirs not in answers:
                if any(other != ours for other in answers):
                    reason = "the swept arms disagree, and none prints what the unswept does"
                    return replace(blank, reason=reason)
                theirs = ours
        timed = [
            by_pattern.under_timing(stage_plan.pattern, self.measurement, number, theirs)
            for number in (arm, stage_plan.baseline)
            if self.measurement and number is not None
        ]
        output, reason = by_pattern.compare(stage_plan.pattern, ours, theirs, *filter(None, timed))
        if output == SAME and None in timed:
            output = UNCHECKED
            reason = "it was timed without this pattern; to time it again, give a new --label"
        return replace(blank, output=output, reason=reason)

    def _printed(self, stage_plan: ByPattern, probe: Ref) -> by_pattern.Printed:
        return by_pattern.printed(stage_plan.pattern, probe, self._stored.results)
