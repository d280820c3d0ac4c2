"""From a case that has failed to the smallest that does, and to the files that repeat it."""

import time
from pathlib import Path

import numpy as np

from llama_assay.stages.cases.comparing import Outcome, Pair, others_of, relative_errors
from llama_assay.stages.cases.evidence import Example
from llama_assay.stages.cases.upstream import UpstreamCases
from llama_assay.verdicts import cases
from llama_assay.verdicts.cases import FAILED, gravity


def shrunk(outcome: Outcome, pair: Pair, seconds: float) -> Outcome:
    """The smallest that fails as often and as gravely, as far as the time allows."""
    best, tried, end = outcome, {str(outcome.case)}, time.monotonic() + seconds
    is_rare = outcome.trial is not None and outcome.trial.runs > outcome.trial.failed_runs
    waiting = sorted(
        outcome.case.parameters, key=lambda name: not outcome.case.parameters[name].isdigit()
    )
    while waiting and outcome.arm.fault != "hang":
        for case in best.case.simpler(name := waiting.pop(0)):
            if time.monotonic() > end:
                waiting.clear()
                break
            found = None if str(case) in tried else pair.compare(case)
            is_new = found and str(found.case) not in tried
            tried |= {str(case), str(found.case if found else case)}
            if (
                found
                and is_new
                and found.finding in FAILED
                and gravity(found.finding) >= gravity(best.finding)
            ):
                best = found
                waiting += [each for each in (name, *best.case.parameters) if each not in waiting]
                break
    if best is outcome:
        return outcome
    best = pair.repeated(best)
    is_rarer = (
        not is_rare and best.trial is not None and best.trial.runs > 2 * best.trial.failed_runs
    )
    return outcome if is_rarer or gravity(best.finding) < gravity(outcome.finding) else best


def keep(outcome: Outcome, kind: str, stem: Path, upstream: UpstreamCases) -> Example:
    """Writes STEM.case and STEM.expected, for the harness to run by itself."""
    trial, expected, case = outcome.trial, outcome.expected, outcome.case
    assert trial and expected
    shown = str(case)
    if case.is_upstreams:
        stem.with_suffix(".graph").write_bytes(upstream.graph_of(case))
        shown = f"{case.op} of test-backend-ops, threads={case.parameters.get('threads', 1)}"
        case = case.having(graph=stem.with_suffix(".graph").name, at=0)
    stem.with_suffix(".case").write_text(f"{case}\n")
    # One that is worse only on average has no value beyond the usual limit.
    limit = (
        min(cases.allowed(trial), (trial.arm.worst + trial.baseline.worst) / 2)
        if outcome.finding in FAILED and not trial.arm.fault
        else cases.allowed(trial)
    )
    with np.errstate(all="ignore"):
        parts = (expected.values, expected.slack + limit * expected.size + 1e-30)
        np.concatenate(parts).astype(np.float32).tofile(stem.with_suffix(".expected"))
        seen = _seen(outcome)
    return Example(
        op=case.op,
        type=kind,
        case=shown,
        file=f"{stem.name}.case",
        trial=trial,
        seen=seen,
        is_upstreams=case.is_upstreams,
    )


def _seen(outcome: Outcome) -> str:
    trial, expected = outcome.trial, outcome.expected
    assert trial and expected
    is_corrected = outcome.finding == "corrected"
    answer, other = (
        (outcome.baseline, outcome.arm) if is_corrected else (outcome.arm, outcome.baseline)
    )
    if answer.fault:
        return answer.how + (
            ", as when it reads or writes past a buffer's end" if "SIGSEGV" in answer.how else ""
        )
    if answer.results[0].size != (count := expected.values.size):
        return f"it gave {answer.results[0].size:,} values, and should give {count:,}"
    pairs = (
        (relative_errors(each.astype(float), expected, others_of(other, count)), each)
        for each in answer.results
    )
    errors, values = max(pairs, key=lambda pair: pair[0].max())
    place = int(errors.argmax())
    is_poison = values[place : place + 1].tobytes() == b"\xff" * 4
    found = (
        "was never written, or came from memory that was not"
        if is_poison
        else f"is {values[place]:.6g}"
    )
    text = f"value {place:,} of {count:,} {found}, and should be {expected.values[place]:.6g}"
    if not is_corrected and trial.arm.worst <= cases.allowed(trial):
        times = trial.arm.average / trial.baseline.average
        text = f"its error is {times:.1f} times the baseline's; {text}"
    varies = answer.results[1:] or trial.failed_runs < trial.runs
    return text + ("; it differs from run to run" if varies else "")
