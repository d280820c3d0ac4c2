"""Which sections each form of the report has, and in what order."""

from llama_assay.report import (
    cells,
    dispatch,
    latency,
    limits,
    models,
    provenance,
    rounds,
    summary,
    threads,
    verdicts,
)
from llama_assay.report.markup import Page
from llama_assay.stages.findings import Findings


def for_terminal(findings: Findings) -> Page:
    page = Page()
    for section in (
        verdicts.write,
        dispatch.write_levels,
        models.write,
        verdicts.write_plain_tables,
    ):
        section(page, findings)
    return page


def for_pull_request(findings: Findings) -> list[Page]:
    """Each page gets its share of the room, so long verdicts cannot crowd out their limits."""
    found, caveats, command, detail, earlier = pages = [Page() for _ in range(5)]
    found.heading(1, "llama-assay report")
    summary.write(found, findings)
    verdicts.write(found, findings)
    limits.write(caveats, findings)
    provenance.write_command(command, findings)
    for title, section in (
        ("Each arm's own numbers", cells.write),
        ("Kernels: built, selected and entered", dispatch.write_levels),
        ("Kernel counts", dispatch.write_counts),
        ("Models and quality", models.write),
        ("Other findings", verdicts.write_plain_tables),
        ("Pins", provenance.write_pins),
    ):
        section(detail.fold(title), findings)
    provenance.write_superseded(earlier, findings)
    return pages


def for_browser(findings: Findings) -> Page:
    page = Page()
    for section in (summary.write, verdicts.write, rounds.write):
        section(page, findings)
    cells.write(page.fold("Each arm's own numbers"), findings)
    for section in (
        threads.write,
        dispatch.write_map,
        dispatch.write_levels,
        models.write,
        latency.write,
        verdicts.write_plain_tables,
        limits.write,
        provenance.write_command,
    ):
        section(page, findings)
    page.heading(2, "Provenance")
    provenance.write_pins(page, findings)
    provenance.write_artifacts(page, findings)
    provenance.write_superseded(page, findings)
    return page
