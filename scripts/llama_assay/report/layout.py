"""Which sections each form of the report has, and in what order."""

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

_MOST_WORKLOADS = 4


def for_terminal(findings: Findings) -> Page:
    page = Page()
    verdicts.write(page, findings, brief=True)
    if all(len(planned.workloads) <= _MOST_WORKLOADS for planned in findings.plan.experiments):
        dispatch.write_levels(page, findings)
    operations.write_profiles(page, findings)
    models.write(page, findings)
    verdicts.write_plain_tables(page, findings)
    return page


def for_summary(findings: Findings) -> Page:
    summary.write(page := Page(), findings)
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
    models.write(detail.fold("Models and quality"), findings)
    verdicts.write_plain_tables(detail.fold("Other findings"), findings)
    provenance.write_pins(detail.fold("Pins"), findings)
    provenance.write_superseded(earlier, findings)
    return pages


def for_browser(findings: Findings, answer: Page) -> Page:
    page = Page()
    page.extend(answer)
    figures.write_depths(page, findings)
    verdicts.write(page, findings)
    operations.write(page, findings, every=True)
    figures.write_rounds(page, findings)
    cells.write(page.fold("Each arm's own numbers"), findings)
    figures.write_threads(page, findings)
    dispatch.write_counts(page, findings, with_bars=True)
    dispatch.write_levels(page, findings)
    models.write(page, findings)
    figures.write_latency(page, findings)
    verdicts.write_plain_tables(page, findings)
    limits.write(page, findings)
    provenance.write_command(page, findings)
    page.heading(2, "Provenance")
    provenance.write_pins(page, findings)
    provenance.write_artifacts(page, findings)
    provenance.write_superseded(page, findings)
    return page
