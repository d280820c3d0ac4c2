"""The rows of an arm that is checked by its operations and its logits."""

import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from llama_assay.llamacpp.perplexity import LEAST_KL
from llama_assay.stages.output import (
    AGAIN,
    APPROXIMATE,
    CORRECTED,
    EVIDENCE,
    SAME,
    UNCHECKED,
    WRONG,
    ByLogits,
    OutputRow,
)
from llama_assay.stages.stored import Stored
from llama_assay.store import older
from llama_assay.store.keys import Ref
from llama_assay.verdicts.outputs import (
    DEFAULT_TOLERANCE,
    Batches,
    OutputCheck,
    OutputEvidence,
    assess,
)


def checks_in(ref: Ref, stored: Stored) -> Iterator[tuple[OutputCheck, str]]:
    """Each with the command that runs it again, if it ran under the hook."""
    artifact = stored.results.artifact(ref)
    found = [(f, OutputCheck.model_validate(check)) for f, check in older.output_checks(artifact)]
    for file in sorted(artifact.glob(f"*/{EVIDENCE}")):
        found.append((file.parent, assess(stored.read(OutputEvidence, file))))
    for folder, check in found:
        yield check, shlex.join(["sh", str(folder / AGAIN)]) if (folder / AGAIN).exists() else ""


def are_exact(rows: Sequence[OutputRow]) -> bool:
    return all(
        row.precision in ("identical", "") and (row.kl_divergence or 0) <= LEAST_KL for row in rows
    )


def limit_of(tolerance: float, stage_plan: ByLogits, check: OutputCheck) -> float:
    """A study's own tolerance is for a loss of precision, and rounding is none."""
    if check.only_rounds:
        return max(tolerance, DEFAULT_TOLERANCE, check.drift)
    return tolerance if stage_plan.granted else max(tolerance, check.drift)


def too_far(
    divergence: float | None, where: str, limit: float, check: OutputCheck
) -> tuple[str, str]:
    """The output of logits that are over their limit, and the reason."""
    reason = f"KL divergence {divergence:.3g} in {where}, over {limit:.3g}"
    if check.only_rounds and divergence and math.isfinite(divergence):
        return UNCHECKED, f"{reason}, although its operations differ only by rounding"
    return WRONG, reason


class LogitRows:
    def __init__(
        self, blank: OutputRow, stage_plan: ByLogits, corrected: frozenset[tuple[str, str]]
    ) -> None:
        """`corrected` has the operations in which cases have shown the baseline to be at fault."""
        self._blank, self._stage_plan, self._corrected = blank, stage_plan, corrected

    def of_check(self, check: OutputCheck, command: str, unstable: str = "") -> list[OutputRow]:
        """`unstable` is what another check has seen. One under the hook has its own control."""
        rows = [replace(self._row(each, check), command=command) for each in check.sections]
        smaller = "the two cut a batch into other pieces" if check.other_batches else ""
        if why := check.fallback or smaller:
            rows = [
                self._by_logits_alone(row, each, why)
                for row, each in zip(rows, check.sections, strict=True)
            ]
        if check.by_its_own_doing and self._stage_plan.other_source:
            reason = f"its change keeps its operations from being compared: {check.fallback}"
            rows.append(replace(self._blank, output=UNCHECKED, reason=reason))
        if check.off and check.off <= self._corrected:
            rows = [
                replace(r, output=CORRECTED) if r.output in (WRONG, APPROXIMATE) else r
                for r in rows
            ]
        return _excused(rows, check.unstable if command else check.unstable or unstable)

    def together(self, checks: Sequence[tuple[OutputCheck, str]]) -> list[OutputRow]:
        rows = [row for check, command in checks for row in self.of_check(check, command)]
        off = next((row for row in rows if row.operation and row.output == APPROXIMATE), None)
        return list(dict.fromkeys(_located(row, off) for row in rows))

    def _row(self, batches: Batches, check: OutputCheck) -> OutputRow:
        stage_plan, node, divergence = self._stage_plan, batches.node, batches.kl_divergence
        off, lossy = "", batches.precision in ("approximate", "wrong")
        if node:
            size = f"has a relative squared error of {node.error:.1e}"
            size = size if node.is_measurable else "gives NaN, infinity or huge values"
            off = f"{node} {size} with {batches.batch}"
        tolerance = (
            stage_plan.tolerance_for(batches.tokens) if batches.precision else stage_plan.tolerance
        )
        tolerance = limit_of(tolerance, stage_plan, check)
        if batches.unchecked:
            output, reason = UNCHECKED, f"{batches.name}: {batches.unchecked}"
        elif node and batches.precision == "wrong" and stage_plan.other_build:
            output, reason = WRONG, f"{batches.name}: {off}; {node.example}"
        elif batches.wrong:
            output, reason = WRONG, f"{batches.name}: {batches.wrong}"
        # Written so that NaN is wrong.
        elif divergence is None or not divergence <= tolerance:
            output, reason = too_far(divergence, batches.name, tolerance, check)
            reason += f"; {off}" if lossy else ""
        elif stage_plan.beyond:
            output, reason = UNCHECKED, f"the check cannot run with {', '.join(stage_plan.beyond)}"
        else:
            output, reason = (APPROXIMATE, f"{batches.name}: {off}") if lossy else (SAME, "")
        return replace(
            self._blank,
            output=output,
            reason=reason,
            phase=batches.name,
            tokens=batches.tokens or None,
            kl_divergence=divergence,
            tolerance=tolerance,
            top_token_agreement=batches.top_token_agreement,
            precision="approximate" if lossy else batches.precision or "",
            operation=str(node or ""),
            error=node.error if node and node.is_measurable else None,
        )

    def _by_logits_alone(self, row: OutputRow, batches: Batches, why: str) -> OutputRow:
        """Logits that differ cannot tell rounding from a loss."""
        equal = are_exact([row]) if batches.equal_logits is None else batches.equal_logits
        if equal or row.output != SAME or not self._stage_plan.other_build:
            return row
        reason = (
            f"{row.phase}: its logits differ, by a KL divergence of {row.kl_divergence:.2g}, and "
            f"nothing shows that this is only rounding: {why}"
        )
        return replace(row, output=APPROXIMATE, precision="approximate", reason=reason)

    def beside_equal_operations(self, row: OutputRow) -> OutputRow:
        """Logits that differ then come from batches that reach what the hook's do not."""
        if row.output != SAME or are_exact([row]):
            return row
        if not self._stage_plan.other_build:
            return replace(row, precision="rounding")
        reason = (
            f"{row.phase} of {row.tokens} tokens: its logits differ, by a KL divergence of "
            f"{row.kl_divergence:.2g}, although no operation does in the other batches"
        )
        return replace(row, output=APPROXIMATE, precision="approximate", reason=reason)


def _located(row: OutputRow, off: OutputRow | None) -> OutputRow:
    """Logits that are wrong do not tell where, but an operation that loses precision does."""
    if row.output != WRONG or not off or row.precision == "approximate":
        return row
    reason = f"{row.reason}; in {off.reason}"
    return replace(row, reason=reason, operation=off.operation, command=off.command)


def _excused(rows: list[OutputRow], unstable: str) -> list[OutputRow]:
    """An arm is wrong only where the baseline has agreed with itself."""
    if not unstable:
        return rows
    return [
        replace(row, output=UNCHECKED, reason=f"{row.phase}: {unstable}")
        if row.output == WRONG
        else row
        for row in rows
    ]
