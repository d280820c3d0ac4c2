"""Each arm's own numbers."""

import pandas as pd

from llama_assay.report.markup import Page, interval, number
from llama_assay.stages.findings import Findings
from llama_assay.stages.output import WRONG
from llama_assay.stages.speed import CellRow

_MOST_SIDE_BY_SIDE = 8


def write(page: Page, findings: Findings) -> None:
    for planned in findings.plan.timed:
        if not (cells := findings.tables.of(CellRow, planned.name)):
            continue
        page.heading(3, planned.name)
        wide = pd.DataFrame(
            {
                "workload": cell.workload,
                "arm": cell.arm + (" (wrong output)" if cell.output == WRONG else ""),
                "metric": f"{cell.metric} ({cell.unit})" if cell.unit else cell.metric,
                "text": _text(cell),
            }
            for cell in cells
        ).pivot_table("text", ["workload", "arm"], "metric", "first", fill_value="", sort=False)
        header = ["workload", "arm", *wide.columns]
        body = [[*place, *texts] for place, *texts in wide.itertuples()]
        if len(wide.columns) > _MOST_SIDE_BY_SIDE:
            header, *body = map(list, zip(header, *body, strict=True))
        page.table(header, body)
    if findings.tables[CellRow]:
        page.line(
            "Each is a median, with its 95% interval. Ratios come from pairs, not from these."
        )


def _text(cell: CellRow) -> str:
    bounds = interval(cell.low, cell.high) if cell.min != cell.max else ""
    return f"{number(cell.median)} ({bounds})" if bounds else number(cell.median)
