"""Which kernels each arm ran, and whether it runs at all on an emulated CPU."""

import re
from dataclasses import replace

from llama_assay.drivers import driver_of
from llama_assay.stages.build import build_recipe
from llama_assay.stages.dispatch import CompatibilityRow, TracePlan, levels
from llama_assay.stages.dispatch.traces import DIED, Traced, new_kernels, read_traces
from llama_assay.stages.findings import ExperimentFindings
from llama_assay.stages.output import APPROXIMATE, SAME, WRONG
from llama_assay.stages.output.outputs import Outputs
from llama_assay.stages.source import Patch
from llama_assay.stages.stored import FAILED, NOT_RUN, OK
from llama_assay.store.keys import Ref, find
from llama_assay.verdicts.evidence import DISPATCH, Check
from llama_assay.verdicts.gate import Outcome

RIGHT, RUNS_WRONG, RUNS, DIES = "runs right", "runs wrong", "runs unchecked", "dies"


def add_experiment(found: ExperimentFindings) -> None:
    planned, outputs = found.planned, found.once(Outputs)
    traces = [
        list(read_traces(planned, arm, stage_plan, outputs.of_arm(number), found.stored))
        for number, arm in enumerate(planned.arms)
        for stage_plan in arm.plans_of(TracePlan)
    ]
    for number, ours in enumerate(traces):
        for traced in ours:
            found.tables.add(*traced.rows(), *traced.backend_rows())
            found.warn(*traced.unmatched_patterns())
            for expectation in levels.expectations(traced):
                found.expect(number, *expectation)
        _add_verdicts(found, number, traces)
        if planned.emulated:
            _add_compatibility(found, number, ours, outputs)
    if traces and any(arm.launch.prefix for arm in planned.arms):
        found.warn("a prefix is left off when tracing, so dispatch shows the run without")


def _add_verdicts(found: ExperimentFindings, number: int, traces: list[list[Traced]]) -> None:
    """Only an expectation makes a fallback fail. A new kernel that never ran is a doubt."""
    checks, stage_plan = found.checks[number], traces[number][0].stage_plan
    new, by_patch = _added_kernels(found, number, traces)
    idle = ", ".join(name for name, entered in new.items() if not entered)
    if idle:
        text = f"its change adds {idle}, which no workload called"
        found.add_check(number, Check(DISPATCH, "idle_kernel", text, idle))
    by_family = (
        driver_of(found.planned.setup).program
        and not stage_plan.own_symbols
        and not stage_plan.must_die
    )
    for traced in traces[number]:
        doubts = [row.reason for row in traced.rows() if row.status not in (OK, DIED)]
        word = "traced"
        if by_family:
            launch = found.planned.arms[number].launch
            run = found.planned.setup.runs[found.planned.workloads[traced.row.workload].run]
            on_a_gpu = levels.on_a_gpu(traced, launch, (*run.args, *launch.args))
            row, doubts = on_a_gpu or levels.levels(traced), [] if on_a_gpu else doubts
            if on_a_gpu and on_a_gpu.verdict == levels.FALLBACK:
                text = f"it is built for {row.subject}, and nothing ran on a GPU"
                found.add_check(number, Check(DISPATCH, "idle_gpu", text))
            if idle and by_patch and row.verdict == levels.DISPATCHED:
                verdict = levels.HYBRID if any(new.values()) else levels.FALLBACK
                row = replace(
                    row, verdict=verdict, reason=f"its patch adds {idle}, which never ran"
                )
            found.tables.add(row)
            doubts, word = (
                doubts + ([row.reason] if row.verdict == levels.UNDETERMINED else []),
                row.verdict,
            )
        if doubts:
            text = f"it is not known which kernels it ran: {doubts[0]}"
            checks.append(Check(DISPATCH, "unknown_kernels", text))
        else:
            checks.append(Check(DISPATCH, word=word))


def _added_kernels(
    found: ExperimentFindings, number: int, traces: list[list[Traced]]
) -> tuple[dict[str, bool], bool]:
    """Whether each kernel that an arm's source adds was entered, and whether a patch adds them."""
    arms, plan = found.planned.arms, found.stored.plan
    other = (*arms[number].baselines, 0)[0]
    ours, theirs = (build_recipe(arms[n].launch, plan) for n in (number, other))
    if not (ours and theirs) or ours.patched == theirs.patched:
        return {}, False
    new = new_kernels(traces[number], traces[other])
    if (ours.options, ours.toolchain) == (theirs.options, theirs.toolchain):
        return new, ours.checkout == theirs.checkout
    # Another option or compiler brings kernels of its own, so only those count that a patch names.
    text = "".join(patch.diff for patch in find(Patch, plan.by_ref[ours.patched].recipe))
    named = set(re.findall(r"\w+", "".join(re.findall(r"^\+.*\n", text, re.M))))
    return {name: entered for name, entered in new.items() if name in named}, True


def _add_compatibility(
    found: ExperimentFindings, number: int, traces: list[Traced], outputs: Outputs
) -> None:
    planned, stored, arm = found.planned, found.stored, found.planned.arms[number]
    function = next((traced.illegal_in for traced in traces if traced.illegal_in), "")
    broken = next((stored[ref] for ref in find(Ref, arm.stage_plans) if not stored[ref].ok), None)
    patched = any(build.patches for build in stored.plan.builds if build.name == arm.build)
    reason = next((row.reason for row in outputs.rows[number] if row.reason), "")
    result = {SAME: RIGHT, APPROXIMATE: RIGHT, WRONG: RUNS_WRONG}.get(outputs.of_arm(number), RUNS)
    if function:
        result, reason = DIES, f"of an illegal instruction in {function}"
    elif number in outputs.illegal:
        result = DIES
    elif broken:
        result, reason = broken.status, broken.reason
    elif result == RIGHT and patched and arm.build == planned.arms[0].build:
        result, reason = RUNS, "it was held against its own patch; put an unpatched arm first"
    found.tables.add(
        CompatibilityRow(
            experiment=planned.name,
            cpu=planned.cpu,
            arm=arm.name,
            build=arm.build or "",
            result=result,
            function=function,
            reason=reason,
        )
    )
    if (must_die := traces[0].stage_plan.must_die) or result == DIES:
        outcome: Outcome = "pass" if (result == DIES) == must_die else "fail"
        outcome = "undetermined" if result in (FAILED, NOT_RUN) else outcome
        found.expect(number, "dies" if must_die else "runs", outcome, f"{result} {reason}".strip())
