"""The imatrix and quantize stages."""

import re
from pathlib import Path

from llama_assay.errors import StageError
from llama_assay.llamacpp import building, perplexity, quantizations
from llama_assay.llamacpp.scan.model import ScanError, scan_model
from llama_assay.plan.context import Context
from llama_assay.stages.model import CORPUS, MODEL, ImatrixRecipe, QuantizeRecipe

_IMATRIX = "imatrix.gguf"


def make_imatrix(recipe: ImatrixRecipe, context: Context) -> None:
    model, folder = context.file(recipe.model), context.empty_folder()
    _require_original(model, allowed=recipe.requantize)
    # The corpus's path is written into the imatrix, and from there into the model.
    (folder / CORPUS).symlink_to(context.folder(recipe.corpus) / CORPUS)
    target = context.draft.folder / _IMATRIX
    args = perplexity.arguments(str(model), recipe.context)
    args += ["-f", CORPUS, "--no-escape", "--no-ppl", "--chunks", str(recipe.chunks)]
    args += ["-t", str(context.threads), "-o", str(target)]
    finished = context.run_tool(recipe.build, building.IMATRIX, *args, cwd=folder)
    require_gguf(target, building.IMATRIX, finished.last_words())
    used = re.search(r"computing over (\d+) chunks", finished.output)
    if used and int(used[1]) < recipe.chunks:
        context.warn(
            f"the corpus has only {used[1]} of the {recipe.chunks} chunks that were asked for"
        )


def make(recipe: QuantizeRecipe, context: Context) -> None:
    model, folder = context.file(recipe.model), context.empty_folder()
    _require_original(model, allowed=recipe.requantize)
    args = ["--allow-requantize"] if recipe.requantize else []
    if recipe.imatrix:
        # Its path is written into the model too, so it gets a relative one.
        (folder / _IMATRIX).symlink_to(context.folder(recipe.imatrix) / _IMATRIX)
        args += ["--imatrix", _IMATRIX]
    tensors = scan_model(model).tensors if recipe.tensor_types else ()
    for pattern, kind in recipe.tensor_types:
        if not quantizations.named_by(pattern, tensors):
            raise StageError(f"tensor_types has '{pattern}', and the model has no such tensor")
        args += quantizations.flags_for(pattern, kind)
    target = context.draft.folder / MODEL
    args += [str(model), str(target), recipe.type, str(context.threads)]
    finished = context.run_tool(recipe.build, building.QUANTIZE, *args, cwd=folder)
    require_gguf(target, building.QUANTIZE, finished.last_words())
    if found := quantizations.FALLBACK.search(finished.output):
        context.warn(f"{found[1]} tensors got another type, since their rows do not fit the blocks")
    tensors = scan_model(target).tensors if recipe.tensor_types else ()
    for pattern, kind in recipe.tensor_types:
        if kind not in (types := {each.type for each in quantizations.named_by(pattern, tensors)}):
            context.warn(f"'{pattern}' was to be {kind}, and is {', '.join(sorted(types))}")


def require_gguf(path: Path, tool: str, last_words: str = "") -> None:
    if not path.is_file() or not path.stat().st_size:
        said = f": {last_words}" if last_words else ""
        raise StageError(f"{tool} exited 0 without its result{said}")


def _require_original(model: Path, *, allowed: bool) -> None:
    try:
        quantized = scan_model(model).quantized_types
    except ScanError:
        # The tool itself is the judge of what it can read.
        return
    if quantized and not allowed:
        raise StageError(
            f"the model is already quantized ({', '.join(quantized)}), and quantizing twice "
            "adds the errors up; start from the original weights, or set requantize: true"
        )
