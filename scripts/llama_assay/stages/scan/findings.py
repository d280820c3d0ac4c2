"""The fast paths of the study's models and of audited ones."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from llama_assay.llamacpp.building import fastest_options
from llama_assay.llamacpp.fastpaths import NEWEST
from llama_assay.llamacpp.fastpaths_cpu import TargetCpu
from llama_assay.llamacpp.quantizations import bits_per_weight
from llama_assay.llamacpp.scan.model import ScannedModel
from llama_assay.llamacpp.scan.prediction import Prediction, predict
from llama_assay.llamacpp.scan.verification import verify
from llama_assay.stages.dispatch.counts import log_name
from llama_assay.stages.findings import Findings
from llama_assay.stages.scan import AuditedRow, AuditPlan, FastPathsRow, ScanPlan
from llama_assay.stages.scan.run import AUDIT, HEADER, LOAD_LOG, Audit
from llama_assay.stages.stored import Stored
from llama_assay.verdicts.evidence import NOTE, Check, Flaw


def add_study(findings: Findings) -> None:
    flaws: dict[str, Flaw] = {"contradicted": "wrong_prediction", "undetermined": "open_prediction"}
    for scan in findings.plan.plans_of(ScanPlan):
        for row in _scanned(scan, findings.stored):
            findings.tables.add(row)
            if flaw := flaws.get(row.verified):
                text = f"the scan of {row.model} is {row.verified}: {row.reason}"
                findings.checks.append(("", Check(NOTE, flaw, text, row.model)))
    for audit in findings.plan.plans_of(AuditPlan):
        findings.tables.add(*(AuditedRow(**vars(row)) for row in _audited(audit, findings.stored)))


def _host(stored: Stored) -> TargetCpu:
    cpu = stored.plan.host.cpu
    return TargetCpu.from_features(cpu.machine, cpu.features, cpu.model)


def _as_users_build(cpu: TargetCpu, options: Mapping[str, str]) -> dict[str, str]:
    """For an Arm CPU that is only named, the question is what KleidiAI would take."""
    return fastest_options(cpu.machine) | dict(options)


def _paths(name: str, scanned: ScannedModel, prediction: Prediction) -> FastPathsRow:
    total = max(scanned.tensor_bytes, 1)
    shares = (f"{kind} {size / total:.1%}" for kind, size in scanned.bytes_by_type.items())
    return FastPathsRow(
        model=name,
        cpu=prediction.cpu.name,
        commit=prediction.commit,
        bytes=scanned.tensor_bytes,
        types=", ".join(shares),
        kleidiai=prediction.share("kleidiai"),
        amx=prediction.share("amx"),
        repack=prediction.share("repack"),
        neither=prediction.share("neither"),
        evidence=prediction.evidence,
        advice=" ".join((*prediction.advice, *prediction.notes)),
        transferred=scanned.transferred,
        bits_per_weight=bits_per_weight(scanned.tensors),
    )


def _scanned(planned: ScanPlan, stored: Stored) -> Iterator[FastPathsRow]:
    host, build = planned.emulated or _host(stored), planned.build
    if not stored[planned.scan].ok:
        yield FastPathsRow(model=planned.model, cpu=host.name, reason=stored[planned.scan].reason)
        return
    scanned = ScannedModel.read(stored.file(planned.scan, HEADER))
    commit, options = (build.commit, build.options) if build else (NEWEST.commit, {})
    patched = bool(build and build.patches)
    prediction = predict(scanned, host, commit, options, patched=patched)
    row = _paths(planned.model, scanned, prediction)
    if planned.load and stored[planned.load].ok:
        log = stored.file(planned.load, log_name(0) if planned.emulated else LOAD_LOG)
        found = verify(prediction, log.read_text(encoding="utf-8"))
        evidence = "observed" if found.status == "confirmed" else "inferred"
        row = replace(row, verified=found.status, reason=found.reason, evidence=evidence)
    elif planned.load:
        row = replace(row, verified="undetermined", reason=stored[planned.load].reason)
    yield row
    for cpu in map(TargetCpu.named, planned.cpus):
        elsewhere = predict(scanned, cpu, commit, _as_users_build(cpu, options), patched=patched)
        yield _paths(planned.model, scanned, elsewhere)


def _audited(planned: AuditPlan, stored: Stored) -> Iterator[FastPathsRow]:
    if not stored[planned.audit].ok:
        return
    commit = planned.commit or NEWEST.commit
    for found in Audit.read(stored.file(planned.audit, AUDIT)).rows:
        if found.scanned is None:
            yield FastPathsRow(
                model=found.model, cpu="", reason=str(found.error), transferred=found.transferred
            )
            continue
        for cpu in [TargetCpu.named(name) for name in planned.cpus] or [_host(stored)]:
            prediction = predict(found.scanned, cpu, commit, _as_users_build(cpu, {}))
            yield _paths(found.model, found.scanned, prediction)
