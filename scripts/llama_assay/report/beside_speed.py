"""The summary's tables after that of speed: the ranking, the operations and correctness."""

from llama_assay.plan.planned import TimedExperiment
from llama_assay.report import shapes
from llama_assay.report.markup import Page, judged, number
from llama_assay.stages.backend_ops.findings import COLUMN
from llama_assay.stages.findings import Findings, Topic
from llama_assay.stages.speed import OperationRow, RankRow
from llama_assay.stages.speed.operations import clearly_moved
from llama_assay.text import cell_name

_MOST_ROWS, _MOST_OPERATIONS = 64, 6
_COLUMNS = ("Cases", COLUMN, "KL divergence", "Same top token", "Hunks that ran")
# A table says the gist of these.
_FOLDED: tuple[Topic, ...] = ("output", "cases", "reach", "time")


def write_ranking(page: Page, experiment: str, findings: Findings) -> None:
    rows = findings.tables.of(RankRow, experiment)
    several = len({row.metric for row in rows}) > 1
    page.records(
        {
            "Test": cell_name(row.workload, row.metric) if several else row.workload,
            "Rank": number(row.rank, "d") or "none",
            "Arm": row.arm,
            "Ratio": number(row.ratio, ".3f"),
            "Cannot be told from": row.level_with,
            "Why no rank": row.reason,
        }
        for row in rows[:_MOST_ROWS]
    )
    page.bullets(
        [f"The ranking's other {len(more)} rows are in the tables."]
        if (more := rows[_MOST_ROWS:])
        else []
    )


def write_operations(page: Page, planned: TimedExperiment, findings: Findings) -> None:
    """Those that have moved most within the model."""
    rows = findings.tables.of(OperationRow, planned.name)
    apart = set(shapes.by_themselves(planned, findings))
    moved = clearly_moved(row for row in rows if row not in apart)
    # A table that is cut short must not hide a loss.
    worst = [row for row in moved if row.verdict == "worse"][:1]
    moved = list(dict.fromkeys([*moved[: _MOST_OPERATIONS - 1], *worst, *moved]))
    page.records(
        {
            "Arm": row.arm if planned.arms[2:] else "",
            "Operation": " ".join(filter(None, (row.op, row.type, row.shape))),
            "In": row.workload,
            "Share": f"{row.share:.1%}",
            "ms before": number(row.baseline_ms),
            "ms after": number(row.ms),
            **shapes.speedup(row),
        }
        for row in moved[:_MOST_OPERATIONS]
    )


def write_correctness(page: Page, experiment: str, findings: Findings) -> None:
    briefs = [(arm, own) for (name, arm), own in findings.briefs.items() if name == experiment]
    page.records(
        {
            "Arm": arm,
            "Output": judged(output := own.get("Output", "not checked"), output),
            **{column: own.get(column, "") for column in _COLUMNS},
        }
        for arm, own in briefs[:_MOST_ROWS]
    )


def remarks(experiment: str, findings: Findings) -> tuple[list[str], list[str]]:
    """Those to show, and those to fold away."""
    every = sorted(findings.remarks[experiment].items())
    shown = [text for text, topic in every if topic not in _FOLDED]
    return shown[:_MOST_ROWS], [text for text, topic in every if topic in _FOLDED][:_MOST_ROWS]
