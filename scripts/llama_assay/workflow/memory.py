"""The memory that a job asks for."""

from collections.abc import Iterable
from pathlib import Path

from llama_assay.plan.inputs import Fetched
from llama_assay.plan.launch import Launch, Run
from llama_assay.plan.planned import Job, Plan
from llama_assay.stages.build import BuildRecipe
from llama_assay.stages.local import LocalRecipe
from llama_assay.stages.measure import MeasureRecipe, OneNodeRecipe
from llama_assay.stages.model import ConvertRecipe
from llama_assay.stages.output import OutputRecipe
from llama_assay.store.keys import Ref, find
from llama_assay.store.results import Results, size_of

_BASE_MIB = 2000
_COMPILER_MIB = 1000
# A model is mapped, and then repacked into a copy. The rest is for its context.
_LOADED = 2.5


def memory_mib(job: Job, threads: int, plan: Plan, results: Results) -> int:
    def mib(refs: Iterable[Ref]) -> list[float]:
        return [_bytes(plan.by_ref[ref], results) / 2**20 for ref in refs] or [0]

    recipe = job.recipe
    models = mib(fetched.artifact for fetched in find(Fetched, recipe))
    if any(run.model for run in find(Run, recipe)):
        models = [max(models) for _ in find(Launch, recipe)]
    if any(find(BuildRecipe, recipe)) and not any(models):
        own = float(_COMPILER_MIB * threads)
    elif isinstance(recipe, ConvertRecipe):
        own = _BASE_MIB + sum(mib([recipe.weights]))
    elif isinstance(recipe, MeasureRecipe | OneNodeRecipe | OutputRecipe):
        # Their arms are in memory together.
        own = _LOADED * sum(models)
    else:
        own = _LOADED * max(models)
    return min(round(_BASE_MIB + own), plan.host.memory_bytes >> 20)


def _bytes(job: Job, results: Results) -> int:
    if isinstance(job.recipe, LocalRecipe):
        return sum(size_of(Path(file.path)) for file in job.recipe.files)
    return size_of(results.artifact(job.ref))
