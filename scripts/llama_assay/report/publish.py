"""Writing the tables and the report, from whichever artifacts exist."""

import csv
import dataclasses
import html
import io
import typing
from pathlib import Path

from llama_assay.analysis.findings import Findings, analyse
from llama_assay.analysis.rows import Tables
from llama_assay.plan.views import Plan
from llama_assay.records import write_whole
from llama_assay.report import layout, markdown, published, terminal
from llama_assay.report.markup import plain
from llama_assay.store.results import Results
from llama_assay.text import one_line, redact

# These quote programs and users' settings. Names are left as they are, so that tables join.
_FREE_TEXT = frozenset(("reason", "warning", "found", "expected", "fault", "flags"))


def publish(plan: Plan, results: Results) -> published.Summary:
    shows, findings = published.state(results, plan), analyse(plan, results)
    published.withdraw(results)
    for name, hint in typing.get_type_hints(Tables).items():
        columns = [field.name for field in dataclasses.fields(typing.get_args(hint)[0])]
        write_whole(published.table(results, name), _tsv(columns, getattr(findings.tables, name)))
    write_whole(results.report, markdown.render(*layout.for_pull_request(findings)))
    said = layout.for_terminal(findings)
    try:
        page = _page(findings, results)
    # Hours of measuring must not end without a verdict because a page could not be made.
    except Exception as error:
        problem = plain(f"The page could not be made ({type(error).__name__}: {error}).")
        page = f'<!doctype html><meta charset="utf-8"><p>{html.escape(problem)} See report.md.\n'
        said.line(problem)
    write_whole(results.page, page)
    said.line(
        f"The report is {results.page}, and {results.report} for a pull request. "
        f"The tables are in {results.tables}."
    )
    summary = published.Summary(
        exit_code=findings.exit_code(), text=terminal.render(said), shows=shows
    )
    summary.write(published.stamp(results, plan))
    return summary


def _page(findings: Findings, results: Results) -> str:
    from llama_assay.report import webpage

    study = findings.plan.study
    title = Path(study.path).name or "The default study"
    title += f" ({study.label})" if study.label else ""
    return webpage.render(layout.for_browser(findings), title, results.page.parent)


def _tsv(columns: list[str], rows: list[object]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_text(getattr(row, column), column) for column in columns] for row in rows)
    return text.getvalue()


def _text(value: object, column: str) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    text = "" if value is None else str(value)
    text = text if text.isprintable() else one_line(text)
    return redact(text) if column in _FREE_TEXT else text
