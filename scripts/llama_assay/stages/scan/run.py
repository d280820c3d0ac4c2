"""The scan, load and audit stages: what is needed to predict a fast path, and to check that."""

from llama_assay.llamacpp import bench, building
from llama_assay.llamacpp.scan.audit import AuditRow, audit
from llama_assay.llamacpp.scan.model import scan_model
from llama_assay.plan.context import Context
from llama_assay.records import Record
from llama_assay.stages.scan import AuditRecipe, LoadRecipe, ScanRecipe

HEADER = "header.json"
LOAD_LOG = "load.log"
AUDIT = "audit.json"


class Audit(Record):
    rows: tuple[AuditRow, ...]


def make_scan(recipe: ScanRecipe, context: Context) -> None:
    path = context.file(recipe.model)
    context.log.note(f"reading the header of {path}")
    scan_model(path).model_copy(update={"model": path.name}).write(context.draft.folder / HEADER)


def make_load(recipe: LoadRecipe, context: Context) -> None:
    one_token = bench.arguments(str(context.file(recipe.model)), 0, 1)
    loaded = context.run_tool(
        recipe.build, building.BENCH, *one_token, "-t", "1", "--no-warmup", "-v"
    )
    (context.draft.folder / LOAD_LOG).write_text(loaded.stderr, encoding="utf-8")


def make_audit(recipe: AuditRecipe, context: Context) -> None:
    rows = audit(recipe.references)
    for row in rows:
        context.log.note(f"{row.model}: {row.error or 'read'}, {row.transferred} bytes transferred")
    Audit(rows=rows).write(context.draft.folder / AUDIT)
