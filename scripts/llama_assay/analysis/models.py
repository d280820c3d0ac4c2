"""Fast paths and quality of models."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from llama_assay.analysis import rows
from llama_assay.analysis.stock import Stock
from llama_assay.dispatch.counts import log_name
from llama_assay.llamacpp.building import fastest_options
from llama_assay.llamacpp.fastpaths import NEWEST
from llama_assay.llamacpp.fastpaths_cpu import TargetCpu
from llama_assay.llamacpp.perplexity import Score
from llama_assay.plan.views import AuditView, QualityView, ScanView
from llama_assay.quality.paths import AUDIT, HEADER, LOAD_LOG, Audit
from llama_assay.quality.scores import SCORE
from llama_assay.scan.model import ScannedModel
from llama_assay.scan.prediction import Prediction, predict
from llama_assay.scan.verification import verify
from llama_assay.stats.paired import mean_difference

NOT_RESOLVED = "not resolved"


def _host(stock: Stock) -> TargetCpu:
    cpu = stock.plan.host.cpu
    return TargetCpu.from_features(cpu.machine, cpu.features, cpu.model)


def _as_users_build(cpu: TargetCpu, options: Mapping[str, str]) -> dict[str, str]:
    """For an Arm CPU that is only named, the question is what KleidiAI would take."""
    return fastest_options(cpu.machine) | dict(options)


def _paths(name: str, scanned: ScannedModel, prediction: Prediction) -> rows.FastPaths:
    total = max(scanned.tensor_bytes, 1)
    return rows.FastPaths(
        model=name,
        cpu=prediction.cpu.name,
        commit=prediction.commit,
        bytes=scanned.tensor_bytes,
        types=", ".join(
            f"{kind} {size / total:.1%}" for kind, size in scanned.bytes_by_type.items()
        ),
        kleidiai=prediction.share("kleidiai"),
        amx=prediction.share("amx"),
        repack=prediction.share("repack"),
        neither=prediction.share("neither"),
        evidence=prediction.evidence,
        advice=" ".join((*prediction.advice, *prediction.notes)),
        transferred=scanned.transferred,
    )


def scanned_paths(view: ScanView, stock: Stock) -> Iterator[rows.FastPaths]:
    host, build = view.emulated or _host(stock), view.build
    if not stock[view.scan].ok:
        yield rows.FastPaths(model=view.model, cpu=host.name, reason=stock[view.scan].reason)
        return
    scanned = ScannedModel.read(stock.file(view.scan, HEADER))
    commit, options = (build.commit, build.options) if build else (NEWEST.commit, {})
    patched = bool(build and build.patches)
    prediction = predict(scanned, host, commit, options, patched=patched)
    row = _paths(view.model, scanned, prediction)
    if view.load and stock[view.load].ok:
        log = stock.file(view.load, log_name(0) if view.emulated else LOAD_LOG)
        found = verify(prediction, log.read_text(encoding="utf-8"))
        evidence = "observed" if found.status == "confirmed" else "inferred"
        row = replace(row, verified=found.status, reason=found.reason, evidence=evidence)
    elif view.load:
        row = replace(row, verified="undetermined", reason=stock[view.load].reason)
    yield row
    for cpu in map(TargetCpu.named, view.cpus):
        elsewhere = predict(scanned, cpu, commit, _as_users_build(cpu, options), patched=patched)
        yield _paths(view.model, scanned, elsewhere)


def audited_paths(view: AuditView, stock: Stock) -> Iterator[rows.FastPaths]:
    if not stock[view.audit].ok:
        return
    for found in Audit.read(stock.file(view.audit, AUDIT)).rows:
        if found.scanned is None:
            yield rows.FastPaths(
                model=found.model, cpu="", reason=str(found.error), transferred=found.transferred
            )
            continue
        for cpu in [TargetCpu.named(name) for name in view.cpus] or [_host(stock)]:
            prediction = predict(
                found.scanned, cpu, view.commit or NEWEST.commit, _as_users_build(cpu, {})
            )
            yield _paths(found.model, found.scanned, prediction)


def quality(view: QualityView, stock: Stock) -> Iterator[rows.Quality]:
    """Each model against the reference, and then the later models against the first."""
    refs = {view.reference_name: view.reference, **dict(view.models)}
    scores = {
        name: Score.read(stock.file(ref, SCORE)) for name, ref in refs.items() if stock[ref].ok
    }
    names = list(refs)
    pairs = [(name, names[0]) for name in names] + [(name, names[1]) for name in names[2:]]
    for name, against in pairs:
        row = rows.Quality(
            quality=view.name,
            model=name,
            against=against,
            context=view.context,
            verdict="reference",
        )
        if not {name, against} <= scores.keys():
            yield replace(row, verdict="not measured")
            continue
        score = scores[name]
        row = replace(
            row,
            chunks=len(score.chunk_losses),
            perplexity=score.perplexity,
            perplexity_error=score.perplexity_error,
        )
        if against == view.reference_name:
            divergence = score.model_dump(
                include={"kl_divergence", "kl_divergence_error", "top_token_agreement"}
            )
            row = replace(row, **divergence)
        yield row if name == against else _with_difference(row, score, scores[against])


def _with_difference(row: rows.Quality, ours: Score, theirs: Score) -> rows.Quality:
    mean, reach = mean_difference(ours.chunk_losses, theirs.chunk_losses)
    if not math.isfinite(mean):
        return replace(
            row, verdict="broken" if not math.isfinite(ours.perplexity) else NOT_RESOLVED
        )

    def in_perplexity(loss: float) -> float:
        return theirs.perplexity * math.expm1(min(loss, 700))

    if reach is None:
        return replace(row, difference=in_perplexity(mean), verdict=NOT_RESOLVED)
    low, high = in_perplexity(mean - reach), in_perplexity(mean + reach)
    verdict = "worse" if low > 0 else "better" if high < 0 else NOT_RESOLVED
    return replace(row, difference=in_perplexity(mean), low=low, high=high, verdict=verdict)
