"""The opening lines: how the study ended, and how its comparisons came out."""

from collections import Counter
from typing import get_args

from llama_assay.errors import BROKEN, REJECTED, UNDETERMINED
from llama_assay.report.markup import Page, counted, judged
from llama_assay.stages.findings import Findings
from llama_assay.stages.measure import ComparisonRow, GateRow
from llama_assay.stages.output import WRONG
from llama_assay.verdicts.verdict import Verdict

_ENDINGS = {
    BROKEN: "This study is incomplete: a stage or an arm broke.",
    REJECTED: "A gate, an expectation or a check failed.",
    UNDETERMINED: "A gate or a proof is undetermined.",
}


def write(page: Page, findings: Findings) -> None:
    tables = findings.tables
    if ending := _ENDINGS.get(findings.exit_code):
        page.line(ending)
    elif tables[GateRow]:
        page.line("Every gate is met.")
    elif tables[ComparisonRow]:
        page.line("This study sets no gate, so it has verdicts and no decision.")
    primary = {
        (view.name, metric.workload, metric.name)
        for view in findings.plan.timed
        for metric in view.metrics
        if metric.primary
    }
    leading = [r for r in tables[ComparisonRow] if (r.experiment, r.workload, r.metric) in primary]
    if leading:
        tally = Counter[str](row.verdict for row in leading)
        wrong = sum(row.output == WRONG for row in leading)
        parts = [judged(word, f"{tally[word]} {word}") for word in get_args(Verdict) if tally[word]]
        page.line(
            f"{counted(len(leading), 'comparison')} of primary metrics:",
            *[each for part in parts for each in ("·", part)][1:],
            judged(WRONG, f"({wrong} with wrong output)") if wrong else "",
        )
