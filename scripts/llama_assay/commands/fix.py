"""`llama-assay fix`."""

from pathlib import Path
from typing import Annotated

import typer

from llama_assay.commands import flags, options


def fix(
    context: typer.Context,
    model: Annotated[
        str,
        typer.Argument(
            help="The GGUF that you use now: a path, or hf:owner/repo@revision/file.gguf."
        ),
    ],
    original: Annotated[
        str | None,
        typer.Option(
            "--from", help="Its unquantized weights: a GGUF's path, or hf:owner/repo@revision."
        ),
    ] = None,
    to: Annotated[str, typer.Option(help="The type to quantize to.")] = "Q4_0",
    requantize: Annotated[
        bool,
        typer.Option("--requantize", help="Start from quantized weights, and lose more quality."),
    ] = False,
    tensor_type: Annotated[
        flags.Texts,
        flags.listed(
            help="Another type for the tensors that match, as in attn_v=Q8_0 or token_embd=Q4_0.",
            metavar="PATTERN=TYPE",
        ),
    ] = None,
    calibration: flags.Calibration = None,
    evaluation: flags.Evaluation = None,
    chunks: flags.Chunks = 16,
    save: Annotated[Path, typer.Option(help="Where to write the study that does all this.")] = Path(
        "fix.yaml"
    ),
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Quantize again with an imatrix, and show path, size, speed and quality before and after."""
    from llama_assay.commands.outcome import show_and_exit
    from llama_assay.stages.model import MODEL
    from llama_assay.stages.tables import ArtifactRow
    from llama_assay.study.drafts import fix as draft
    from llama_assay.workflow.run import run

    options.use_store(store)
    types = options.assignments(tensor_type, "--tensor-type")
    texts = {"calibration": calibration, "evaluation": evaluation}
    request = draft.Request(model, original, to, requantize, types, texts, chunks)
    findings = run(draft.save_study(request, save))
    made = (row.path for row in findings.tables[ArtifactRow] if row.stage == "quantize")
    show_and_exit(
        findings, context.params, *(f"The new model is {Path(folder, MODEL)}." for folder in made)
    )
