"""Each arm's rows of the table of outputs, from all the checks that it has ever had."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from llama_assay.drivers import driver_of
from llama_assay.plan.views import ExperimentView, TimedView
from llama_assay.stages.measure.samples import SAMPLES, Measurement
from llama_assay.stages.output import (
    APPROXIMATE,
    BASELINE,
    SAME,
    TEXTS,
    UNCHECKED,
    WRONG,
    ByLogits,
    ByPattern,
    HasShapesChecks,
    OutputPart,
    OutputRow,
    by_pattern,
    by_text,
    earlier,
)
from llama_assay.stages.output.by_logits import LogitRows, are_exact, shapes_checks
from llama_assay.stages.output.run import CHECK, OutputCheck
from llama_assay.stages.output.text import Generated, TextEvidence
from llama_assay.stages.stored import Stored
from llama_assay.store.keys import Ref, find
from llama_assay.store.manifest import Manifest
from llama_assay.verdicts.precision import loosest

EARLIER = "an earlier check"
_WORST_FIRST = (WRONG, UNCHECKED, APPROXIMATE, SAME)

_Earlier = Iterator[tuple[Manifest, Iterable[OutputRow]]]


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
            self.measurement = self._set(view.measurement)
        self.rows = [self._rows(n, part) if part else [] for n, part in enumerate(self._parts)]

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
        for manifest, found in self._earlier(part, blank):
            if wrong := next((row for row in found if row.output == WRONG), None):
                folder = stored.results.artifact(manifest.ref)
                reason = (
                    f"on {manifest.made_at[:10]}, {wrong.reason}. It has not changed since (if it "
                    f"was not to blame, delete {folder})"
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
        if stored.read(OutputCheck, stored.file(part.check, CHECK)).illegal:
            self.illegal.add(arm)
        more = (each.shapes for each in self._view.arms[arm].parts_of(HasShapesChecks))
        refs = [ref for ref in (part.shapes, *more) if ref and stored[ref].ok]
        checks = [each for ref in refs for each in shapes_checks(ref, stored)]
        if why := next((check.fallback for check, _ in checks if check.fallback), ""):
            self.fallbacks[arm] = why
        self.unpaired[arm] = sum((Counter(check.unpaired) for check, _ in checks), Counter[str]())
        rows = (by_logits := LogitRows(blank, part, stored)).together(checks)
        texts, exact = self._texts(part.text) if part.text else (), are_exact(rows)
        of_texts = self._of_texts(part, blank, texts, exact=exact)
        rows += map(by_logits.beside_equal_operations, of_texts) if exact else of_texts
        # After a difference in rounding, texts soon part ways, and tell nothing.
        comparable = are_exact(rows) and part.same_flags and part.other_build
        agreeing = {row.output for row in rows} == {SAME}
        if self.measurement and part.baseline is not None and comparable and agreeing:
            proven = bool(texts) and all(map(by_text.has_equal_logits, texts))
            rows += by_text.under_timing(blank, self.measurement, arm, part.baseline, proven=proven)
        return rows

    def _texts(self, ref: Ref) -> Sequence[Generated]:
        return self._stored.read(TextEvidence, self._stored.file(ref, TEXTS)).runs

    def _of_texts(
        self, part: ByLogits, blank: OutputRow, texts: Sequence[Generated], *, exact: bool = False
    ) -> list[OutputRow]:
        hashes = driver_of(self._view.setup).sends_requests
        return [by_text.at_a_fixed_seed(blank, part, t, hashes=hashes, exact=exact) for t in texts]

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
            by_pattern.under_timing(part.pattern, self.measurement, number)
            for number in (arm, part.baseline)
            if self.measurement and number is not None
        ]
        output, reason = by_pattern.compare(part.pattern, ours, theirs, *timed)
        return replace(blank, output=output, reason=reason)

    def _printed(self, part: ByPattern, probe: Ref) -> by_pattern.Printed:
        return by_pattern.printed(part.pattern, probe, self._stored.results)

    def _set(self, ref: Ref) -> Measurement:
        return self._stored.read(Measurement, self._stored.file(ref, SAMPLES))

    def _earlier(self, part: OutputPart, blank: OutputRow) -> _Earlier:
        """Judged by today's rules and tolerance."""
        if isinstance(part, ByPattern):
            return self._earlier_by_pattern(part, blank)
        assert isinstance(part, ByLogits)
        return self._earlier_by_logits(part, blank)

    def _earlier_by_logits(self, part: ByLogits, blank: OutputRow) -> _Earlier:
        stored, rows = self._stored, LogitRows(blank, part, self._stored)
        for manifest in earlier.checks(part.check, "output", stored):
            yield manifest, rows.of_perplexity(manifest.ref)
        for stage in ("shapes", "reach"):
            for manifest in earlier.checks(part.check, stage, stored):
                for check, command in shapes_checks(manifest.ref, stored):
                    yield manifest, rows.of_shapes(check, command)
        for manifest in earlier.checks(part.check, "text", stored):
            texts = self._texts(manifest.ref)
            yield manifest, self._of_texts(part, blank, texts)
            if texts and all(map(by_text.has_equal_logits, texts)) and part.same_flags:
                yield from self._earlier_timed_texts(manifest, blank)
        texts = self._texts(part.text) if part.text and stored[part.text].ok else ()
        if part.text and texts and all(map(by_text.has_equal_logits, texts)) and part.same_flags:
            yield from self._earlier_timed_texts(stored.results.manifest(part.text), blank)

    def _earlier_timed_texts(self, check: Manifest, blank: OutputRow) -> _Earlier:
        """In the sets that have the very prompts for which `check` has found equal logits."""
        recipe = check.recipe
        pair = dict(recipe), {**recipe, "launch": recipe["baseline"]}
        for manifest, arm, baseline in earlier.sets(pair, self._stored):
            if manifest.recipe["setup"] == recipe["setup"]:
                timed = self._set(manifest.ref)
                yield manifest, by_text.under_timing(blank, timed, arm, baseline, proven=True)

    def _earlier_by_pattern(self, part: ByPattern, blank: OutputRow) -> _Earlier:
        stored, pattern = self._stored, part.pattern
        for own, other in earlier.probes(part.ours, part.theirs, stored):
            found, expected = (self._printed(part, each.ref) for each in (own, other))
            output, reason = by_pattern.compare(pattern, found, expected)
            yield own, [replace(blank, output=output, reason=reason)]
        pair = stored.as_stored(part.ours), stored.as_stored(part.theirs)
        for manifest, arm, baseline in earlier.sets(pair, stored):
            timed = self._set(manifest.ref)
            ours, theirs = (by_pattern.under_timing(pattern, timed, n) for n in (arm, baseline))
            if all(theirs):
                usual: by_pattern.Printed = [min(each) for each in theirs]
                output, reason = by_pattern.compare(pattern, usual, usual, ours, theirs)
                yield manifest, [replace(blank, output=output, reason=reason)]
