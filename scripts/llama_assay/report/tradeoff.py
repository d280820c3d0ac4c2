"""Speed against quality, where an experiment's arms run models that were scored."""

import math
from dataclasses import replace

from llama_assay.plan.metrics import MetricView
from llama_assay.plan.views import ArmView, TimedView
from llama_assay.report.arms import Arms, metric_title
from llama_assay.report.charts import MOST_SERIES, Scatter, Series
from llama_assay.report.markup import Page
from llama_assay.stages.findings import Findings
from llama_assay.stages.quality import QualityPart, QualityRow

_Losses = dict[str | None, tuple[float, float]]


def write(page: Page, view: TimedView, findings: Findings) -> None:
    """A plot for each quality run, as scores from two corpora share no scale."""
    arms = Arms(view, findings.tables)
    for quality in findings.plan.parts_of(QualityPart):
        losses = _losses(quality, findings.tables[QualityRow])
        scored = [arm for arm in view.arms if arm.model in losses]
        if len({arm.model for arm in scored}) < 2:
            continue
        drawn = scored[:MOST_SERIES]
        missing = ", ".join(arm.name for arm in view.arms if arm.model not in losses)
        page.figure(
            filter(None, (_chart(metric, drawn, losses, arms) for metric in arms.metrics)),
            "Speed against quality. Upright bars are 95% intervals of the median; level bars are "
            f"one standard error of the divergence from {quality.reference_name}, which was "
            f"measured for the model ({quality.name}), not with each arm's build and flags."
            + f" Without a score, and not drawn: {missing}." * bool(missing)
            + arms.remarks(scored),
            (arms.title(arm.name) for arm in drawn),
        )


def _losses(quality: QualityPart, scores: list[QualityRow]) -> _Losses:
    losses: _Losses = {}
    for row in scores:
        if (row.quality, row.against) != (quality.name, quality.reference_name):
            continue
        if row.verdict == "reference":
            losses[row.model] = (0, 0)
        elif row.kl_divergence is not None and math.isfinite(row.kl_divergence):
            losses[row.model] = (row.kl_divergence, row.kl_divergence_error or 0)
    return losses


def _chart(metric: MetricView, drawn: list[ArmView], losses: _Losses, arms: Arms) -> Scatter | None:
    series = []
    for style, arm in enumerate(drawn):
        loss, error = losses[arm.model]
        if point := arms.median(arm.name, metric, loss):
            series.append(Series(style, (replace(point, x_range=(loss - error, loss + error)),)))
    label = "KL divergence (lower is better)"
    return Scatter(metric_title(metric), label, tuple(series)) if series else None
