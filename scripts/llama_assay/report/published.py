"""The files that show the latest study: their names, their stamp, and taking them down."""

import os
from pathlib import Path

from llama_assay.drivers import crashes
from llama_assay.errors import BROKEN
from llama_assay.plan.planned import Plan
from llama_assay.stages.findings import Summary
from llama_assay.stages.tables import kinds
from llama_assay.store.keys import digest
from llama_assay.store.manifest import MANIFEST
from llama_assay.store.results import EVIDENCE, Results
from llama_assay.system.progress import tell

EXPORTS = ("llama-bench.jsonl", "bencher.json", "github-action-benchmark.json")


def table(results: Results, name: str) -> Path:
    return results.tables / f"{name}.tsv"


def stamp(results: Results, plan: Plan) -> Path:
    """Named for the plan, so that tables of another study are never taken for this one's."""
    return results.tables / f".summary-{plan.tables_key()}.json"


def state(results: Results, plan: Plan) -> str:
    """Another folder that shares the store may make an artifact, make it again, or find a fault."""
    manifests = (results.artifact(job.ref) / MANIFEST for job in plan.jobs)
    arms = ((planned.setup, arm.launch) for planned in plan.experiments for arm in planned.arms)
    crashed = (path for arm in arms for path in crashes.records(*arm, results))
    digests = results.digests
    held = [digests.of(path) if path.is_file() else None for path in (*manifests, *crashed)]
    return digest([*held, *(ref.key for stage in EVIDENCE for ref in results.stored(stage))])


def are_current(results: Results, plan: Plan) -> bool:
    try:
        summary = Summary.read(stamp(results, plan))
    except (OSError, ValueError):
        return False
    # With every manifest there, what broke was a damaged file, which may have been put back.
    if summary.exit_code == BROKEN and all(results.has(job.ref) for job in plan.jobs):
        return False
    return summary.shows == state(results, plan)


def files(results: Results) -> list[Path]:
    tables, exports = (table(results, n) for n in kinds()), (results.exports / n for n in EXPORTS)
    return [*tables, *exports, results.summary, results.for_scripts, results.report, results.page]


def expire(results: Results) -> None:
    """Have the next run write the tables again."""
    for path in results.tables.glob(".summary-*"):
        path.unlink(missing_ok=True)


def withdraw(results: Results) -> None:
    """Where a file cannot be deleted it is emptied, and where not even that, the user is told."""
    standing = []
    for path in (*results.tables.glob(".summary-*"), *files(results)):
        try:
            path.unlink(missing_ok=True)
        except OSError:
            try:
                os.truncate(path, 0)
            except OSError:
                standing.append(path)
    if results.report in standing:
        tell(f"{results.report} and the tables are of an earlier run, and cannot be taken down")
