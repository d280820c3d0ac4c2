"""Which sections each form of the report has, and in what order."""

from pathlib import Path

from llama_assay.report import (
    cells,
    dispatch,
    figures,
    limits,
    models,
    operations,
    provenance,
    summary,
    verdicts,
)
from llama_assay.report.markup import Page
from llama_assay.stages.findings import Findings
from llama_assay.study.drafts import saving

_MOST_WORKLOADS = 4


def title(findings: Findings) -> str:
    """What is compared, if that is short to say."""
    study, experiments = findings.plan.study, findings.plan.experiments
    titles = saving.titles(study.text)
    arms = (
        [titles.get(a.name, a.name) for a in experiments[0].arms] if len(experiments) == 1 else []
    )
    text = " against ".join(arms[::-1]) if len(arms) == 2 else Path(study.path).name
    return (text or "The default study") + (f" ({study.label})" if study.label else "")


def for_terminal(findings: Findings) -> Page:
    page = Page()
    verdicts.write(page, findings, brief=True)
    if all(len(planned.workloads) <= _MOST_WORKLOADS for planned in findings.plan.experiments):
        dispatch.write_levels(page, findings)
    operations.write_profiles(page, findings)
    models.write_paths(page, findings)
    verdicts.write_plain_tables(page, findings)
    return page


def for_summary(findings: Findings) -> Page:
    summary.write(page := Page(), findings)
    return page.renamed(saving.titles(findings.plan.study.text))


def with_quality(findings: Findings, of_a_search: Page) -> Page:
    """A summary has those tables, and a search's answer does not."""
    (page := Page()).extend(of_a_search)
    models.write_quality(page, findings)
    return page


def for_pull_request(findings: Findings, answer: Page) -> list[Page]:
    """Each page gets its share of the room, so long verdicts cannot crowd out their limits."""
    found, caveats, command, detail, earlier = pages = [Page() for _ in range(5)]
    found.extend(answer)
    verdicts.write(found, findings)
    limits.write(caveats, findings)
    provenance.write_command(command, findings)
    cells.write(detail.fold("Each arm's own numbers"), findings)
    operations.write(detail.fold("Where the time went"), findings)
    dispatch.write_levels(detail.fold("Kernels: built, selected and entered"), findings)
    dispatch.write_counts(detail.fold("Kernel counts"), findings)
    models.write_paths(detail.fold("Models"), findings)
    verdicts.write_plain_tables(detail.fold("Other findings"), findings)
    provenance.write_pins(detail.fold("Pins"), findings)
    provenance.write_superseded(earlier, findings)
    return pages


def for_browser(findings: Findings, answer: Page) -> Page:
    page = Page()
    page.extend(answer)
    figures.write_depths(page, findings)
    verdicts.write(page, findings, brief=True)
    operations.write(page, findings, every=True)
    figures.write_rounds(page, findings)
    cells.write(page.fold("Each arm's own numbers"), findings)
    figures.write_threads(page, findings)
    dispatch.write_counts(page, findings, with_bars=True)
    dispatch.write_levels(page, findings)
    models.write_paths(page, findings)
    for planned in findings.plan.timed:
        models.write_tradeoff(page, planned, findings)
    figures.write_latency(page, findings)
    verdicts.write_plain_tables(page, findings)
    limits.write(page, findings)
    provenance.write_command(page, findings)
    page.heading(2, "Provenance")
    provenance.write_pins(page, findings)
    provenance.write_artifacts(page, findings)
    provenance.write_superseded(page, findings)
    return page
