"""The report's sections on models: fast paths, quality, and both beside speed."""

from collections.abc import Sequence

from llama_assay.plan.planned import TimedExperiment
from llama_assay.report import figures
from llama_assay.report.markup import Page, interval, judged, number
from llama_assay.stages.findings import Findings
from llama_assay.stages.output import WRONG
from llama_assay.stages.quality import QualityPlan, QualityRow
from llama_assay.stages.scan import AuditedRow, FastPathsRow, ScanPlan
from llama_assay.stages.speed import CellRow, ComparisonRow

_PATHS = {"kleidiai": "KleidiAI", "amx": "AMX", "repack": "repack", "neither": "neither"}


def write_paths(page: Page, findings: Findings) -> None:
    tables = findings.tables
    for title, table in (("Fast paths", tables[FastPathsRow]), ("Audit", tables[AuditedRow])):
        if table:
            page.heading(2, title)
            _fast_paths(page, table)


def write_quality(page: Page, findings: Findings) -> None:
    for planned in findings.plan.plans_of(QualityPlan):
        page.heading(3, f"Quality: {planned.name}")
        scores = [row for row in findings.tables[QualityRow] if row.quality == planned.name]
        _quality(page, scores, "build" if planned.of_builds else "model")
        page.line(
            f"On {scores[0].chunks or 'no'} chunks of {planned.context} tokens of "
            f"{planned.corpus}. A perplexity on few chunks, or on this corpus, does not compare "
            "with published ones."
            + (
                " It says nothing of code that this model does not run with the default flags."
                if planned.of_builds
                else ""
            )
        )


def write_tradeoff(page: Page, planned: TimedExperiment, findings: Findings) -> None:
    if has_several(planned, findings):
        figures.write_tradeoff(page, planned, findings)


def has_several(planned: TimedExperiment, findings: Findings) -> bool:
    """Of the models that were scanned or scored."""
    known = {row.model for row in findings.tables[FastPathsRow]}
    known |= {row.model for row in findings.tables[QualityRow]}
    return len({arm.model for arm in planned.arms} & known) > 1


def _share(row: FastPathsRow) -> str:
    shares = ((title, getattr(row, path)) for path, title in _PATHS.items())
    return ", ".join(f"{title} {share:.1%}" for title, share in shares if share)


def _size(row: FastPathsRow) -> str:
    return (
        "" if row.bytes is None else f"{row.bytes / 2**20:,.1f} MiB, {row.bits_per_weight:.2f} bpw"
    )


def _with_error(value: float | None, error: float | None) -> str:
    return "" if value is None else number(value) + ("" if error is None else f" ± {error:.2g}")


def _fast_paths(page: Page, table: Sequence[FastPathsRow]) -> None:
    page.records(
        {
            "model": row.model,
            "CPU": row.cpu,
            "commit": row.commit[:8] if len({each.commit for each in table}) > 1 else "",
            "size": _size(row),
            "matmul weights": _share(row),
            "evidence": row.evidence,
            "real load": row.verified,
            "transferred": f"{row.transferred / 2**20:.1f} MiB" if row.transferred else "",
            "types": row.types,
        }
        for row in table
    )
    remarks = (
        (row, row.advice, "" if row.verified == "confirmed" else row.reason) for row in table
    )
    page.bullets(
        f"{row.model}{f' on {row.cpu}' if row.cpu else ''}: {' '.join(texts)}"
        for row, *texts in remarks
        if any(texts)
    )


def _quality(page: Page, scores: list[QualityRow], title: str) -> None:
    page.records(
        {
            title: row.model,
            "perplexity": _with_error(row.perplexity, row.perplexity_error),
            "against": "" if row.against == row.model else row.against,
            "difference": number(row.difference, "+.3g"),
            "95% interval": interval(row.low, row.high, "+.3g"),
            "verdict": judged(row.verdict),
            "KL divergence": _with_error(row.kl_divergence, row.kl_divergence_error),
            "same top token": number(row.top_token_agreement, ".1%"),
        }
        for row in scores
    )


def write_side_by_side(page: Page, planned: TimedExperiment, findings: Findings) -> None:
    """Before and after in one table, where an experiment's arms run different models."""
    tables = findings.tables
    loaders = {
        scan.model: scan.build.identity
        for scan in findings.plan.plans_of(ScanPlan)
        if scan.build and not scan.emulated
    }
    paths = {row.model: row for row in reversed(tables[FastPathsRow])}
    scores = {row.model: row for row in reversed(tables[QualityRow])}
    metrics = [metric for metric in planned.metrics if metric.primary]
    cells = {(c.arm, c.workload, c.metric): c for c in tables.of(CellRow, planned.name)}
    ratios = {
        (c.arm, c.workload, c.metric): c for c in reversed(tables.of(ComparisonRow, planned.name))
    }
    of_baselines = {(c.baseline, c.workload, c.metric): c.baseline_value for c in ratios.values()}
    body = []
    for arm in planned.arms:
        path, score = paths.get(str(arm.model)), scores.get(str(arm.model))
        # The scan describes a plain load by one build; other flags or builds may take another path.
        same_build = arm.launch.build and arm.launch.build.identity == loaders.get(str(arm.model))
        plain = same_build and not (arm.launch.args or arm.launch.env)
        line = [arm.name, _share(path) if path and plain else "", _size(path) if path else ""]
        for metric in metrics:
            place = (arm.name, metric.workload, metric.name)
            cell, ratio = cells.get(place), ratios.get(place)
            against = f" ({number(ratio.ratio, '.2f')}x, {ratio.verdict})" if ratio else ""
            value = ratio.value if ratio else of_baselines.get(place, cell.median if cell else None)
            line.append(f"{number(value)}{against}" if cell else "")
        line.append(_with_error(score.perplexity, score.perplexity_error) if score else "")
        line.append(number(score.kl_divergence) if score else "")
        line.append(number(score.top_token_agreement, ".1%") if score else "")
        wrong = any(cell.arm == arm.name and cell.output == WRONG for cell in cells.values())
        body.append([*line, WRONG * wrong])
    speeds = [f"{metric.workload} {metric.unit or metric.name}" for metric in metrics]
    quality = ("perplexity", "KL divergence", "same top token")
    page.table(("arm", "path", "size", *speeds, *quality, "output"), body)
