"""Writing the tables and the report."""

import html
import re

import pandas as pd

from llama_assay.records import write_whole
from llama_assay.report import exports, for_scripts, layout, markdown, published, terminal
from llama_assay.report.markup import Page, plain
from llama_assay.stages.findings import Findings, Summary
from llama_assay.stages.tables import kinds
from llama_assay.text import one_line, redact

# These quote programs and users' settings. Names are left as they are, so that tables join.
_FREE_TEXT = frozenset(("reason", "warning", "found", "expected", "fault", "flags"))
# A spreadsheet would take such a cell for a formula. Our own mark is escaped too, to tell it apart.
_FORMULA = re.compile(r"['\s]*[-+=@]")


def publish(findings: Findings, of_a_search: tuple[Page, int] | None = None) -> Summary:
    """A search's answer and exit code stand in for those of its last study."""
    plan, results = findings.plan, findings.stored.results
    shows = published.state(results, plan)
    published.withdraw(results)
    try:
        for name, kind in kinds().items():
            write_whole(published.table(results, name), _tsv(findings.tables.frame(kind)))
        writers = (exports.llama_bench, exports.bencher, exports.github_action_benchmark)
        for name, export in zip(published.EXPORTS, writers, strict=True):
            write_whole(results.exports / name, export(findings))
        answer, code = of_a_search or (layout.for_summary(findings), findings.answer.exit_code)
        write_whole(results.summary, to_paste := markdown.render(answer))
        in_reports = layout.with_quality(findings, answer) if of_a_search else answer
        data = for_scripts.render(findings, answer.first_line, code)
        write_whole(results.for_scripts, data)
        write_whole(results.report, markdown.render(*layout.for_pull_request(findings, in_reports)))
        said = Page() if of_a_search else layout.for_terminal(findings)
        _write_page(findings, in_reports, said)
        said.line(
            f"The report is {results.page}, and the tables are in {results.tables}. "
            f"What follows is in {results.summary}, ready to paste."
        )
        text = f"{terminal.render(said)}\n{terminal.render(answer)}"
        summary = Summary(
            text=text, markdown=to_paste, for_scripts=data, shows=shows, exit_code=code
        )
        if not of_a_search:
            summary.write(published.stamp(results, plan))
    except OSError:
        published.withdraw(results)
        raise
    return summary


def _write_page(findings: Findings, answer: Page, said: Page) -> None:
    results, title = findings.stored.results, layout.title(findings)
    try:
        from llama_assay.report import webpage

        page = webpage.render(layout.for_browser(findings, answer), title, results.page.parent)
    # Hours of measuring must not end without a verdict because a page could not be made.
    except Exception as error:
        problem = plain(f"The page could not be made ({type(error).__name__}: {error}).")
        page = f'<!doctype html><meta charset="utf-8"><p>{html.escape(problem)} See report.md.\n'
        said.line(problem)
    write_whole(results.page, page)


def _tsv(frame: pd.DataFrame) -> str:
    texts = pd.DataFrame(
        {name: [_text(value, name) for value in frame[name]] for name in frame.columns}
    )
    return texts.to_csv(sep="\t", index=False, lineterminator="\n")


def _text(value: object, column: str) -> str:
    if not isinstance(value, str):
        return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
    text = value if value.isprintable() else one_line(value)
    text = redact(text) if column in _FREE_TEXT else text
    # A shell does not mind a space, so the flags can still be pasted.
    return (" " if column == "flags" else "'") + text if _FORMULA.match(text) else text
