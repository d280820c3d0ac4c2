"""The files that show the latest study: their names, their stamp, and taking them down."""

import dataclasses
from pathlib import Path

from llama_assay.analysis.rows import Tables
from llama_assay.plan.views import Plan
from llama_assay.records import Record
from llama_assay.store.results import Results

TABLES = tuple(field.name for field in dataclasses.fields(Tables))


class Summary(Record):
    exit_code: int
    text: str


def table(results: Results, name: str) -> Path:
    return results.tables / f"{name}.tsv"


def stamp(results: Results, plan: Plan) -> Path:
    """Named for the plan, so that tables of another study are never taken for this one's."""
    return results.tables / f".summary-{plan.tables_key()}.json"


def files(results: Results) -> list[Path]:
    return [*(table(results, name) for name in TABLES), results.report, results.page]


def expire(results: Results) -> None:
    """Have the next run write the tables again."""
    for path in results.tables.glob(".summary-*"):
        path.unlink(missing_ok=True)


def withdraw(results: Results) -> None:
    expire(results)
    for path in files(results):
        path.unlink(missing_ok=True)
