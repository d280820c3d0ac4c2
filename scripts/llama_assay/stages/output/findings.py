"""Whether each arm computes what its baseline does."""

import functools
import itertools
import math
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from llama_assay.drivers import driver_of
from llama_assay.drivers.runner import matches
from llama_assay.plan.views import ExperimentView, TimedView
from llama_assay.stages.findings import ExperimentFindings
from llama_assay.stages.measure.samples import SAMPLES, Measurement
from llama_assay.stages.output import (
    AGAIN,
    BASELINE,
    DEFAULT_TOLERANCE,
    SAME,
    SHAPES,
    UNCHECKED,
    WRONG,
    Batches,
    ByLogits,
    ByPattern,
    HasShapesChecks,
    OutputPart,
    OutputRow,
    ShapesCheck,
)
from llama_assay.stages.output.replies import Agreement, agreement
from llama_assay.stages.output.run import CHECK, OutputCheck
from llama_assay.stages.probe.run import read_probe
from llama_assay.stages.stored import Stored
from llama_assay.store.keys import Ref, find
from llama_assay.verdicts.evidence import OUTPUT, Check
from llama_assay.verdicts.gate import Outcome
from llama_assay.verdicts.precision import loosest

_USUAL_TOKENS = 64
# llama-perplexity stores the baseline's logits in 16 bits.
_KL_OF_EQUAL_LOGITS = 1e-4
_TO_ACCEPT = (
    f"give the most KL divergence of the logits that you accept, such as {DEFAULT_TOLERANCE}, "
    "to --tolerance or to 'tolerance' in the study"
)


def add_experiment(found: ExperimentFindings) -> None:
    outputs = Outputs(found.view, found.stored)
    # The server's own code is not what the check runs.
    word = "kernels pass" if driver_of(found.view.setup).sends_requests else ""
    for number, arm in enumerate(found.view.arms):
        found.tables.add(*outputs.rows[number])
        if rows := outputs.rows[number]:
            found.checks[number].append(check := _check(rows, arm.part(ByLogits), word))
            # It may end in a command with the sender's paths, and the remark stands for it.
            found.warn_in_the_report(*[f"arm {arm.name}: {check.text}"] * bool(check.text))
            brief = _in_brief(rows, number in outputs.fallbacks)
            if word and outputs.of_arm(number) == SAME:
                replies = outputs.replies.get(number)
                brief += ". That is the kernels; of the server's own code, "
                brief += f"we know only that {replies}" if replies else "nothing is checked"
            found.remark(f"Output of {arm.name}: {brief}.")
        if why := outputs.fallbacks.get(number):
            text = f"only its logits were checked, and a small loss can hide there: {why}"
            part = arm.part(ByLogits)
            doubt = number in outputs.hidden and part and part.other_build and not part.granted
            text += f". To accept that, {_TO_ACCEPT}" if doubt else ""
            outcome: Outcome = "undetermined" if doubt else "pass"
            found.checks[number].append(Check(OUTPUT, outcome, text, word, only_to_keep=True))
            found.warn(f"arm {arm.name}: {text}")
        if times := outputs.times_wrong(number):
            text = f"its output was wrong in {times} of its checks under other labels"
            found.checks[number].append(Check(OUTPUT, "pass", text))
            found.warn(f"arm {arm.name}: {text}")
        if arm.baselines and not any(each.part(OutputPart) for each in found.view.arms):
            found.checks[number].append(Check("note", "pass", "the study checks no output"))


def _in_brief(rows: Sequence[OutputRow], logits_alone: bool) -> str:
    if row := _first(rows, lambda row: row.output == WRONG):
        return f"{WRONG}. {row.reason}"
    if row := _first(rows, lambda row: row.output == UNCHECKED):
        return f"{UNCHECKED} ({row.reason})"
    if row := _first(rows, lambda row: row.precision == "approximate"):
        return f"approximate, within the tolerance for logits. {row.reason}"
    same = f"the same as that of {rows[0].baseline}"
    if logits_alone or not (found := loosest(row.precision for row in rows if row.precision)):
        return same + ", by its logits" * (rows[0].kl_divergence is not None)
    how = "bit for bit" if found == "identical" else "but for rounding"
    return f"{same} in every operation, {how}"


def _is_exact(rows: Sequence[OutputRow]) -> bool:
    if precisions := {row.precision for row in rows} - {""}:
        return precisions == {"identical"}
    return all((row.kl_divergence or 0) <= _KL_OF_EQUAL_LOGITS for row in rows)


def _first(rows: Sequence[OutputRow], wanted: Callable[..., bool]) -> OutputRow | None:
    """The row that says most: one that names an operation, before one about logits."""
    return min(filter(wanted, rows), key=lambda row: not row.operation, default=None)


def _located(row: OutputRow, off: OutputRow | None) -> OutputRow:
    """Logits that are wrong do not tell where, but an operation that loses precision does."""
    if row.output != WRONG or not off or off.output != SAME:
        return row
    reason = f"{row.reason}; in {off.reason}"
    return replace(row, reason=reason, operation=off.operation, command=off.command)


def _check(rows: Sequence[OutputRow], part: ByLogits | None, word: str) -> Check:
    first = functools.partial(_first, rows)
    if row := first(lambda row: row.output == WRONG):
        again = f". To see it again: {row.command}" * bool(row.command)
        return Check(OUTPUT, "fail", f"its output is wrong. {row.reason}{again}")
    if row := first(lambda row: row.output == UNCHECKED):
        advice = "to skip the check, use --timing-only, or output: false in the study"
        return Check(OUTPUT, "undetermined", f"its output is unchecked: {row.reason} ({advice})")
    if part and part.other_build and (row := first(lambda row: row.precision == "approximate")):
        text = f"it loses more precision than rounding does. {row.reason}"
        if part.granted:
            return Check(OUTPUT, "pass", f"{text}, within the study's tolerance", word)
        advice = f"If that is intended, {_TO_ACCEPT}. To see it again: {row.command}"
        return Check(OUTPUT, "undetermined", f"{text}. {advice}", only_to_keep=True)
    return Check(OUTPUT, "pass", word=word)


class Outputs:
    def __init__(self, view: ExperimentView, stored: Stored) -> None:
        self._view = view
        self._stored = stored
        self._parts = [arm.part(OutputPart) for arm in view.arms]
        self.illegal: set[int] = set()
        self.fallbacks: dict[int, str] = {}
        """Why an arm's operations were not compared one by one."""
        self.hidden: set[int] = set()
        """The arms that are themselves the cause of that."""
        self.rows = [self._rows(n, part) if part else [] for n, part in enumerate(self._parts)]
        self.replies: dict[int, Agreement] = {}
        if isinstance(view, TimedView) and driver_of(view.setup).sends_requests:
            self._compare_replies(view.measurement)

    def _compare_replies(self, ref: Ref) -> None:
        if not self._stored[ref].ok:
            return
        measurement = Measurement.read(self._stored.file(ref, SAMPLES))
        for arm, part in enumerate(self._parts):
            if not isinstance(part, ByLogits) or part.baseline is None:
                continue
            if (found := agreement(measurement, arm, part.baseline)).requests:
                self.replies[arm] = found
            doubted = part.other_build and not part.granted and found.is_beyond_batching
            # After a difference in rounding, greedy replies soon part ways, and tell nothing.
            if doubted and self.of_arm(arm) == SAME and _is_exact(self.rows[arm]):
                reason = (
                    f"its kernels give the same results, and yet {found} in every round. Look for "
                    "a fault in the server's own code. If you only changed how requests are "
                    f"batched, {_TO_ACCEPT}"
                )
                self.rows[arm].append(replace(self._row(arm, UNCHECKED, reason), phase="replies"))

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

    def precision(self, arm: int, baseline: int) -> str:
        if self.of_pair(arm, baseline) != SAME:
            return ""
        checked = [n for n in (arm, baseline) if self.rows[n]]
        if any(n in self.fallbacks for n in checked):
            return ""
        return loosest(row.precision for n in checked for row in self.rows[n] if row.precision)

    def times_wrong(self, arm: int) -> int:
        """In the same check under other labels."""
        part = self._parts[arm]
        if isinstance(part, ByLogits):
            repeats = self._stored.repeats(part.check, "setup", "baseline", "launch", "plain")
            rows = [self._by_logits(arm, part, each.ref) for each in repeats]
            if part.shapes:
                repeats = self._stored.repeats(part.shapes, "setup", "baseline", "launch")
                rows += [self._by_shapes(arm, part, each.ref) for each in repeats]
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
            logits = list(self._by_logits(arm, part, part.check))
            shapes = list(self._by_shapes(arm, part, part.shapes)) if part.shapes else []
            if any(row.command for row in shapes):
                # The hook has compared logits too, with flags or a model that this tool refuses.
                logits = [row for row in logits if row.phase]
            more = (p.shapes for p in self._view.arms[arm].parts_of(HasShapesChecks))
            shapes += [
                r for ref in more if self._stored[ref].ok for r in self._by_shapes(arm, part, ref)
            ]
            off = next((row for row in shapes if row.precision == "approximate"), None)
            return list(dict.fromkeys([*(_located(row, off) for row in logits), *shapes]))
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
            measured = each.score.model_dump(include={"kl_divergence", "top_token_agreement"})
            yield self._of_batches(
                arm, part, Batches(name=each.phase, tokens=each.tokens, **measured)
            )

    def _by_shapes(self, arm: int, part: ByLogits, ref: Ref) -> Iterator[OutputRow]:
        for file in sorted(self._stored.results.artifact(ref).glob(f"*/{SHAPES}")):
            check, again = ShapesCheck.read(file), file.with_name(AGAIN)
            if check.fallback:
                self.fallbacks[arm] = check.fallback
                self.hidden |= {arm} if check.by_its_own_doing else set()
            command = shlex.join(["sh", str(again)]) if again.exists() else ""
            for batches in check.sections:
                yield replace(self._of_batches(arm, part, batches), command=command)

    def _of_batches(self, arm: int, part: ByLogits, batches: Batches) -> OutputRow:
        node, divergence = batches.node, batches.kl_divergence
        off = ""
        if node:
            off = f"{node} has a relative squared error of {node.error:.1e} with {batches.batch}"
        # The mean of a few tokens scatters more than that of the usual number.
        few = 0 < batches.tokens < _USUAL_TOKENS and batches.precision is not None
        tolerance = part.tolerance * (math.sqrt(_USUAL_TOKENS / batches.tokens) if few else 1)
        if batches.unchecked:
            output, reason = UNCHECKED, f"{batches.name}: {batches.unchecked}"
        elif node and batches.precision == "wrong" and part.other_build:
            output, reason = WRONG, f"{batches.name}: {off}; {node.example}"
        elif batches.wrong:
            output, reason = WRONG, f"{batches.name}: {batches.wrong}"
        # Written so that NaN is wrong.
        elif divergence is None or not divergence <= tolerance:
            output = WRONG
            reason = f"KL divergence {divergence:.3g} in {batches.name}, over {tolerance:.3g}"
            reason += f"; {off}" * (batches.precision in ("approximate", "wrong"))
        elif part.beyond:
            output, reason = UNCHECKED, f"the check cannot run with {', '.join(part.beyond)}"
        else:
            output, reason = SAME, f"{batches.name}: {off}" * (batches.precision == "approximate")
        return replace(
            self._row(arm, output, reason),
            phase=batches.name,
            tokens=batches.tokens or None,
            kl_divergence=divergence,
            tolerance=tolerance,
            top_token_agreement=batches.top_token_agreement,
            precision="approximate" if batches.precision == "wrong" else batches.precision or "",
            operation=str(node or ""),
            error=node.error if node else None,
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
        if not all(any(matched) for matched in theirs):
            return UNCHECKED, f"the baseline prints nothing that matches {part.pattern}"
        for run in zip(theirs, ours, strict=True):
            for expected, found in itertools.zip_longest(*run):
                if found != expected:
                    return WRONG, f"printed {found or 'nothing'}, not {expected or 'nothing'}"[:400]
        return SAME, ""

    def _printed(self, part: ByPattern, probe: Ref) -> list[list[str]]:
        runs = read_probe(probe, self._stored.results).runs
        return [matches(part.pattern, run.output) for run in runs]
