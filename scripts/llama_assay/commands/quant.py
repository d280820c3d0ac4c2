"""`llama-assay quant`."""

from pathlib import Path
from typing import Annotated

import typer

from llama_assay.commands import flags, options
from llama_assay.errors import InputError


def quant(
    context: typer.Context,
    kind: Annotated[str, typer.Argument(metavar="TYPE", help="As llama-quantize names it.")],
    model: Annotated[
        str,
        typer.Option("--model", "-m", help="Unquantized weights: a GGUF's path, or hf:owner/repo."),
    ],
    words: Annotated[
        flags.Texts,
        typer.Argument(
            metavar="[COMMIT] [PATCH...]",
            help="What has the type. Without any: this checkout, with its uncommitted edits.",
        ),
    ] = None,
    beside: Annotated[
        flags.Texts,
        flags.listed(
            help="The types to compare with.", default="3 of like size", metavar="TYPE,..."
        ),
    ] = None,
    repo: flags.Repo = None,
    cmake: flags.Cmake = None,
    threads: Annotated[
        int | None, typer.Option("--threads", "-t", min=1, show_default="llama-bench's")
    ] = None,
    calibration: flags.Calibration = None,
    evaluation: flags.Evaluation = None,
    chunks: flags.Chunks = 16,
    save: flags.Save = Path("quant.yaml"),
    label: options.Label = None,
    store: options.Store = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Show a quantization type's size, perplexity, KL divergence and speed beside similar ones."""
    from llama_assay.commands import lists
    from llama_assay.commands.outcome import show_and_exit
    from llama_assay.llamacpp import quantizations
    from llama_assay.llamacpp.scan.model import ScannedModel
    from llama_assay.stages.scan import ScanPlan
    from llama_assay.stages.scan.run import HEADER
    from llama_assay.study.drafts import changes, saving, sides
    from llama_assay.study.drafts import quant as draft
    from llama_assay.system.progress import tell
    from llama_assay.workflow.run import run

    kind, others = kind.upper(), [name.upper() for name in lists.names(beside, "--beside")]
    if kind in others:
        raise InputError(f"--beside names {kind} itself")
    flags.begin(label, store)
    saving.require_replaceable(save)
    side = changes.read_working_side(words or [], repo, [save])
    sides.check_types([kind, *others], side)
    original = saving.model_entry(model, save)
    if quantized := saving.quantized_types(original, model):
        raise InputError(f"{model} is already quantized ({quantized}); name the original weights")
    texts = {"calibration": calibration, "evaluation": evaluation}
    settings = options.assignments(cmake, "--cmake")
    shared = flags.for_others(context, "kind")
    request = draft.Request(side, kind, original, settings, texts, chunks, threads, model, shared)
    if not others:
        found = run(draft.save_study(request, (), save), verbose=verbose, without=("measure",))
        if found.summary:
            show_and_exit(found, context.params)
        (scan,) = found.plan.plans_of(ScanPlan)
        made = ScannedModel.read(found.stored.file(scan.scan, HEADER))
        others = quantizations.of_like_size(kind, made.tensors)
        tell(f"the types of like size are {', '.join(others)}")
    show_and_exit(run(draft.save_study(request, others, save), verbose=verbose), context.params)
