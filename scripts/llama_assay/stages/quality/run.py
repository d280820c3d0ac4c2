"""The reference and quality stages: a model's logits, and another's scores against them."""

import math

from llama_assay.errors import StageError
from llama_assay.llamacpp import perplexity, spelling
from llama_assay.llamacpp.building import PERPLEXITY
from llama_assay.plan.context import Context
from llama_assay.stages.model import CORPUS
from llama_assay.stages.quality import QualityRecipe, ReferenceRecipe
from llama_assay.system.process import Finished

SCORE = "score.json"
_LOGITS = "logits.bin"


@perplexity.again_if_cut_short
def make_reference(recipe: ReferenceRecipe, context: Context) -> None:
    corpus, logits = context.folder(recipe.corpus) / CORPUS, context.draft.folder / _LOGITS
    mode = perplexity.record_arguments(str(corpus), recipe.chunks, str(logits))
    finished = _score(recipe, mode, context)
    score = perplexity.read_recorded(finished.stdout, finished.output)
    perplexity.require_whole(logits)
    if not math.isfinite(score.perplexity):
        raise StageError(f"the reference's perplexity is {score.perplexity}")
    if (chunks := len(score.chunk_losses)) < recipe.chunks:
        context.warn(
            f"the corpus has only {chunks} of the {recipe.chunks} chunks that were asked for"
        )
    score.write(context.draft.folder / SCORE)


@perplexity.again_if_cut_short
def make_quality(recipe: QualityRecipe, context: Context) -> None:
    reference = context.folder(recipe.reference)
    chunks = len(perplexity.Score.read(reference / SCORE).chunk_losses)
    mode = perplexity.compare_arguments(str(reference / _LOGITS))
    if recipe.args:
        offered = context.run_tool(recipe.build, PERPLEXITY, "--help").output
        mode += spelling.spelled(recipe.args, offered)
    finished = _score(recipe, mode, context)
    score = perplexity.read_compared(finished.stdout, finished.output, chunks)
    score.write(context.draft.folder / SCORE)


def _score(recipe: ReferenceRecipe | QualityRecipe, mode: list[str], context: Context) -> Finished:
    model = perplexity.arguments(str(context.file(recipe.model)), recipe.context)
    return context.run_tool(recipe.build, PERPLEXITY, *model, *mode, "-t", str(context.threads))
