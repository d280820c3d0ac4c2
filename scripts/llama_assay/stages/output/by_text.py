"""The rows on what an arm has generated: at a fixed seed, and while it was being timed."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from llama_assay.stages.measure.samples import Measurement
from llama_assay.stages.output import APPROXIMATE, SAME, UNCHECKED, WRONG, ByLogits, OutputRow
from llama_assay.stages.output.by_logits import limit_of, too_far
from llama_assay.stages.output.replies import agreement
from llama_assay.stages.output.text import Generated
from llama_assay.verdicts.outputs import OutputCheck

TEXT, TIMED_TEXT, REPLIES = "generated text", "text under timing", "replies"
_SHOWN = 40


def at_a_fixed_seed(
    blank: OutputRow,
    stage_plan: ByLogits,
    found: Generated,
    checks: Sequence[OutputCheck],
    *,
    hashes: bool,
    exact: bool,
) -> OutputRow:
    """`hashes` stand for the texts. `exact` says that the other `checks` found equal logits."""
    row = replace(blank, phase=TEXT, tokens=len(found.scores) or None)
    if found.arm == found.baseline:
        sections = tuple(each for check in checks for each in check.sections)
        drift = max((check.drift for check in checks), default=0)
        return _by_own_logits(row, stage_plan, found, OutputCheck(sections=sections, drift=drift))
    if found.control != found.baseline:
        return replace(row, output=UNCHECKED, reason="the baseline's text differs from its own")
    what = _replies(found) if hashes else _words(found)
    if not (found.scores or exact):
        reason = f"{what}, and its sampler could not be given the baseline's logits"
        return replace(row, output=UNCHECKED, reason=reason)
    reason = f"with the same logits and seed, {what}"
    if stage_plan.same_flags:
        return replace(row, output=WRONG, reason=f"{reason}. Look at its sampler, or its program")
    # Its flags may ask for another sampler.
    if stage_plan.other_build:
        return replace(row, output=UNCHECKED, reason=f"{reason}, which its flags may ask for")
    return replace(row, output=APPROXIMATE, precision="approximate", reason=reason)


def has_equal_logits(found: Generated) -> bool:
    return bool(found.scores) and not any(score.unlike for score in found.scores)


def under_timing(
    blank: OutputRow, measurement: Measurement, arm: int, baseline: int, *, proven: bool
) -> Iterator[OutputRow]:
    """For an arm whose logits are the baseline's: `proven` to be for these very prompts, or not."""
    for run in range(len(measurement.rounds[0].runs)):
        results = measurement.tries_of_run(run)
        ours, theirs = ([each.readings[n].printed for each in results] for n in (arm, baseline))
        if len(set(theirs)) == 1 and (count := sum(text != theirs[0] for text in ours)):
            reason = (
                f"its logits are the baseline's, and yet it wrote another text in {count} of "
                f"{len(ours)} timed rounds"
            )
            yield replace(
                blank, phase=TIMED_TEXT, output=WRONG if proven else UNCHECKED, reason=reason
            )
    if (replies := agreement(measurement, arm, baseline)).is_beyond_batching:
        reason = (
            f"its kernels give the same results, and yet {replies} in every round. Look for a "
            "fault in the server's own code"
        )
        yield replace(blank, phase=REPLIES, output=UNCHECKED, reason=reason)


def _by_own_logits(
    row: OutputRow, stage_plan: ByLogits, found: Generated, check: OutputCheck
) -> OutputRow:
    """The baseline's logits would give the baseline's text even after a wrong prompt."""
    if not (count := sum(score.scored for score in found.scores)):
        return replace(row, output=SAME)
    divergence = max(0, sum(score.divergence for score in found.scores) / count)
    tolerance = limit_of(stage_plan.tolerance_for(count), stage_plan, check)
    row = replace(
        row,
        kl_divergence=divergence,
        tolerance=tolerance,
        top_token_agreement=sum(score.agreeing for score in found.scores) / count,
    )
    if divergence <= tolerance:
        return replace(row, output=SAME)
    output, reason = too_far(divergence, f"its {TEXT}", tolerance, check)
    return replace(row, output=output, reason=reason)


def _words(found: Generated) -> str:
    ours, theirs = "".join(found.arm), "".join(found.baseline)
    start = len(os.path.commonprefix([ours, theirs]))  # noqa: RUF071
    own, others = (text[start : start + _SHOWN] for text in (ours, theirs))
    return f"it writes {own!r} where the baseline writes {others!r}"


def _replies(found: Generated) -> str:
    differing = sum(a != b for a, b in zip(found.arm, found.baseline, strict=False))
    return f"{differing} of its {len(found.arm)} replies differ from the baseline's"
