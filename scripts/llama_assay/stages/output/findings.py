"""Whether each arm computes what its baseline does."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from llama_assay.drivers import driver_of
from llama_assay.drivers.runner import matches
from llama_assay.plan.views import ExperimentView
from llama_assay.stages.findings import ExperimentFindings
from llama_assay.stages.output import (
    BASELINE,
    SAME,
    UNCHECKED,
    WRONG,
    ByLogits,
    ByPattern,
    OutputPart,
    OutputRow,
)
from llama_assay.stages.output.run import CHECK, OutputCheck
from llama_assay.stages.probe.run import read_probe
from llama_assay.stages.stored import Stored
from llama_assay.store.keys import Ref, find
from llama_assay.verdicts.evidence import OUTPUT, Check
from llama_assay.verdicts.gate import Outcome

_OUTCOMES: dict[str, Outcome] = {SAME: "pass", WRONG: "fail", UNCHECKED: "undetermined"}


def add_experiment(found: ExperimentFindings) -> None:
    outputs = Outputs(found.view, found.stored)
    # The server's own code is not what the check runs.
    word = "kernels pass" if driver_of(found.view.setup).sends_requests else ""
    for number, arm in enumerate(found.view.arms):
        found.tables.add(*outputs.rows[number])
        for row in outputs.rows[number]:
            text = f"its output is {row.output}: {row.reason}" if row.reason else ""
            found.checks[number].append(Check(OUTPUT, _OUTCOMES[row.output], text, word))
        if times := outputs.times_wrong(number):
            text = f"its output was wrong in {times} of its checks under other labels"
            found.checks[number].append(Check(OUTPUT, "pass", text))
            found.warn(f"arm {arm.name}: {text}")
        if arm.baselines and not any(each.part(OutputPart) for each in found.view.arms):
            found.checks[number].append(Check("note", "pass", "the study checks no output"))


class Outputs:
    def __init__(self, view: ExperimentView, stored: Stored) -> None:
        self._view = view
        self._stored = stored
        self._parts = [arm.part(OutputPart) for arm in view.arms]
        self.illegal: set[int] = set()
        self.rows = [self._rows(n, part) if part else [] for n, part in enumerate(self._parts)]

    def of_arm(self, arm: int) -> str:
        found = {row.output for row in self.rows[arm]}
        if not found and any(part and part.baseline == arm for part in self._parts):
            return BASELINE
        return WRONG if WRONG in found else SAME if found == {SAME} else UNCHECKED

    def of_pair(self, arm: int, baseline: int) -> str:
        found = {self.of_arm(arm), self.of_arm(baseline)}
        if WRONG in found:
            return WRONG
        models = {self._view.arms[n].launch.model for n in (arm, baseline)}
        one_model = len({model and model.artifact for model in models}) == 1
        return SAME if UNCHECKED not in found and one_model else UNCHECKED

    def times_wrong(self, arm: int) -> int:
        """In the same check under other labels."""
        part = self._parts[arm]
        if isinstance(part, ByLogits):
            repeats = self._stored.repeats(part.check, "setup", "baseline", "launch", "plain")
            rows = (self._by_logits(arm, part, each.ref) for each in repeats)
            return sum(any(row.output == WRONG for row in each) for each in rows)
        if isinstance(part, ByPattern) and self.of_arm(arm) == SAME:
            repeats = self._stored.repeats(part.ours, "setup", "launch")
            return sum(
                self._printed(part, r.ref) != self._printed(part, part.ours) for r in repeats
            )
        return 0

    def _rows(self, arm: int, part: OutputPart) -> list[OutputRow]:
        if missing := [self._stored[ref] for ref in find(Ref, part) if not self._stored[ref].ok]:
            return [self._row(arm, UNCHECKED, missing[0].reason)]
        if isinstance(part, ByLogits):
            return list(self._by_logits(arm, part, part.check))
        assert isinstance(part, ByPattern)
        return [self._row(arm, *self._by_pattern(part))]

    def _row(self, arm: int, output: str, reason: str) -> OutputRow:
        view, part = self._view, self._parts[arm]
        baseline = "plain kernels" if view.emulated else "the arm without the swept settings"
        if part and part.baseline is not None:
            baseline = view.arms[part.baseline].name
        return OutputRow(
            experiment=view.name,
            arm=view.arms[arm].name,
            baseline=baseline,
            output=output,
            reason=reason,
            cpu=view.cpu,
        )

    def _by_logits(self, arm: int, part: ByLogits, ref: Ref) -> Iterator[OutputRow]:
        check = OutputCheck.read(self._stored.file(ref, CHECK))
        self.illegal |= {arm} if check.illegal and ref == part.check else set()
        if check.unchecked:
            yield self._row(arm, UNCHECKED, check.unchecked)
        for each in check.passes:
            divergence = each.score.kl_divergence
            # Written so that NaN is wrong.
            if divergence is None or not divergence <= part.tolerance:
                reason = f"KL divergence {divergence} in {each.phase}, over {part.tolerance:g}"
                row = self._row(arm, WRONG, reason)
            elif part.beyond:
                row = self._row(
                    arm, UNCHECKED, f"the check cannot run with {', '.join(part.beyond)}"
                )
            else:
                row = self._row(arm, SAME, "")
            yield replace(
                row,
                phase=each.phase,
                tokens=each.tokens,
                kl_divergence=divergence,
                tolerance=part.tolerance,
                top_token_agreement=each.score.top_token_agreement,
            )

    def _by_pattern(self, part: ByPattern) -> tuple[str, str]:
        theirs, ours = self._printed(part, part.theirs), self._printed(part, part.ours)
        if part.baseline is None:
            # A program may need a value where the sweep has one. Then the arms can only agree.
            swept = (p for p in self._parts if isinstance(p, ByPattern) and p.theirs == part.theirs)
            answers = [self._printed(p, p.ours) for p in swept if self._stored[p.ours].ok]
            if theirs not in answers:
                if any(other != ours for other in answers):
                    return (
                        UNCHECKED,
                        "the swept arms disagree, and none prints what the unswept does",
                    )
                theirs = ours
        if not all(theirs):
            return UNCHECKED, f"the baseline prints nothing that matches {part.pattern}"
        for run in zip(theirs, ours, strict=True):
            for expected, found in itertools.zip_longest(*run):
                if found != expected:
                    return WRONG, f"printed {found or 'nothing'}, not {expected or 'nothing'}"[:400]
        return SAME, ""

    def _printed(self, part: ByPattern, probe: Ref) -> list[list[str]]:
        runs = read_probe(probe, self._stored.results).runs
        return [matches(part.pattern, run.output) for run in runs]
