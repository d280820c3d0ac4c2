"""The judge's answer in words: the summary's first line, the list below it, and an arm's reason."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from llama_assay.errors import BROKEN, PASSED, REJECTED, UNDETERMINED
from llama_assay.report.markup import grouped
from llama_assay.text import some_of
from llama_assay.verdicts.evidence import REACH, Flaw, Waiver
from llama_assay.verdicts.gate import Outcome
from llama_assay.verdicts.judge import Answer, Judgement, Reason
from llama_assay.verdicts.outputs import DEFAULT_TOLERANCE

OPENINGS = {BROKEN: "Incomplete", REJECTED: "Failed", UNDETERMINED: "Undetermined"}
CLAUSES: dict[Flaw, str] = {
    "failed_job": "the job {subjects} failed",
    "no_answer": "there is no answer on {subjects} for {arms}",
    "bad_patch": "a patch of {arms} does not apply",
    "no_source": "the source of {arms} could not be checked",
    "missed_expectation": "{arms} missed an expectation ({subjects})",
    "open_expectation": "an expectation of {arms} could not be checked ({subjects})",
    "wrong_output": "the output of {arms} is wrong{subjects}",
    "unchecked_output": "the output of {arms} is unchecked",
    "approximate_build": "the output of {arms} is approximate",
    "approximate_settings": "the output of {arms} is approximate",
    "output_not_asked": "the output of {arms} was not checked",
    "logits_alone": "only the logits of {arms} were checked",
    "no_cases": "{arms} was checked only at the shapes of the model",
    "corrected": "{arms} corrects a result of the baseline's",
    "never_ran": "the change in {arms} {subjects}",
    "ran_unchecked": "changed code of {arms} was timed, and is unchecked",
    "unknown_reach": "it is not known whether the change in {arms} ran",
    "partly_unreached": "some changed code of {arms} never ran, and is unchecked",
    "partly_untimed": "some changed code of {arms} never ran in the timed work",
    "uncounted_lines": "some changed code of {arms} is not known to have run",
    "only_loading": "the change in {arms} ran only while loading",
    "unknown_kernels": "it is not known which kernels {arms} ran",
    "idle_kernel": "a kernel that is new in {arms} never ran",
    "idle_gpu": "nothing of {arms} ran on the GPU",
    "broken_model": "{subjects}",
    "diverging_build": "the logits of {subjects} are far from the baseline's on real text",
    "worse_perplexity": "the perplexity of {subjects} is worse",
    "over_max_kl": "the model of {arms} is over max_kl",
    "lossy_model": "the model of {arms} loses more quality than the baseline's",
    "unscored_model": "the quality of the model of {arms} was not checked",
    "wrong_prediction": "a real load contradicts the scan of {subjects}",
    "open_prediction": "the scan of {subjects} could not be verified",
    "stale": "a file that {arms} may read has changed since the measurement",
    "crashed": "{arms} crashed, hung or was killed earlier",
    "baseline_crashed": "{arms} crashed, hung or was killed earlier",
    "unequal_work": "{arms} did not process the same tokens as the baseline in the reported time",
    "uncounted_work": "the tokens of {arms} were not counted",
    "foreign_library": "{arms} ran with a library that is not its build's ({subjects})",
    "biased_turns": "{arms} was timed in turns that can bias its ratio",
    "edits_measurer": "{arms} edits {subjects}, which measures it",
    "unweighted": "the speed of {arms} is that of a few layers, and not of a whole model",
    "tiny_model": "{arms} was timed on a tiny model",
    "moved_control": "{arms} also moved the control, which does not run its change",
    "lost_requests": "{arms} lost requests",
    "missed_limit": "{arms} missed a limit of the gate ({subjects})",
    "open_limit": "a limit of the gate is in doubt for {arms} ({subjects})",
    "not_timed": "{arms} was not timed",
    "flawed_baseline": "the baseline of {arms} is in doubt",
    "worse": "{arms} is worse in {subjects}",
    "worse_elsewhere": "{arms} is worse in {subjects}",
    "maybe_worse": "{arms} may be worse in {subjects}",
    "no_interval": "{arms} has no interval in {subjects}",
    "disturbed": "other processes disturbed the timing",
    "other_results": "other measurements of {arms} gave other results",
    "measured_before": "{arms} has been measured before",
}
# Unless they set the exit code, the table or another clause tells these.
_TOLD_ELSEWHERE: tuple[Flaw, ...] = ("worse", "no_interval", "not_timed", "flawed_baseline")
_TO_ACCEPT: dict[Waiver, str] = {
    "tolerance": "If that is intended, give the most KL divergence of the logits that you accept, "
    f"such as {DEFAULT_TOLERANCE}, to --tolerance or to 'tolerance' in the study",
    "allow_unreached": "To accept that, give --allow-unreached, or set allow_unreached: true in "
    "the study",
}
_ADVICE: dict[Flaw, str] = {
    "unchecked_output": "To skip the check, use --timing-only, or output: false in the study",
    "biased_turns": "To measure again, give a new --label",
}
_TITLES: dict[Outcome, str] = {"fail": "Failed", "undetermined": "In doubt", "pass": "Note"}
# All of a summary has to fit a pull request, so the more there is to tell, the briefer each is.
_ROOM, _SHORTEST, _MOST_TEXTS = 30_000, 60, 3


@dataclass(frozen=True)
class _Finding:
    arm: str
    reason: Reason
    weight: Outcome


def first_line(answer: Answer, claims: Sequence[str]) -> str:
    """`claims` are the sentences on speed. They lead only where the run has passed."""
    clauses = _listed(list(_clauses(answer)))
    if answer.exit_code != PASSED:
        return f"{OPENINGS[answer.exit_code]}: {clauses}."
    met = ["Every gate is met."] if any(each.gated for each in answer.arms.values()) else []
    return " ".join([*claims, *([f"But {clauses}."] if clauses else []), *met])


def particulars(answer: Answer, *aspects: str) -> list[str]:
    """A line for each kind of flaw of each arm, the worst first. None is ever left out."""
    wanted = (
        each for each in _findings(answer) if not aspects or each.reason.check.aspect in aspects
    )
    several = len({r.experiment for each in answer.arms.values() for r in each.reasons}) > 1
    # A job has no arm to be listed under, so each has a line of its own.
    groups = grouped(
        ((each.arm or each.reason, each.reason.check.flaw, each.weight), each) for each in wanted
    )
    room = max(_ROOM // max(len(groups), 1), _SHORTEST)
    return [_particular(group, room, several=several) for group in groups.values()]


def explanation(judgement: Judgement) -> str:
    met = ["every limit is met"] if judgement.outcome == "pass" else []
    return "; ".join([*met, *each_reason(judgement)])


def each_reason(judgement: Judgement, *, with_commands: bool = True) -> list[str]:
    """Failures first, then doubts, then notes. A command may hold paths of this machine."""
    several = len({reason.experiment for reason in judgement.reasons}) > 1
    told = (reason for reason in judgement.reasons if reason.check.text)
    texts = []
    for reason in sorted(told, key=lambda reason: list(_TITLES).index(reason.outcome)):
        check = reason.check
        purpose = "To time that" if check.aspect == REACH else "To see it again"
        again = f". {purpose}: {check.command}" if check.command and with_commands else ""
        texts.append(_placed(reason, several=several) + _ending(reason, advise=True) + again)
    return texts


def _findings(answer: Answer) -> list[_Finding]:
    """The gravest first."""
    found = (
        _Finding(arm, reason, judgement.weighs(reason))
        for arm, judgement in (("", answer.study), *answer.arms.items())
        for reason in judgement.reasons
        if reason.check.flaw
    )

    def rank(each: _Finding) -> tuple[bool, int, int]:
        flaw = each.reason.check.flaw
        return flaw != "failed_job", list(_TITLES).index(each.weight), get_args(Flaw).index(flaw)

    told = (f for f in found if f.weight != "pass" or f.reason.check.flaw not in _TOLD_ELSEWHERE)
    return sorted(told, key=rank)


def _clauses(answer: Answer) -> Iterator[str]:
    findings = [each for each in _findings(answer) if each.reason.check.flaw != "measured_before"]
    if answer.exit_code == BROKEN:
        # After a failed job, what could not be found for want of it is no news.
        findings = [each for each in findings if each.weight != "pass"]
    for clause, group in grouped((CLAUSES[f.reason.check.flaw], f) for f in findings).items():
        arms = some_of(dict.fromkeys(each.arm for each in group))
        subjects = dict.fromkeys(filter(None, (each.reason.check.subject for each in group)))
        # Of a server's many latencies and its memory, the memory is the one not to be missed.
        ordered = sorted(subjects, key=lambda subject: "peak_memory" not in subject)
        yield clause.format(arms=arms, subjects=some_of(ordered))


def _listed(clauses: Sequence[str]) -> str:
    return ", and ".join(clauses) if len(clauses) < 3 else "; ".join(clauses)


def _particular(group: Sequence[_Finding], room: int, *, several: bool) -> str:
    first = group[0]
    texts = dict.fromkeys(_placed(each.reason, several=several) for each in group)
    text = some_of(texts, _MOST_TEXTS) + _ending(first.reason, advise=first.weight != "pass")
    text = text if len(text) <= room else f"{text[:room]}... (the report has the rest)"
    if first.reason.check.flaw == "failed_job":
        return text
    return f"{_TITLES[first.weight]}{f' for {first.arm}' if first.arm else ''}: {text}."


def _placed(reason: Reason, *, several: bool) -> str:
    text = reason.check.text
    return f"{reason.experiment}: {text}" if several and reason.experiment else text


def _ending(reason: Reason, *, advise: bool) -> str:
    if reason.waived:
        return " (the study allows that)"
    advice = _TO_ACCEPT[reason.waiver] if reason.waiver else _ADVICE.get(reason.check.flaw)
    return f". {advice}" if advice and advise else ""
