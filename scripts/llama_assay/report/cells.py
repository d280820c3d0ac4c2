"""Each arm's own numbers."""

from llama_assay.analysis import rows
from llama_assay.analysis.findings import Findings
from llama_assay.analysis.rows import of
from llama_assay.report.markup import Page, interval, number


def write(page: Page, findings: Findings) -> None:
    for view in findings.plan.experiments:
        cells = of(view.name, findings.tables.cells)
        if not cells:
            continue
        page.heading(3, view.name)
        by_place = {(cell.workload, cell.arm, cell.metric): cell for cell in cells}
        titles = {
            cell.metric: f"{cell.metric} ({cell.unit})" if cell.unit else cell.metric
            for cell in cells
        }
        body: list[tuple[str, ...]] = []
        for (workload, arm), cell in {(cell.workload, cell.arm): cell for cell in cells}.items():
            values = [_cell(by_place.get((workload, arm, metric))) for metric in titles]
            body.append((workload, arm, *values, "wrong" if cell.output == "wrong" else ""))
        header = ("workload", "arm", *titles.values(), "output")
        if view.driver == "server":
            # It has more metrics than fit side by side.
            header, *body = zip(header, *body, strict=True)
            body = [line for line in body if any(line[1:])]
        page.table(header, body)
    if findings.tables.cells:
        page.line("Each is a median, with its 95% interval.")


def _cell(cell: rows.Cell | None) -> str:
    if cell is None:
        return ""
    bounds = interval(cell.low, cell.high) if cell.min != cell.max else ""
    return f"{number(cell.median)} ({bounds})" if bounds else number(cell.median)
