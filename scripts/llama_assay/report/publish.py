"""Writing the tables and the report, from whichever artifacts exist."""

import dataclasses
import typing

import pandas as pd

from llama_assay.analysis.findings import analyse
from llama_assay.analysis.rows import Tables
from llama_assay.plan.views import Plan
from llama_assay.records import write_whole
from llama_assay.report import details, dispatch, models, published, verdicts
from llama_assay.report.markup import Page
from llama_assay.store.results import Results
from llama_assay.text import one_line


def publish(plan: Plan, results: Results) -> published.Summary:
    findings = analyse(plan, results)
    report, terminal = Page(markdown=True), Page(markdown=False)
    report.heading(1, "llama-assay report")
    for section in (
        verdicts.write,
        dispatch.write_levels,
        details.write_cells,
        dispatch.write_counts,
        models.write,
        details.write_pins,
    ):
        section(report, findings)
    for section in (verdicts.write, dispatch.write_levels, models.write):
        section(terminal, findings)
    terminal.line(f"The report is {results.report}, and the tables are in {results.tables}.")

    published.withdraw(results)
    for name, hint in typing.get_type_hints(Tables).items():
        columns = [field.name for field in dataclasses.fields(typing.get_args(hint)[0])]
        body = [
            [_text(getattr(row, column)) for column in columns]
            for row in getattr(findings.tables, name)
        ]
        text = pd.DataFrame(body, columns=columns).to_csv(
            sep="\t", index=False, lineterminator="\n"
        )
        write_whole(published.table(results, name), text)
    write_whole(results.report, str(report))
    summary = published.Summary(exit_code=findings.exit_code(), text=str(terminal))
    summary.write(published.stamp(results, plan))
    return summary


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    text = "" if value is None else str(value)
    return text if text.isprintable() else one_line(text)
