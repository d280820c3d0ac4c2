"""The sets that a study's experiments had before their present ones."""

from collections.abc import Iterator
from pathlib import Path

from llama_assay.analysis import rows
from llama_assay.errors import StageError
from llama_assay.plan.views import Plan
from llama_assay.store import register
from llama_assay.store.results import Results


def superseded(plan: Plan, results: Results) -> Iterator[rows.Superseded]:
    entry = register.entry_of(Path(plan.study.file), results)
    for view in plan.experiments:
        for ref in entry.earlier("measure", view.name):
            if ref == view.measurement:
                continue
            try:
                manifest = results.manifest(ref)
            except StageError:
                continue
            recipe = manifest.recipe if isinstance(manifest.recipe, dict) else {}
            yield rows.Superseded(
                experiment=view.name,
                set=ref.key,
                label=str(recipe.get("label", "")),
                measured=manifest.made_at,
                path=str(results.artifact(ref)),
                log=str(results.log(ref)),
            )
