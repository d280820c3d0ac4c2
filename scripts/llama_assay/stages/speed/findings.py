"""All that an experiment's timings show."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from llama_assay.drivers.serving.replies import faults
from llama_assay.llamacpp import bench, building
from llama_assay.plan.planned import TimedExperiment
from llama_assay.stages.findings import ExperimentFindings
from llama_assay.stages.measure.samples import SAMPLES, Measurement
from llama_assay.stages.model import is_stand_in
from llama_assay.stages.output.outputs import Outputs
from llama_assay.stages.probe import LogExpectation
from llama_assay.stages.probe.run import first_unmet
from llama_assay.stages.speed import CellRow, ComparisonRow, SampleRow, cards, warnings
from llama_assay.stages.speed.gates import gate_rows, speed_of
from llama_assay.stages.speed.history import add_earlier_sets
from llama_assay.stages.speed.operations import add_operations
from llama_assay.stages.speed.ranking import add_ranking
from llama_assay.stages.speed.stand_ins import add_stand_ins
from llama_assay.stages.speed.sweeps import SweptArm
from llama_assay.stages.speed.timings import Timings
from llama_assay.stages.stored import UNMET, State, Stored
from llama_assay.stages.tables import ExperimentRow
from llama_assay.text import cell_name
from llama_assay.verdicts.evidence import NOTE, Check
from llama_assay.verdicts.gate import Outcome

_TIES: dict[str, Outcome] = {"tie": "pass", "inconclusive": "undetermined"}


def add_experiment(found: ExperimentFindings) -> None:
    if not isinstance(planned := found.planned, TimedExperiment):
        return
    stored, state = found.stored, _state(planned, found.stored)
    outputs, timings = found.once(Outputs), None
    row = ExperimentRow(
        experiment=planned.name,
        set=planned.measurement.key,
        status=state.status,
        reason=state.reason,
        log=str(state.log),
        label=planned.label,
    )
    found.warn(*warnings.of_builds(planned, stored))
    if state.ok:
        measurement = stored.read(Measurement, stored.file(planned.measurement, SAMPLES))
        timings = Timings(planned, measurement, outputs, stored)
        row = _measured(row, measurement)
        _add_timings(found, timings)
    found.tables.add(row)
    found.speeds = {
        n: speed_of(n, planned, timings, state.reason) for n in range(len(planned.arms))
    }
    _add_ties(found, state.reason)
    add_earlier_sets(found, planned, outputs, timings)

    def add_gates() -> None:
        for number, arm in enumerate(planned.arms):
            judgement = found.study.judgements[arm.name]
            found.tables.add(*gate_rows(number, planned, found.speeds[number], outputs, judgement))

    found.once_judged.append(add_gates)


def _state(planned: TimedExperiment, stored: Stored) -> State:
    """An expectation that was added after the measurement withholds it all the same."""
    state = stored[planned.measurement]
    expectations = (
        stage_plan for arm in planned.arms for stage_plan in arm.plans_of(LogExpectation)
    )
    problem = first_unmet([e for e in expectations if stored[e.probe].ok], stored.results)
    return State(UNMET, str(problem), state.log) if problem else state


def _add_timings(found: ExperimentFindings, timings: Timings) -> None:
    planned, measurement, samples = timings.planned, timings.measurement, timings.samples()
    found.tables.add_frame(SampleRow, samples)
    found.tables.add_frame(CellRow, timings.cells(samples))
    found.tables.add(*timings.comparisons(), *timings.requests())
    add_operations(found, timings)
    add_stand_ins(found, timings)
    for text in _models(planned, measurement):
        found.remark("model", text)
    for number, arm in enumerate(planned.arms):
        replies = list(timings.replies(number))
        if drafted := sum(reply.drafted or 0 for reply in replies):
            share = sum(reply.accepted or 0 for reply in replies) / drafted
            found.remark(
                "drafts", f"Drafts of {arm.name}: {share:.0%} of {drafted:,} tokens were accepted."
            )
    found.warn(*warnings.of_measurement(planned, measurement), *warnings.of_requests(timings))
    found.warn(*cards.warnings(results := measurement.all_results()))
    for text in cards.conditions(results):
        found.remark("nodes", text)
    found.warn_in_the_report(*(drift := list(warnings.of_drift(planned, measurement))))
    found.study.drifted |= {planned.name} if drift else set()
    found.study.hosts[planned.name] = measurement.periods[0].host
    if len(nodes := sorted(set(measurement.nodes))) > 1:
        found.remark(
            "nodes",
            f"Nodes: the tests ran on {', '.join(nodes)}, each with all its arms on one. "
            "Speeds of different tests may not compare.",
        )
    found.longest_seconds = float(samples["seconds"].max()) / len(planned.arms)
    found.warn_in_the_report(*warnings.of_rounds_run_again(measurement))
    if disturbed := warnings.of_spoilt_rounds(planned, measurement):
        found.study.checks.append((planned.name, Check(NOTE, "disturbed", disturbed)))
        found.warn_in_the_report(disturbed)
    for number in range(len(planned.arms)):
        found.add_check(number, *timings.work.checks(number))
        # With a gate or without, a lost request must not go unnoticed.
        if lost := faults(sent := timings.replies(number)):
            found.expect(
                number, "every request is answered in full", "fail", f"of {len(sent)}, {lost}"
            )
    found.once_judged += [lambda: _add_sweeps(found, timings), lambda: add_ranking(found, timings)]


def _models(planned: TimedExperiment, measurement: Measurement) -> Iterator[str]:
    """As llama-bench names them. A stand-in has a line of its own."""
    for number, run in enumerate(planned.setup.runs):
        for arm, reading in zip(planned.arms, measurement.of_run(number)[0].readings, strict=True):
            if planned.setup.program == building.BENCH and not is_stand_in(
                arm.launch.on(run).model
            ):
                with contextlib.suppress(ValueError, KeyError):
                    yield f"Model {run.model_name or arm.model}: {bench.model_of(reading.said)}."


def _add_sweeps(found: ExperimentFindings, timings: Timings) -> None:
    families: defaultdict[str, list[int]] = defaultdict(list)
    for number, arm in enumerate(found.planned.arms):
        objections = found.study.judgements[arm.name].against_best()
        if arm.settings and objections:
            found.warn(f"sweep: {arm.name} cannot be the best, since {objections[0]}")
        elif arm.settings:
            families[arm.family].append(number)
    for swept in (SweptArm(timings, arms) for arms in families.values()):
        found.tables.add(*swept.rows())
        found.warn(*swept.warnings())


def _add_ties(found: ExperimentFindings, absence: str) -> None:
    planned, rows = found.planned, found.tables.of(ComparisonRow, found.planned.name)
    by_place = {(row.arm, row.baseline, row.workload, row.metric): row for row in rows}
    for (number, arm), metric in itertools.product(enumerate(planned.arms), planned.metrics):
        if arm.tie is None or not metric.primary:
            continue
        other = planned.arms[arm.tie].name
        expected = f"tie with {other} in {cell_name(metric.workload, metric.name)}"
        if row := by_place.get((arm.name, other, metric.workload, metric.name)):
            said = "; ".join(filter(None, (row.verdict, row.note)))
            found.expect(number, expected, _TIES.get(row.verdict, "fail"), said)
        else:
            found.expect(number, expected, "undetermined", absence)


def _measured(row: ExperimentRow, measurement: Measurement) -> ExperimentRow:
    rounds, periods = len(measurement.rounds), len({each.period for each in measurement.rounds})
    alone = any(result.steps and result.steps.alone for result in measurement.all_results())
    whole = "; each turn is a whole process" if alone else ""
    resumed = f"; resumed, over {periods} separate runs" if periods > 1 else ""
    return replace(
        row,
        mode=measurement.mode,
        turns=measurement.method if measurement.mode == "lockstep" else "",
        mode_reason=measurement.method_reason + whole,
        reason=f"{rounds} round{'s' if rounds > 1 else ''}: {measurement.ending}{resumed}",
        rounds=rounds,
        holds=periods,
        seed=measurement.seed,
    )
