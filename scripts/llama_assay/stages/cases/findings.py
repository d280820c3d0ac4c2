"""The table of cases, and what the summary says that they have covered."""

from collections.abc import Iterator, Sequence

from llama_assay.stages.cases import CaseRow, CasesPlan
from llama_assay.stages.cases.evidence import Tally
from llama_assay.stages.cases.results import ArmCases, JobResult, of_arms
from llama_assay.stages.findings import ExperimentFindings
from llama_assay.text import some_of
from llama_assay.verdicts.cases import FAILED
from llama_assay.verdicts.evidence import OUTPUT, Check

_MOST_OPERATIONS, _MOST_TYPES, _MOST_EXAMPLES = 4, 3, 3


def add_experiment(found: ExperimentFindings) -> None:
    for number, cases in enumerate(found.once(of_arms)):
        arm = found.planned.arms[number]
        if not (stage_plan := arm.plan_of(CasesPlan)):
            continue
        found.waivers[number].update(["tolerance"] if stage_plan.granted else [])
        found.checks[number].append(Check(OUTPUT))
        if stage_plan.left_out:
            found.warn(f"the change in {arm.name} is for Arm, and {stage_plan.left_out}")
        for job in cases.jobs:
            found.tables.add(*_rows(found.planned.name, arm.name, job))
            _add_coverage(found, number, job, stage_plan)
        if tallies := [tally for job in cases.jobs for tally in job.evidence.tallies]:
            failed = sum(tally.failed for tally in tallies)
            found.brief(number, "Cases", f"{failed:,} of {_count(tallies):,} failed")
        for text in _examples(arm.name, cases):
            found.remark("example", text)


def _rows(experiment: str, arm: str, job: JobResult) -> Iterator[CaseRow]:
    examples = {(each.example.op, each.example.type): each for each in job.found}
    for tally in job.evidence.tallies:
        found = examples.get((tally.op, tally.type))
        alike = "identical" if tally.identical == tally.cases else "rounding"
        yield CaseRow(
            experiment=experiment,
            arm=arm,
            op=tally.op,
            type=tally.type,
            cases=tally.cases,
            failed=tally.failed,
            seed=job.evidence.seed,
            example=f"{found.example.case}: {found.example.seen}" if found else "",
            command=found.command if found else "",
            isa=job.isa,
            finding=found.finding if found else "failed" if tally.failed else alike,
            reaching=tally.reaching,
            upstream=tally.upstream,
            widths=_span(tally.widths),
            threads="" if job.device else _span(tally.threads),
            device=job.device,
        )


def _add_coverage(found: ExperimentFindings, number: int, job: JobResult, plan: CasesPlan) -> None:
    evidence, name = job.evidence, found.planned.arms[number].name
    where = f" on {job.where}" if job.where else ""
    if evidence.problem and not (plan.alone or evidence.by_its_own_doing or job.isa):
        found.add_check(number, Check(OUTPUT, "no_cases", f"no case could run: {evidence.problem}"))
    if evidence.same_code and (job.isa or (plan.alone and not plan.jobs[1:])):
        text = f"Cases of {name}{where}: none, since its ggml has the baseline's very bytes."
        found.remark("cases", text)
    if not evidence.tallies:
        return
    texts = [_covered(evidence.tallies, with_threads=not job.device)]
    if evidence.open_branches:
        texts.append(f"No case took every branch of {some_of(evidence.open_branches)}")
    if evidence.without_upstream:
        texts.append(f"Cases of test-backend-ops are missing: {evidence.without_upstream}")
    failed = sum(tally.failed for tally in evidence.tallies)
    texts.append(f"{f'{failed:,}' if failed else 'None'} failed. Seed {evidence.seed}")
    found.remark("cases", f"Cases of {name}{where}: {'. '.join(texts)}.")


def _covered(tallies: Sequence[Tally], *, with_threads: bool) -> str:
    by_op: dict[str, list[Tally]] = {}
    for tally in (each for each in tallies if each.reaching):
        by_op.setdefault(tally.op, []).append(tally)
    every = {tally.op for tally in tallies}
    if not by_op and len(every) <= _MOST_OPERATIONS:
        by_op = {op: [tally for tally in tallies if tally.op == op] for op in sorted(every)}
    groups = sorted(by_op.values(), key=lambda group: -_count(group))
    told = [_of_operation(group, with_threads=with_threads) for group in groups[:_MOST_OPERATIONS]]
    if more := groups[_MOST_OPERATIONS:]:
        count = sum(map(_count, more))
        told.append(f"{count:,} of {some_of(group[0].op for group in more)}")
    if rest := _count(tallies) - sum(map(_count, groups)):
        others = "other operations and types" if told else f"{len(every)} operations"
        told.append(f"{rest:,} of {others}, none of which was seen to enter the changed code")
    return "; ".join(told)


def _count(tallies: Sequence[Tally]) -> int:
    return sum(tally.cases for tally in tallies)


def _of_operation(tallies: Sequence[Tally], *, with_threads: bool) -> str:
    types = [tally.type for tally in tallies]
    named = ", ".join(types) if len(types) <= _MOST_TYPES else f"{len(types)} types"
    widths = _span([each for tally in tallies for each in tally.widths])
    threads = _span([each for tally in tallies for each in tally.threads])
    sizes = f"widths {widths}" + (f", threads {threads}" if with_threads else "")
    return f"{_count(tallies):,} of {tallies[0].op} ({named}; {sizes})"


def _span(numbers: Sequence[int]) -> str:
    return " to ".join(f"{each:,}" for each in sorted({min(numbers), max(numbers)}))


def _examples(arm: str, cases: ArmCases) -> Iterator[str]:
    shown = {each.example.op: each for each in reversed(cases.found)}
    for each in [each for each in cases.found if each in shown.values()][:_MOST_EXAMPLES]:
        if each.finding in FAILED:
            yield f"Failed case of {arm}: {each}. To repeat it: {each.command}"
        elif each.finding == "corrected":
            yield f"Corrected by {arm}: the baseline fails {each}."
