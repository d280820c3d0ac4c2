"""Scan many models at once; one that cannot be read costs only its own row."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from llama_assay.llamacpp.scan.model import ScanError, ScannedModel, expand, scan_model
from llama_assay.records import Record


class AuditRow(Record):
    model: str
    transferred: int
    scanned: ScannedModel | None = None
    error: str | None = None


def audit(references: Iterable[str], *, jobs: int = 8) -> tuple[AuditRow, ...]:
    """A row for each model, in the order given; a repository or a folder gives several."""
    pool = ThreadPoolExecutor(jobs)
    try:
        models = [model for found in pool.map(_models, references) for model in found]
        return tuple(pool.map(_row, models))
    finally:
        # Ctrl-C should not wait for the models that have not begun.
        pool.shutdown(wait=False, cancel_futures=True)


def _models(reference: str) -> list[str | AuditRow]:
    try:
        return list(expand(reference))
    except ScanError as error:
        return [_failed(error)]


def _row(model: str | AuditRow) -> AuditRow:
    if isinstance(model, AuditRow):
        return model
    try:
        scanned = scan_model(model)
    except ScanError as error:
        return _failed(error)
    return AuditRow(model=scanned.model, transferred=scanned.transferred, scanned=scanned)


def _failed(error: ScanError) -> AuditRow:
    return AuditRow(model=error.model, transferred=error.transferred, error=error.cause)
