"""What this measurement cannot say, drawn from what was recorded of it."""

from collections.abc import Iterable, Iterator

from llama_assay.llamacpp import bench
from llama_assay.plan.launch import Run
from llama_assay.plan.planned import PlannedExperiment, TimedExperiment
from llama_assay.report.markup import Page, counted, grouped
from llama_assay.report.verdicts import primary_comparisons
from llama_assay.stages.dispatch import DispatchRow
from llama_assay.stages.findings import Findings
from llama_assay.stages.measure import MeasureRecipe
from llama_assay.stages.model import RandomRecipe
from llama_assay.stages.output import UNCHECKED, WRONG, OutputRow
from llama_assay.stages.quality import QualityPlan, QualityRow
from llama_assay.stages.scan import FastPathsRow
from llama_assay.stages.speed import ComparisonRow, SampleRow
from llama_assay.stages.speed.warnings import BUSY_CPUS, STOLEN_CPUS
from llama_assay.stages.stored import OK
from llama_assay.stages.tables import ExperimentRow, Tables
from llama_assay.text import plus_minus, some_of

_MOST_NAMES = 8


def write(page: Page, findings: Findings) -> None:
    plan, tables = findings.plan, findings.tables
    experiments = {planned.name: planned for planned in plan.experiments}
    holders = grouped(
        (text, state.experiment)
        for state in tables[ExperimentRow]
        for text in _of_experiment(experiments[state.experiment], state, findings)
    )
    shared = [text for text, names in holders.items() if len(names) == len(experiments)]
    widest_first = sorted(holders.items(), key=lambda item: -len(item[1]))
    own = [f"{_listed(names)}: {text}" for text, names in widest_first if text not in shared]
    if limits := [*_of_hosts(findings), *shared, *own, *_of_study(findings)]:
        page.heading(2, "Limits of this measurement")
        page.bullets(limits)


def _listed(names: Iterable[str]) -> str:
    return some_of(dict.fromkeys(names), _MOST_NAMES)


def _of_hosts(findings: Findings) -> Iterator[str]:
    hosts = findings.hosts.values()
    if cpus := _listed(f"{h.cpu.model} with {counted(h.usable_cpus, 'usable CPU')}" for h in hosts):
        yield f"Timed on {cpus}. Another CPU or core count may rank the arms differently."
    if any(len(host.layout.core_kinds) > 1 for host in hosts):
        yield "The host has cores of several kinds, and a timing depends on which ones it got."
    if scaling := _listed(g for h in hosts for g in h.layout.governors if g != "performance"):
        yield f"The clock was left to the {scaling} governor."


def _of_experiment(
    planned: PlannedExperiment, state: ExperimentRow, findings: Findings
) -> Iterator[str]:
    tables = findings.tables
    if isinstance(planned, TimedExperiment):
        if not state.rounds:
            yield f"Not measured ({state.status}), so nothing is known of its speed."
            return
        yield from _scope(planned, findings)
        yield from _precision(planned, state, findings)
        yield from _load(tables.of(SampleRow, planned.name))
    elif planned.emulated:
        cpus = _listed(each.cpu for each in findings.plan.untimed if each.name == planned.name)
        yield f"Emulated ({cpus}): that shows which kernels run, and nothing of their speed."
    else:
        yield "Not timed, so nothing is known of its speed."
    yield from _checks(planned, tables)


def _scope(planned: TimedExperiment, findings: Findings) -> Iterator[str]:
    jobs = findings.plan.by_ref
    recipe = jobs[planned.measurement].recipe
    assert isinstance(recipe, MeasureRecipe)
    work = _listed(map(_work, recipe.run_names, recipe.setup.runs))
    sizes = {
        r.model: f" ({r.bytes / 2**20:,.0f} MiB)" for r in findings.tables[FastPathsRow] if r.bytes
    }
    names = (run.model_name or arm.model for arm in planned.arms for run in planned.setup.runs)
    if models := _listed(name + sizes.get(name, "") for name in names if name):
        yield f"It covers no model but {models}, and no workload but {work}."
    elif work != "default":
        yield f"It covers no workload but {work}."
    if depths := _listed(str(depth) for a in planned.arms if (depth := bench.depth(a.launch.args))):
        yield f"The context was filled to a depth of {depths}."
    made_from = [arm.launch.model.artifact for arm in planned.arms if arm.launch.model]
    for ref in made_from:
        made_from += jobs[ref].needs
    if any(isinstance(jobs[ref].recipe, RandomRecipe) for ref in made_from):
        yield "A model has random weights, so its output means nothing."


def _work(name: str, run: Run) -> str:
    lengths = ((run.prompt, "prompt token"), (run.generate, "new token"))
    sizes = [counted(count, kind) for count, kind in lengths if count]
    sizes += [f"at depth {depth}"] if (depth := bench.depth(run.args)) else []
    if run.traffic and run.traffic.concurrency:
        return f"{name} ({run.traffic.concurrency} at a time)"
    return f"{name} ({', '.join(sizes)})" if sizes else name


def _precision(planned: TimedExperiment, state: ExperimentRow, findings: Findings) -> Iterator[str]:
    leading = primary_comparisons(planned, findings.tables)
    floors = [row.noise_floor for row in leading if row.noise_floor is not None]
    rounds = counted(state.rounds or 0, "round")
    if noisy := sum(floor > planned.margin for floor in floors):
        yield (
            f"After {rounds}, the noise floor exceeds the margin of {planned.margin * 100:g}% in "
            f"{noisy} of {counted(len(leading), 'comparison')}, and reaches "
            f"{plus_minus(max(floors))}. A smaller change can go unseen there."
        )
    elif floors:
        yield (
            f"After {rounds}, the noise floor is at most {plus_minus(max(floors))}. A tie allows a "
            f"change of up to {planned.margin * 100:g}%."
        )
    if bare := len(leading) - len(floors):
        yield f"After {rounds}, there is no interval for {counted(bare, 'comparison')}."
    if state.turns == "steps":
        yield "Steps in which something else took a CPU were left out, for all arms alike."
    if state.mode == "lockstep":
        yield (
            "The arms took turns (lockstep), which lowers absolute speeds a little: "
            "quote the ratios."
        )
    elif leading:
        yield "The arms ran one after another, so a drift within a round is in the ratios."
    if planned.name in findings.drifted:
        yield "The baseline drifted over the rounds, which blurs every absolute value."
    if (state.holds or 0) > 1:
        yield f"It was interrupted and resumed, and its rounds come from {state.holds} runs."


def _load(samples: list[SampleRow]) -> Iterator[str]:
    for who, loads, notable in (
        ("Other processes", [s.other_cpus for s in samples], BUSY_CPUS),
        ("The hypervisor", [s.steal_cpus or 0 for s in samples], STOLEN_CPUS),
    ):
        if max(loads, default=0) > notable:
            yield f"{who} took up to {max(loads):.2f} CPUs during a round."
    if throttled := {sample.round for sample in samples if sample.throttled_seconds}:
        yield f"The cgroup's CPU limit held the arms back in {counted(len(throttled), 'round')}."


def _checks(planned: PlannedExperiment, tables: Tables) -> Iterator[str]:
    checks, comparisons = tables.of(OutputRow, planned.name), tables.of(ComparisonRow, planned.name)
    if wrong := _listed(row.arm for row in checks if row.output == WRONG):
        yield f"The output of {wrong} is wrong, so its speed is no gain."
    unchecked = [row.arm for row in checks if row.output == UNCHECKED]
    if names := _listed([*unchecked, *(r.arm for r in comparisons if r.output == UNCHECKED)]):
        yield f"The output of {names} was not checked against the baseline's."
    traces = tables.of(DispatchRow, planned.name)
    if not traces:
        yield "Dispatch was not traced, so nothing shows which kernels ran."
    elif unknown := _listed(row.arm for row in traces if row.status != OK):
        yield f"Not every kernel of {unknown} could be counted; what is missing is not zero."


def _of_study(findings: Findings) -> Iterator[str]:
    tables = findings.tables
    if (made := sum(row.low is not None for row in tables[ComparisonRow])) > 1:
        yield (
            f"{made} ratios have an interval, minor metrics included, and each may miss the truth "
            "one time in 20. Better and worse are corrected for their number within an experiment."
        )
    for planned in findings.plan.plans_of(QualityPlan):
        if chunks := next(
            (r.chunks for r in tables[QualityRow] if r.quality == planned.name), None
        ):
            yield (
                f"Quality ({planned.name}) rests on {counted(chunks, 'chunk')} of "
                f"{planned.context} tokens of {planned.corpus}, and on no task."
            )
    if inferred := _listed(row.model for row in tables[FastPathsRow] if row.evidence == "inferred"):
        yield f"Some fast paths of {inferred} are inferred, and were not seen in a real load."
