"""What a bisection found: the tables of culprits and commits, and a summary to file as a bug."""

from collections.abc import Callable, Iterator, Sequence

from llama_assay.report.charts import Commits, Point
from llama_assay.report.markup import Entry, Page, counted, grouped, interval, number
from llama_assay.report.summary import conditions
from llama_assay.search.bisect.history import Content, History
from llama_assay.search.bisect.run import Cell, Searched
from llama_assay.search.bisect.strategy import Finding, Loss
from llama_assay.stages.dispatch import DispatchRow
from llama_assay.stages.findings import Findings
from llama_assay.stages.speed import OperationRow
from llama_assay.stages.tables import CommitRow, CulpritRow
from llama_assay.text import cell_name, some_of

OUTPUT, CRASH = "output", "crash"
_MOST_NAMED, _MOST_LISTED = 3, 12
_NAMED_BY_ONE = ("confirmed", "range")
# Entries count chunks of work, so a small difference in them means little.
_OTHER_COUNT = 1.25

Commands = Callable[[str, str], tuple[str, str]]
"""For two commits, what another machine needs and the command that compares them."""


def gather(searched: Searched) -> Findings:
    """One study of the sets that the answer rests on. All is stored, but for the kernel counts."""
    history, experiments = searched.commits.history, dict[str, Content]()
    own = history.experiment.dispatch
    dispatch = own and own.model_dump(mode="json", exclude_unset=True)
    for cell in searched.cells:
        for each in filter(None, (cell.ends, *cell.findings)):
            if each.trial:
                traced = dispatch if each.trial.fresh and each.status in _NAMED_BY_ONE else False
                name = _set_name(cell, each, history)
                experiments.setdefault(name, cell.trials.content(each.trial, dispatch=traced))
    if searched.output and (found := searched.output.finding) and found.status != "no change":
        experiments[OUTPUT] = searched.commits.output_check(
            found.older, found.newer, searched.output.shown_in or 0
        )
    findings = searched.commits.run(experiments)
    findings.tables.add(*_culprits(searched, findings), *_commits(searched))
    return findings


def _set_name(cell: Cell, found: Finding, history: History) -> str:
    """Metrics of one workload may share a set, and then its name."""
    assert found.trial
    workload = next(iter(cell.trials.experiment["workloads"]))
    which = f"{'confirming' if found.trial.fresh else 'searching'} {found.trial.effort + 1}"
    return f"{workload}, {_span(found, history)}, {which}"


def _span(found: Finding, history: History) -> str:
    return f"{history.short(found.older)}..{history.short(found.newer)}"


def _culprits(searched: Searched, findings: Findings) -> Iterator[CulpritRow]:
    history = searched.commits.history

    def row(
        found: Finding, workload: str, metric: str, reason: str, *ratios: float | None
    ) -> CulpritRow:
        ratio, low, high = ratios or (None, None, None)
        return CulpritRow(
            experiment=history.name,
            workload=workload,
            metric=metric,
            commit=history.commits[found.newer],
            parent=history.commits[found.older],
            ratio=ratio,
            low=low,
            high=high,
            status=found.status,
            subject=history.subjects[history.commits[found.newer]]
            * (found.newer - found.older < 2),
            reason=reason,
        )

    for cell in searched.cells:
        metric = cell.trials.metric
        for found in cell.findings:
            reason = ""
            if found.status in _NAMED_BY_ONE:
                name, arm = _set_name(cell, found, history), history.short(found.newer)
                reason = " ".join(_details(findings, name, metric.workload, arm))
            elif found.undone_by:
                by = found.undone_by
                reason = f"{history.short(by)} ({history.subjects[history.commits[by]]}) undid it."
            yield row(found, metric.workload, metric.name, reason, *cell.trials.ratios(found.loss))
    for name, search in ((OUTPUT, searched.output), (CRASH, searched.crash)):
        if search and search.finding and search.finding.status != "no change":
            yield row(search.finding, "", name, f"{search.reason}.")


def _details(findings: Findings, experiment: str, workload: str, arm: str) -> Iterator[str]:
    operations = findings.tables.of(OperationRow, experiment)
    if slower := [row for row in operations if row.verdict == "worse"][:_MOST_NAMED]:
        texts = (
            " ".join(filter(None, (row.op, row.type, row.shape)))
            + f" ({row.change:+.1%} of the time)"
            for row in slower
        )
        yield f"Slower operations: {', '.join(texts)}."
    elif operations:
        yield "No one operation is shown to be slower."
    traces = [r for r in findings.tables.of(DispatchRow, experiment) if r.workload == workload]
    if not traces or any(row.hits is None for row in traces):
        return
    after, before = (
        {row.symbol: row.hits or 0 for row in traces if (row.arm == arm) == side}
        for side in (True, False)
    )
    changed = [
        f"{symbol} ({old:,} to {new:,} calls)"
        for symbol in sorted({*before, *after} - {""})
        for old, new in [(before.get(symbol, 0), after.get(symbol, 0))]
        if max(old, new) > _OTHER_COUNT * min(old, new)
    ]
    yield f"Kernels that changed: {some_of(changed)}." if changed else "The same kernels ran."


def _commits(searched: Searched) -> Iterator[CommitRow]:
    history = searched.commits.history
    for cell in searched.cells:
        levels, skipped = cell.bisection.levels, cell.bisection.skipped
        for place in sorted({*levels, *skipped}):
            ratio, low, high = cell.trials.ratios(levels.get(place, Loss()))
            yield CommitRow(
                experiment=history.name,
                workload=cell.trials.metric.workload,
                metric=cell.trials.metric.name,
                place=place,
                commit=history.commits[place],
                subject=history.subjects[history.commits[place]],
                ratio=ratio,
                low=low,
                high=high,
                reason=skipped.get(place, ""),
            )


def summary(searched: Searched, findings: Findings, commands: Commands, again: str) -> Page:
    history, page, culprits = searched.commits.history, Page(), findings.tables[CulpritRow]
    last = len(history.commits) - 1
    ends = f"{history.short(0)} and {history.short(last)}"
    for row in sorted(culprits, key=lambda row: row.status == "undone")[:_MOST_LISTED]:
        reason = f"The check found: {row.reason}" if row.metric == OUTPUT else row.reason
        page.line(_sentence(row, history), reason)
    if not culprits:
        found = f"No change for the worse between {ends}."
        if searched.output and searched.output.reason:
            found = f"No loss of speed between {ends}, but the precision has changed."
        page.line(f"No answer for {ends}." if searched.exit_code else found)
    page.records(
        _row(cell, each, findings, history)
        for cell in searched.cells
        for each in dict.fromkeys(filter(None, (*cell.findings, cell.ends)))
        if each.trial and (each is not cell.ends or each.trial not in _trials(cell))
    )
    skipped = {p: why for cell in searched.cells for p, why in cell.bisection.skipped.items()}
    for search in filter(None, (searched.output, searched.crash)):
        skipped |= search.skipped
    crash = searched.crash
    margin = history.experiment.margin
    page.bullets(
        [
            *dict.fromkeys(text for cell in searched.cells for text in _of_the_ends(cell, margin)),
            *_of_the_output(searched),
            *(
                [f"Crashes: not searched, since {crash.reason}"]
                if crash and not crash.finding
                else []
            ),
            *(f"Skipped {history.short(p)}: {skipped[p]}" for p in sorted(skipped)[:_MOST_NAMED]),
            *(
                [f"{len(skipped)} commits were skipped in all."]
                if len(skipped) > _MOST_NAMED
                else []
            ),
            f"Method: a search of {counted(last, 'commit')}, along first parents. Each culprit was "
            "measured again, against its parent. A loss under "
            f"{margin * 100:g}% counts as none.",
            *conditions(findings),
        ]
    )
    if first := next((row for row in culprits if row.status == "confirmed"), None):
        needs, command = commands(first.parent, first.commit)
        page.line(f"To see it with llama-assay{needs}:")
        page.code("sh", command)
    page.line("The search was:")
    page.code("sh", again)
    _plot(page, findings.tables[CommitRow])
    return page


def _trials(cell: Cell) -> list[object]:
    return [found.trial for found in cell.findings]


def _sentence(row: CulpritRow, history: History) -> str:
    commit, span = f"{row.commit[:9]} ({row.subject})", f"{row.parent[:9]}..{row.commit[:9]}"
    what = "it crash" if row.metric == CRASH else "the output wrong"
    if row.metric not in (OUTPUT, CRASH):
        size = f"{abs(row.ratio - 1):.1%} " if row.ratio and row.status != "unconfirmed" else ""
        what = f"{row.workload} {size}slower"
        what = (
            what
            if row.metric == "throughput"
            else f"the {row.metric} of {row.workload} {size}worse"
        )
    count = history.commits.index(row.commit) - history.commits.index(row.parent)
    return {
        "confirmed": f"Commit {commit} made {what}.",
        "undone": f"{commit if count == 1 else span} made {what} for a while, and is not to blame.",
        "unconfirmed": f"{commit if count == 1 else span} may have made {what}: it is not proven.",
        "range": f"Among the {count} commits {span}, one or more made {what}. All but the last "
        "were skipped.",
        "drift": f"A gradual drift over {span} made {what}: no one commit explains it.",
        "unresolved": f"Something in {span} made {what}, but noise hides which commit. "
        "Try a larger --budget.",
    }[row.status]


def _row(
    cell: Cell, found: Finding, findings: Findings, history: History
) -> dict[str, str | Entry]:
    metric = cell.trials.metric
    row = next(iter(cell.trials.rows(findings, _set_name(cell, found, history))), None)
    ratio, low, high = cell.trials.ratios(found.loss)
    return {
        "Commits": _span(found, history),
        "Model": row.model if row else "",
        "Threads": number(row.threads if row else None, "d"),
        "Test": row.test + (f"@d{row.depth}" if row.depth else "") if row else metric.workload,
        "Metric": metric.unit if metric.name == "throughput" else f"{metric.name} {metric.unit}",
        "Before": number(row.baseline_value if row else None),
        "After": number(row.value if row else None),
        "Ratio": number(ratio, ".3f"),
        "95% interval": interval(low, high, ".3f"),
        "Status": "the two ends" if found is cell.ends else found.status,
    }


def _of_the_ends(cell: Cell, margin: float) -> Iterator[str]:
    name = cell_name(cell.trials.metric.workload, cell.trials.metric.name)
    if not cell.ends:
        yield f"Not searched: {cell.problem}"
    elif not cell.ends.trial:
        yield "The good and the bad commit build identical programs, so nothing was timed."
    elif cell.ends.status == "unconfirmed":
        yield (
            f"{name}: too noisy to tell whether the good and the bad commit differ. "
            "Give a larger --budget or --margin."
        )
    elif cell.ends.loss.high < 1 and cell.ends.loss.value < 1 / (1 + margin):
        yield f"{name}: the newer commit is better. Bisect looks only for what made it worse."


def _of_the_output(searched: Searched) -> Iterator[str]:
    if not (output := searched.output):
        yield "Output: not checked."
    elif not output.finding:
        yield f"Output: not known, since {output.reason}"
    elif output.finding.status == "no change" and output.reason:
        yield f"Output: not wrong, but the commits differ by more than rounding: {output.reason}."
    elif output.finding.status == "no change":
        yield "Output: the newer commit passes the check against the older one."


def _plot(page: Page, rows: Sequence[CommitRow]) -> None:
    points = grouped(
        (f"{row.workload}: {row.metric}", Point(row.place, row.ratio, None, (row.low, row.high)))
        for row in rows
        if row.ratio and row.low and row.high
    )
    page.figure(
        (
            Commits(title, "commits after the good one", [each])
            for title, each in points.items()
            if each[1:]
        ),
        "Each commit that was tried, over the good one. The ratios and their intervals come "
        "through a chain of comparisons. Nothing between two marks was measured.",
    )
