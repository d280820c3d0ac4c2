"""What ran of each arm's change."""

import functools
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from llama_assay.llamacpp import building
from llama_assay.llamacpp.instruction_sets import bears_on_the_cpu
from llama_assay.llamacpp.shapes import STAND_IN, TINY
from llama_assay.plan.planned import PlannedExperiment
from llama_assay.stages.architectures.findings import survey_of
from llama_assay.stages.cases import CasesPlan
from llama_assay.stages.cases.results import ArmCases, of_arms
from llama_assay.stages.counted import (
    COUNTS,
    LOADING,
    NEVER_RAN,
    NO_CODE,
    NOT_COMPILED,
    ON_A_GPU,
    RAN,
    RAN_UNCHECKED,
    UNCOUNTED,
    TinyRun,
)
from llama_assay.stages.counted.evidence import (
    KERNELS,
    UNNAMED,
    Reached,
    ReachEvidence,
    added,
    assess,
)
from llama_assay.stages.findings import ExperimentFindings
from llama_assay.stages.output.outputs import Outputs
from llama_assay.stages.output.replies import agreement
from llama_assay.stages.reach import ReachPlan, ReachRow
from llama_assay.stages.stored import Stored
from llama_assay.text import some_of
from llama_assay.verdicts.evidence import REACH, Check, Flaw

_TITLES = {
    RAN_UNCHECKED: "Ran under timing, and under no check",
    NEVER_RAN: "Never ran",
    LOADING: "Ran only while loading",
    NOT_COMPILED: "Not compiled here",
    ON_A_GPU: "Compiled for the GPU, and not counted there",
    UNCOUNTED: "In a table, of which no counter tells the rows that were read",
}


_BEST_FIRST = (RAN, UNCOUNTED, NEVER_RAN, NO_CODE, ON_A_GPU, NOT_COMPILED)
_NEVER_CHOSEN = "were never chosen on this device, for any workload or case"
_OF_OTHER_CPUS = "For code of other CPUs, --isa all runs the cases there too"


@dataclass(frozen=True)
class Missed:
    """A hunk that the timed work does not run, and what does."""

    place: str
    program: str
    tiny_run: TinyRun | None
    architecture: str

    @property
    def title(self) -> str:
        if self.tiny_run:
            return f"a stand-in for {self.tiny_run.title}"
        return f"a tiny {self.architecture}" if self.architecture else ""

    @property
    def flags(self) -> list[str]:
        """For `compare`."""
        if not (run := self.tiny_run):
            return ["-m", TINY + self.architecture] if self.architecture else []
        words = ["-m", STAND_IN + run.like, *(("--quantize", run.type) if run.type else ())]
        words += [*(() if run.prompt else ("-p", "0")), *(() if run.generate else ("-n", "0"))]
        return [*words, *([f"--args={shlex.join(run.args)}"] if run.args else [])]


def missed_by(planned: PlannedExperiment, arm: int, stored: Stored) -> tuple[list[Missed], bool]:
    """With whether any hunk has run. An arm that is wrong has none to be timed."""
    stage_plan = planned.arms[arm].plan_of(ReachPlan)
    if not (stage_plan and stored[stage_plan.artifact].ok):
        return [], False
    survey = survey_of(planned.arms[arm], stored)
    if survey.is_wrong or _has_failed(of_arms(planned, stored)[arm]):
        return [], False
    reach = stored.read(ReachEvidence, stored.file(stage_plan.artifact, COUNTS))
    hunks = assess(reach.change, reach.counted, reach)
    missed = [
        _missed(number, each, reach, survey.hunks)
        for number, each in enumerate(hunks)
        if each.status == NEVER_RAN
        or (each.status == NOT_COMPILED and building.program_for(each.hunk.file))
    ]
    return missed, any(each.status in (RAN, RAN_UNCHECKED) for each in hunks)


def _has_failed(cases: ArmCases) -> bool:
    return any(job.evidence.is_wrong for job in cases.jobs)


def _missed(
    number: int, reached: Reached, reach: ReachEvidence, architectures: Mapping[int, str]
) -> Missed:
    hunk = reached.hunk
    return Missed(
        place=hunk.place,
        program=building.program_for(hunk.file),
        tiny_run=reach.tiny_runs.get(number),
        architecture=architectures.get(number, "") if reached.status == NEVER_RAN else "",
    )


def add_experiment(found: ExperimentFindings) -> None:
    for number, (arm, cases) in enumerate(
        zip(found.planned.arms, found.once(of_arms), strict=True)
    ):
        stage_plan, of_cases = arm.plan_of(ReachPlan), arm.plan_of(CasesPlan)
        alone = of_cases if of_cases and of_cases.alone else None
        waived = any(each.waived for each in (stage_plan, alone) if each)
        found.waivers[number].update(["allow_unreached"] if waived else [])
        if stage_plan and found.stored[stage_plan.artifact].ok:
            reach, hunks = _of_workloads(found, number, stage_plan, cases)
        elif alone and (
            counted := [job.evidence.lines for job in cases.jobs if job.evidence.lines]
        ):
            reach, hunks = counted[0], _of_cases(counted)
        else:
            continue
        rows = list(_rows(found, number, stage_plan, reach, hunks, waived=waived))
        found.tables.add(*rows)
        check, brief = _check(rows, reach, hunks)
        is_wrong = _has_failed(cases) or survey_of(arm, found.stored).is_wrong
        if stage_plan and is_wrong and check.flaw == "never_ran":
            check, brief = Check(REACH, word="not timed"), "the workloads do not run it"
        elsewhere = (
            row for row in rows if row.status == NOT_COMPILED and bears_on_the_cpu(row.file)
        )
        if of_cases and not of_cases.jobs[1:] and any(elsewhere):
            brief += f". {_OF_OTHER_CPUS}"
        if alone and any(not row.file.startswith("ggml/") for row in rows if row.status != NO_CODE):
            brief += ". Cases see ggml alone, and compare checks the rest"
        found.add_check(number, check)
        found.remark("reach", f"Reach of {arm.name}: {brief}.")
        if with_code := [row for row in rows if row.status != NO_CODE]:
            ran = sum(row.status == RAN for row in with_code)
            is_known = not (reach.unknown or reach.too_many_files)
            found.brief(number, "Hunks that ran", f"{ran} of {len(with_code)}" if is_known else "?")
        if reach.change.kernels:
            found.remark("reach", f"Reach of {arm.name} on the GPU: {_of_kernels(reach, cases)}.")


def _of_kernels(reach: ReachEvidence, cases: ArmCases) -> str:
    """Most changes are in many variants, of which a device needs only some."""
    jobs = (job.evidence.lines for job in cases.jobs if job.device and job.evidence.lines)
    own = reach.counted.whole.get(KERNELS, {})
    anywhere = functools.reduce(added, (job.counted.whole for job in jobs), {KERNELS: own})[KERNELS]
    chosen = {key for job in cases.jobs for key in job.evidence.chosen}
    idle = "were not seen to run" if anywhere.get(UNNAMED) else _NEVER_CHOSEN
    names = defaultdict(list)
    for number, kernel in enumerate(reach.change.kernels):
        kinds = (own.get(number), anywhere.get(number), kernel.key in chosen, True)
        names[next(rank for rank, applies in enumerate(kinds) if applies)].append(kernel.name)
    words = ("ran", "ran only in cases", "were left unchecked when the cases ended", idle)
    told = (f"these {words[rank]}: {some_of(dict.fromkeys(names[rank]))}" for rank in sorted(names))
    return f"of its changed kernels, {'; '.join(told)}. Lines in them are not counted"


def _of_workloads(
    found: ExperimentFindings, arm: int, stage_plan: ReachPlan, cases: ArmCases
) -> tuple[ReachEvidence, list[Reached]]:
    reach = found.stored.read(ReachEvidence, found.stored.file(stage_plan.artifact, COUNTS))
    counted, checked = reach.counted, reach.counted.checked
    if checked is not None and _replies_agree(found, arm):
        checked = added(checked, counted.whole)
    if checked is not None:
        checked = added(checked, survey_of(found.planned.arms[arm], found.stored).lines)
    for lines in (job.evidence.lines for job in cases.jobs if not job.isa and job.evidence.lines):
        # Without the hook, what ran counts as checked.
        checked = added(counted.whole if checked is None else checked, lines.counted.whole)
    return reach, assess(reach.change, counted.model_copy(update={"checked": checked}), reach)


def _of_cases(counted: Sequence[ReachEvidence]) -> list[Reached]:
    """A line is checked if it has run for any instruction set."""
    known = [each for each in counted if each.change.diff]
    found = []
    for alike in zip(*(assess(each.change, each.counted, each) for each in known), strict=True):
        best = min(alike, key=lambda each: _BEST_FIRST.index(each.status))
        counts = [each.counted.whole.get(best.hunk.file, {}) for each in known]
        missed = {line for each in alike for line in each.unchecked}
        is_open = (
            line
            for line in sorted(missed)
            if not any(
                own.get(line) and line not in each.unchecked
                for own, each in zip(counts, alike, strict=True)
            )
        )
        found.append(replace(best, unchecked=tuple(is_open)))
    return found


def _replies_agree(found: ExperimentFindings, arm: int) -> bool:
    """Then all that a server has run under load is checked."""
    measurement = found.once(Outputs).measurement
    replies = measurement and agreement(measurement, arm, 0)
    return bool(replies and replies.requests and not replies.differing)


def _rows(
    found: ExperimentFindings,
    arm: int,
    stage_plan: ReachPlan | None,
    reach: ReachEvidence,
    hunks: Sequence[Reached],
    *,
    waived: bool,
) -> Iterator[ReachRow]:
    numbers: Counter[str] = Counter()
    architectures = survey_of(found.planned.arms[arm], found.stored).hunks
    for place, reached in enumerate(hunks):
        hunk = reached.hunk
        numbers[hunk.file] += 1
        missed, words = _missed(place, reached, reach, architectures), []
        if missed.flags and stage_plan:
            words = ["llama-assay", "compare", *stage_plan.change, *missed.flags]
        yield ReachRow(
            experiment=found.planned.name,
            arm=found.planned.arms[arm].name,
            file=hunk.file,
            hunk=numbers[hunk.file],
            line=hunk.line,
            function=reach.change.function_of(hunk),
            status=reached.status,
            lines_not_run=", ".join(map(str, reached.unchecked)),
            reached_by=missed.title,
            command=shlex.join(words),
            waived=waived,
        )


def _check(
    rows: Sequence[ReachRow], reach: ReachEvidence, hunks: Sequence[Reached]
) -> tuple[Check, str]:
    """With its line for the summary, which leaves a flaw's particulars to the check."""
    if reach.too_many_files:
        text = f"its change was not followed: the sources differ in {reach.too_many_files:,} files"
        return Check(REACH, "uncounted_lines", text), "not checked"
    if reach.unknown:
        text = f"it is not known whether your change ran: {reach.unknown}"
        return Check(REACH, "unknown_reach", text), "not known"
    if not (rows := [row for row in rows if row.status != NO_CODE]):
        text = "your change has no code to run: only docs, comments, declarations or build files"
        return Check(REACH, text=text, word=NO_CODE), text
    statuses = Counter(row.status for row in rows)
    having_run = (row for row in rows if row.status in (RAN, LOADING, RAN_UNCHECKED))
    lines = [f"{row.file}:{span}" for row in having_run for span in _spans(row.lines_not_run)]
    missed = (each for each in hunks if each.status == NEVER_RAN)
    unchecked = bool(lines) or any(each.unchecked or not each.only_in_the_check for each in missed)
    flaw, what = _flaw(statuses, unchecked=unchecked)
    opening = f"your change {what}: {statuses[RAN]} of {len(rows)} hunk{'s' if rows[1:] else ''}"
    texts = [opening if statuses[RAN] or flaw == "never_ran" else f"your change {what}"]
    if statuses[NOT_COMPILED] == len(rows):
        texts[0] += " ran"
    if lines:
        texts.append(f"But these changed lines did not run, and are unchecked: {some_of(lines)}")
    for status, title in _TITLES.items():
        if places := [f"{row.file}:{row.line}" for row in rows if row.status == status]:
            texts.append(f"{title}: {some_of(places)}")
    if not flaw:
        return Check(REACH), ". ".join(texts)
    tiny_run = next((row for row in rows if row.command), None)
    texts += [f"It does run with {tiny_run.reached_by}"] if tiny_run else []
    return Check(
        REACH, flaw, ". ".join(texts), what, command=tiny_run.command if tiny_run else ""
    ), texts[0]


def _flaw(statuses: Counter[str], *, unchecked: bool) -> tuple[Flaw, str]:
    """With what the change did, in a few words."""
    uncounted = statuses[ON_A_GPU] or statuses[UNCOUNTED]
    if statuses[RAN_UNCHECKED]:
        return "ran_unchecked", "ran, and was not all checked"
    if statuses[RAN] or statuses[LOADING]:
        what = "ran" if statuses[RAN] else "ran only while loading"
        if statuses[NEVER_RAN] and not statuses[RAN]:
            return "never_ran", what
        found: dict[Flaw, object] = {
            "partly_unreached": unchecked,
            "uncounted_lines": uncounted,
            "partly_untimed": statuses[NEVER_RAN],
            "only_loading": not statuses[RAN],
            "": True,
        }
        return next(flaw for flaw, applies in found.items() if applies), what
    if uncounted:
        return "uncounted_lines", "is not known to have run"
    return "never_ran", "never ran" if statuses[NEVER_RAN] else f"was {NOT_COMPILED}"


def _spans(listed: str) -> Iterator[str]:
    """Lines are those where a statement starts, so a small gap is no gap."""
    spans: list[list[int]] = []
    for line in sorted(map(int, listed.replace(",", " ").split())):
        if spans and line - spans[-1][-1] <= 2:
            spans[-1].append(line)
        else:
            spans.append([line])
    yield from ("-".join(map(str, dict.fromkeys((span[0], span[-1])))) for span in spans)
