"""What ran of each arm's change."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from llama_assay.stages.findings import ExperimentFindings
from llama_assay.stages.reach import (
    NEVER_RAN,
    NO_CODE,
    NOT_COMPILED,
    ON_A_GPU,
    RAN,
    REACH,
    Reach,
    ReachPart,
    ReachRow,
)
from llama_assay.text import some_of
from llama_assay.verdicts.evidence import Check
from llama_assay.verdicts.gate import Outcome

_TO_TIME = ". To time that: "
_TO_WAIVE = ". To accept that, give --allow-unreached, or set allow_unreached: true in the study"


def add_experiment(found: ExperimentFindings) -> None:
    for number, arm in enumerate(found.view.arms):
        if not (part := arm.part(ReachPart)) or not found.stored[part.shapes].ok:
            continue
        reach = Reach.read(found.stored.file(part.shapes, REACH))
        rows = list(_rows(found, arm.name, part, reach))
        found.tables.add(*rows)
        check = _check(rows, reach)
        if part.waived and check.outcome != "pass":
            check = Check(part.step, "pass", f"{check.text} (the study allows that)", "waived")
        waiver = _TO_WAIVE * (check.outcome != "pass")
        found.remark(f"Reach of {arm.name}: {check.text.partition(_TO_TIME)[0]}{waiver}.")
        found.warn_in_the_report(*[f"arm {arm.name}: {check.text}"] * (_TO_TIME in check.text))
        said = check.outcome != "pass" or check.word or any(row.lines_not_run for row in rows)
        found.checks[number].append(check if said else replace(check, text=""))


def _rows(found: ExperimentFindings, arm: str, part: ReachPart, reach: Reach) -> Iterator[ReachRow]:
    numbers: Counter[str] = Counter()
    for hunk in reach.hunks:
        numbers[hunk.file] += 1
        words = []
        if detour := hunk.detour:
            words = [
                "llama-assay",
                "compare",
                *part.change,
                "-m",
                str(found.stored.file(part.shapes, detour.model)),
            ]
            words += ["-p", str(detour.prompt), "-n", str(detour.generate)]
            words += [f"--args={shlex.join(detour.args)}"] if detour.args else []
        yield ReachRow(
            experiment=found.view.name,
            arm=arm,
            file=hunk.file,
            hunk=numbers[hunk.file],
            line=hunk.line,
            function=hunk.function,
            status=hunk.status,
            lines_not_run=", ".join(map(str, hunk.lines_not_run)),
            reached_by=detour.title if detour else "",
            command=shlex.join(words),
            waived=part.waived,
        )


def _check(rows: Sequence[ReachRow], reach: Reach) -> Check:
    step = ReachPart.step
    if reach.too_many_files:
        text = f"not checked, since the sources differ in {reach.too_many_files:,} files"
        return Check(step, "undetermined", text, only_to_keep=True)
    if unknown := reach.unknown:
        return Check(step, "undetermined", f"it is not known whether your change ran: {unknown}")
    ran, missed, absent, uncounted = (
        [r for r in rows if r.status == s] for s in (RAN, NEVER_RAN, NOT_COMPILED, ON_A_GPU)
    )
    if not (total := len(ran) + len(missed) + len(absent) + len(uncounted)):
        text = "your change has no code to run: only docs, comments, declarations or build files"
        return Check(step, "pass", text, NO_CODE)
    opening = (
        "your change ran"
        if ran
        else "your change is not known to have run"
        if uncounted
        else "your change never ran"
        if missed
        else f"your change was {NOT_COMPILED}"
    )
    texts = [f"{opening}: {len(ran)} of {total} hunk{'s' * (total > 1)}"]
    texts[0] += " ran" * (len(absent) == total)
    if partly := [f"{row.file}:{span}" for row in ran for span in _spans(row.lines_not_run)]:
        texts.append(f"But these changed lines did not run, and are unchecked: {some_of(partly)}")
    if missed:
        texts.append(f"Never ran: {some_of(f'{row.file}:{row.line}' for row in missed)}")
    if absent:
        texts.append(f"Not compiled here: {some_of(f'{row.file}:{row.line}' for row in absent)}")
    if uncounted:
        places = some_of(f"{row.file}:{row.line}" for row in uncounted)
        texts.append(f"Compiled for the GPU, where lines cannot be counted: {places}")
    if detour := next((row for row in missed if row.command), None):
        texts.append(f"It does run with {detour.reached_by}{_TO_TIME}{detour.command}")
    outcome: Outcome = "pass" if ran and not (missed or uncounted) else "undetermined"
    return Check(step, outcome, ". ".join(texts), only_to_keep=bool(ran or uncounted))


def _spans(listed: str) -> Iterator[str]:
    """Lines are those where a statement starts, so a small gap is no gap."""
    spans: list[list[int]] = []
    for line in sorted(map(int, listed.replace(",", " ").split())):
        if spans and line - spans[-1][-1] <= 2:
            spans[-1].append(line)
        else:
            spans.append([line])
    yield from ("-".join(map(str, dict.fromkeys((span[0], span[-1])))) for span in spans)
