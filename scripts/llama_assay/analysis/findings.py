"""All that a study found, and the exit code that follows from it."""

from dataclasses import dataclass, field, replace

from llama_assay.analysis import cautions, gates, history, kernels, promotion, rows, serving
from llama_assay.analysis.outputs import UNCHECKED, WRONG, Outputs
from llama_assay.analysis.proofs import add_proofs
from llama_assay.analysis.stock import OK, UNMET, State, Stock
from llama_assay.analysis.sweeps import SweptArm
from llama_assay.analysis.timings import Timings
from llama_assay.errors import BROKEN, PASSED, REJECTED, UNDETERMINED
from llama_assay.measure.samples import SAMPLES, Measurement
from llama_assay.plan.views import ExperimentView, Plan, ProofView
from llama_assay.store.keys import keyed
from llama_assay.store.manifest import content_hash
from llama_assay.store.results import Results
from llama_assay.system.facts import HostRecord
from llama_assay.text import hide_tokens_of


@dataclass
class Findings:
    plan: Plan
    tables: rows.Tables = field(default_factory=rows.Tables)
    hosts: dict[str, HostRecord] = field(default_factory=dict)
    """Where each experiment was measured."""

    def exit_code(self) -> int:
        tables = self.tables
        said = {
            *(row.decision for row in tables.gates),
            *(row.decision for row in tables.decisions),
            *(row.outcome for row in tables.expectations),
            *(row.output for row in tables.outputs),
            *(row.verdict for row in tables.quality),
            *(row.status for row in tables.dispatch),
            *(row.verdict for row in tables.levels),
            *(row.verified for row in tables.models),
        }
        if any(row.status != UNMET for row in tables.failures):
            return BROKEN
        if said & {"ROLLBACK_TO_BASELINE", "fail", WRONG, "contradicted", "broken"}:
            return REJECTED
        doubts = {"UNDETERMINED", "undetermined", UNCHECKED, kernels.UNTRACEABLE}
        return UNDETERMINED if said & doubts else PASSED


def analyse(plan: Plan, results: Results) -> Findings:
    hide_tokens_of([keyed(job.recipe) for job in plan.jobs])
    stock, findings = Stock(plan, results), Findings(plan)
    for view in plan.experiments:
        _add_experiment(view, stock, findings)
    for name in dict.fromkeys(view.name for view in plan.untimed):
        _add_untimed([view for view in plan.untimed if view.name == name], stock, findings.tables)
    findings.tables.decisions += promotion.decisions(stock, findings.tables)
    _add_models(stock, findings.tables)
    _add_artifacts(stock, findings.tables)
    findings.tables.superseded += history.superseded(plan, results)
    return findings


def _add_experiment(view: ExperimentView, stock: Stock, findings: Findings) -> None:
    tables, state, outputs = findings.tables, stock[view.measurement], Outputs(view, stock)
    expectations = list(gates.log_expectations(view, stock))
    # An expectation that was added after the measurement withholds it all the same.
    if unmet := next((row for row in expectations if row.outcome == "fail"), None):
        reason = f"arm {unmet.arm}: expected {unmet.expected}, found {unmet.found}"
        state = State(UNMET, reason, state.log)
    row = rows.Experiment(
        experiment=view.name,
        set=view.measurement.key,
        status=state.status,
        reason=state.reason,
        log=str(state.log),
        label=view.label,
    )
    warnings = [*view.warnings, *stock.warnings(view.measurement), *cautions.of_builds(view, stock)]
    timings, comparisons = None, []
    if state.ok:
        measurement = Measurement.read(stock.file(view.measurement, SAMPLES))
        timings = Timings(view, measurement, outputs)
        comparisons = list(timings.comparisons())
        tables.samples += timings.samples()
        tables.cells += timings.cells()
        warnings += cautions.of_measurement(view, measurement)
        for family in dict.fromkeys(arm.family for arm in view.arms if arm.settings):
            swept = SweptArm(timings, family)
            tables.sweeps += swept.rows()
            warnings += swept.cautions()
        tables.requests += serving.requests(timings)
        expectations += serving.expectations(timings)
        warnings += serving.cautions(timings)
        findings.hosts[view.name] = measurement.holds[0].host
        row = _measured(row, measurement)
    tables.experiments.append(row)
    tables.comparisons += comparisons
    tables.gates += gates.gates(view, timings, outputs, state.reason)
    tables.expectations += [*expectations, *gates.tie_expectations(view, comparisons, state.reason)]
    _warn(view.name, [*warnings, *add_proofs(view, stock, outputs, tables)], tables)


def _add_untimed(views: list[ProofView], stock: Stock, tables: rows.Tables) -> None:
    """One experiment, on each of its CPUs."""
    first, warnings = views[0], list(views[0].warnings)
    for view in views:
        tables.expectations += gates.log_expectations(view, stock)
        warnings += add_proofs(view, stock, Outputs(view, stock), tables)
    refs = [r for v in views for a in v.arms for r in (a.trace, a.probe, a.output) if r]
    warnings += [text for ref in refs for text in stock.warnings(ref)]
    states = sorted((stock[ref] for ref in refs), key=lambda state: state.ok)
    tables.experiments.append(
        rows.Experiment(
            experiment=first.name,
            set="",
            mode="emulated" if first.emulated else "untimed",
            status=states[0].status if states else OK,
            reason=states[0].reason if states else "",
            log=str(states[0].log) if states else "",
            label=first.label,
        )
    )
    _warn(first.name, warnings, tables)


def _warn(experiment: str, warnings: list[str], tables: rows.Tables) -> None:
    tables.warnings += [
        rows.Caution(experiment=experiment, warning=w) for w in dict.fromkeys(warnings)
    ]


def _measured(row: rows.Experiment, measurement: Measurement) -> rows.Experiment:
    rounds, holds = len(measurement.rounds), len({each.hold for each in measurement.rounds})
    resumed = f"; resumed, over {holds} holds" if holds > 1 else ""
    return replace(
        row,
        mode=measurement.mode,
        mode_reason=measurement.mode_reason,
        reason=f"{rounds} round{'s' * (rounds > 1)}: {measurement.ending}{resumed}",
        rounds=rounds,
        holds=holds,
        seed=measurement.seed,
    )


def _add_models(stock: Stock, tables: rows.Tables) -> None:
    plan = stock.plan
    if not (plan.scans or plan.audit or plan.qualities):
        return
    from llama_assay.analysis import models

    for scan in plan.scans:
        tables.models += models.scanned_paths(scan, stock)
    if plan.audit:
        tables.audit += models.audited_paths(plan.audit, stock)
    for quality in plan.qualities:
        tables.quality += models.quality(quality, stock)


def _add_artifacts(stock: Stock, tables: rows.Tables) -> None:
    for job in stock.plan.jobs:
        ref, state = job.ref, stock[job.ref]
        if state.status == OK:
            manifest = stock.results.manifest(ref)
            local = job.recipe.files[0] if job.recipe.stage == "local" else None
            sha256 = local.sha256 if local else content_hash(manifest)
            path, log = str(stock.results.artifact(ref)), str(state.log)
            tables.artifacts += [
                rows.Artifact(
                    stage=ref.stage, name=name, key=ref.key, sha256=sha256, path=path, log=log
                )
                for name in job.names
            ]
            for text in (f"{job.title}: {text}" for text in manifest.warnings):
                if all(row.warning != text for row in tables.warnings):
                    tables.warnings.append(rows.Caution(experiment="", warning=text))
        elif state.culprit in (ref, None):
            reason = state.reason.removeprefix(f"{job.title}: ")
            tables.failures.append(
                rows.Failure(
                    stage=ref.stage,
                    name=job.names[0],
                    status=state.status,
                    reason=reason,
                    log=str(state.log),
                )
            )
