"""Each arm's rows of the table of outputs, from all the checks that it has ever had."""

import contextlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from llama_assay.drivers import driver_of
from llama_assay.plan.views import ExperimentView, TimedView
from llama_assay.stages.measure.samples import SAMPLES, Measurement
from llama_assay.stages.output import (
    APPROXIMATE,
    BASELINE,
    SAME,
    UNCHECKED,
    WRONG,
    ByLogits,
    ByPattern,
    HasOutputChecks,
    OutputPart,
    OutputRecipe,
    OutputRow,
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
_WORST_FIRST = (WRONG, UNCHECKED, APPROXIMATE, SAME)

_ANY_TOLERANCE = 1e9


class Outputs:
    def __init__(self, view: ExperimentView, stored: Stored) -> None:
        self._view = view
        self._stored = stored
        self._parts = [arm.part(OutputPart) for arm in view.arms]
        self.illegal: set[int] = set()
        self.fallbacks: dict[int, str] = {}
        """Why an arm's operations were not compared one by one."""
        self.unpaired: dict[int, Counter[str]] = {}
        """An arm's nodes that had no counterpart, by operation."""
        self.measurement = None
        if isinstance(view, TimedView) and stored[view.measurement].ok:
            self.measurement = stored.read(Measurement, stored.file(view.measurement, SAMPLES))
        self.rows = [
            self._rows(n, part) if part else self._though_not_asked(n)
            for n, part in enumerate(self._parts)
        ]

    def of_arm(self, arm: int) -> str:
        found = {row.output for row in self.rows[arm]}
        if not found and any(part and part.baseline == arm for part in self._parts):
            return BASELINE
        return min(found, key=_WORST_FIRST.index, default=UNCHECKED)

    def of_pair(self, arm: int, baseline: int) -> str:
        found = {self.of_arm(arm), self.of_arm(baseline)} - {BASELINE}
        models = {self._view.arms[n].launch.model for n in (arm, baseline)}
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

    def _rows(self, arm: int, part: OutputPart) -> list[OutputRow]:
        blank, stored = self._blank(arm, part), self._stored
        if missing := [stored[ref] for ref in find(Ref, part) if not stored[ref].ok]:
            rows = [replace(blank, reason=missing[0].reason)]
        elif isinstance(part, ByLogits):
            rows = self._by_logits(arm, part, blank)
        else:
            assert isinstance(part, ByPattern)
            rows = [self._by_pattern(arm, part, blank)]
        if any(row.output == WRONG for row in rows):
            return rows
        if isinstance(part, ByPattern):
            return rows + self._wrong_before(earlier_by_pattern(part, blank, stored))
        assert isinstance(part, ByLogits)
        found = earlier_by_logits(part, stored.as_stored(part.check), self._view, blank, stored)
        return rows + self._wrong_before(found)

    def _though_not_asked(self, arm: int) -> list[OutputRow]:
        """Leaving the check out forgets nothing. There is no tolerance then, so any would do."""
        view = self._view
        if not (arm and view.setup.program) or any(self._parts):
            return []
        launch = view.arms[arm].launch
        baseline = view.arms[0].launch.model_copy(update={"model": launch.model})
        recipe = OutputRecipe(
            setup=view.setup, baseline=baseline, launch=launch, hooks=(None, None), label=""
        )
        part = ByLogits(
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
        blank = self._blank(arm, part)
        return self._wrong_before(
            earlier_by_logits(part, as_stored(recipe), view, blank, self._stored)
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

    def _blank(self, arm: int, part: OutputPart) -> OutputRow:
        view = self._view
        baseline = "plain kernels" if view.emulated else "the arm without the swept settings"
        return OutputRow(
            experiment=view.name,
            arm=view.arms[arm].name,
            baseline=baseline if part.baseline is None else view.arms[part.baseline].name,
            output=UNCHECKED,
            cpu=view.cpu,
        )

    def _by_logits(self, arm: int, part: ByLogits, blank: OutputRow) -> list[OutputRow]:
        stored = self._stored
        more = (each.artifact for each in self._view.arms[arm].parts_of(HasOutputChecks))
        refs = [ref for ref in (part.check, *more) if stored[ref].ok]
        checks = [each for ref in refs for each in checks_in(ref, stored)]
        if any(check.illegal_instruction for check, _ in checks):
            self.illegal.add(arm)
        if why := next((check.fallback for check, _ in checks if check.fallback), ""):
            self.fallbacks[arm] = why
        self.unpaired[arm] = sum((Counter(check.unpaired) for check, _ in checks), Counter[str]())
        rows = (by_logits := LogitRows(blank, part)).together(checks)
        texts, exact = read_texts(part.text, stored) if part.text else (), are_exact(rows)
        hashes = driver_of(self._view.setup).sends_requests
        of_texts = [
            by_text.at_a_fixed_seed(blank, part, t, hashes=hashes, exact=exact) for t in texts
        ]
        rows += map(by_logits.beside_equal_operations, of_texts) if exact else of_texts
        # After a difference in rounding, texts soon part ways, and tell nothing.
        comparable = are_exact(rows) and part.same_flags and part.other_build
        agreeing = {row.output for row in rows} == {SAME}
        if self.measurement and part.baseline is not None and comparable and agreeing:
            proven = bool(texts) and all(map(by_text.has_equal_logits, texts))
            rows += by_text.under_timing(blank, self.measurement, arm, part.baseline, proven=proven)
        return rows

    def _by_pattern(self, arm: int, part: ByPattern, blank: OutputRow) -> OutputRow:
        theirs, ours = self._printed(part, part.theirs), self._printed(part, part.ours)
        if part.baseline is None:
            # A program may need a value where the sweep has one. Then the arms can only agree.
            swept = (p for p in self._parts if isinstance(p, ByPattern) and p.theirs == part.theirs)
            answers = [self._printed(p, p.ours) for p in swept if self._stored[p.ours].ok]
            if theirs not in answers:
                if any(other != ours for other in answers):
                    reason = "the swept arms disagree, and none prints what the unswept does"
                    return replace(blank, reason=reason)
                theirs = ours
        timed = [
            by_pattern.under_timing(part.pattern, self.measurement, number, theirs)
            for number in (arm, part.baseline)
            if self.measurement and number is not None
        ]
        output, reason = by_pattern.compare(part.pattern, ours, theirs, *filter(None, timed))
        if output == SAME and None in timed:
            output = UNCHECKED
            reason = "it was timed without this pattern; to time it again, give a new --label"
        return replace(blank, output=output, reason=reason)

    def _printed(self, part: ByPattern, probe: Ref) -> by_pattern.Printed:
        return by_pattern.printed(part.pattern, probe, self._stored.results)
