"""Scans as plain text and as JSON."""

from collections.abc import Sequence
from typing import get_args

from llama_assay.llamacpp.fastpaths import KernelPath
from llama_assay.llamacpp.scan.audit import AuditRow
from llama_assay.llamacpp.scan.prediction import Prediction

Result = tuple[AuditRow, Prediction | None]

_PATHS: tuple[KernelPath, ...] = get_args(KernelPath)


def as_json(row: AuditRow, prediction: Prediction | None) -> dict[str, object]:
    """Every key is always there, so that a failed model does not break a reader of the list."""
    scanned = row.scanned
    return {
        "model": row.model,
        "tensors": scanned and len(scanned.tensors),
        "bytes_by_type": scanned.bytes_by_type if scanned else {},
        "error": row.error,
        "architecture": scanned and scanned.architecture,
        "version": scanned and scanned.version,
        "byte_order": scanned and scanned.byte_order,
        "shards": scanned and scanned.shards,
        "header_bytes": scanned and scanned.header_bytes,
        "transferred": row.transferred,
        "quantized": scanned and scanned.is_quantized,
        "shares": {path: prediction.share(path) for path in _PATHS} if prediction else {},
        "prediction": prediction and prediction.model_dump(mode="json"),
    }


def describe(row: AuditRow, prediction: Prediction | None) -> str:
    if row.scanned is None or prediction is None:
        return printable(f"{row.model}: error: {row.error}")
    scanned = row.scanned
    facts = [scanned.architecture, f"{len(scanned.tensors)} tensors", _size(scanned.tensor_bytes)]
    if scanned.shards > 1:
        facts.append(f"{scanned.shards} shards")
    if row.transferred:
        facts.append(f"{_size(row.transferred)} transferred")
    types = [
        (kind, _size(size), _percent(size / max(scanned.tensor_bytes, 1)))
        for kind, size in scanned.bytes_by_type.items()
    ]
    routes = [
        (
            route.type,
            _size(route.bytes),
            _percent(route.bytes / max(prediction.matmul_bytes, 1)),
            f"{route.path} ({route.why})" if route.why else route.path,
            route.evidence,
        )
        for route in prediction.routes
    ]
    shares = [f"{path} {_percent(prediction.share(path))}" for path in _shown_paths([prediction])]
    lines = [
        ", ".join(filter(None, facts)),
        "",
        *_table(("all tensors", "size", "share"), types, right=range(1, 3)),
        "",
        *_table(("matmul weights", "size", "share", "path", "evidence"), routes, right=range(1, 3)),
        "",
        f"Of the matmul weights: {', '.join(shares)}." if routes else "No matmul weights.",
        *prediction.advice,
        *prediction.notes,
    ]
    return "\n".join(printable(line) for line in (row.model, *(f"  {x}".rstrip() for x in lines)))


def audit_table(results: Sequence[Result]) -> str:
    paths = _shown_paths([prediction for _, prediction in results if prediction])
    rows = []
    remarks = []
    for row, prediction in results:
        if row.scanned is None or prediction is None:
            cells = ["-"] * (2 + len(paths))
            last = f"error: {row.error}"
        else:
            cells = [
                next(iter(row.scanned.bytes_by_type), "-"),
                _size(row.scanned.tensor_bytes),
                *(_percent(prediction.share(path)) for path in paths),
            ]
            last = prediction.evidence
            remarks += [printable(f"{row.model}: {note}") for note in prediction.notes]
        rows.append((row.model, *cells, _size(row.transferred), last))
    heading = ("model", "main type", "size", *paths, "transferred", "evidence")
    read = sum(row.error is None for row, _ in results)
    transferred = _size(sum(row.transferred for row, _ in results))
    summary = f"Read {read} of {len(results)}; {transferred} transferred."
    table = _table(heading, rows, right=range(2, len(heading) - 1))
    return "\n".join([*table, "", *remarks, summary])


def printable(text: str) -> str:
    """A file's name or header must not be able to steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _shown_paths(predictions: Sequence[Prediction]) -> list[KernelPath]:
    return [
        path
        for path in _PATHS
        if path in ("kleidiai", "repack", "neither") or any(p.share(path) for p in predictions)
    ]


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]], right: range) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if column in right else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]


def _size(size: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >> shift:
            return f"{size / (1 << shift):.1f} {unit}"
    return f"{size} B"


def _percent(share: float) -> str:
    """Rounding must not turn "some" into "none", or "most" into "all"."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"
