"""`llama-assay compare`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from llama_assay.commands import options
from llama_assay.errors import InputError


def compare(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[BASELINE] [CHANGE...]",
            help="Commits, patch files, pull/NUMBER or a checkout. Without any: what is "
            "uncommitted here.",
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            "-m",
            help="A GGUF's path, hf:owner/repo/file.gguf, or hf:owner/repo to convert.",
            show_default="SmolLM2-135M",
        ),
    ] = None,
    quantize: Annotated[
        str | None,
        typer.Option(metavar="TYPE", help="Quantize it first.", show_default="Q4_0 if converted"),
    ] = None,
    repo: Annotated[
        str | None,
        typer.Option(help="A folder or a URL.", show_default="the llama.cpp here, or upstream"),
    ] = None,
    cmake: Annotated[
        list[str] | None,
        typer.Option("--cmake", "-D", metavar="NAME=VALUE", help="An option of both builds."),
    ] = None,
    generate: Annotated[
        int, typer.Option("--generate", "-n", min=0, help="Tokens to decode; 0 for none.")
    ] = 32,
    prompt: Annotated[
        int, typer.Option("--prompt", "-p", min=0, help="Tokens to prefill; 0 for none.")
    ] = 128,
    threads: Annotated[int | None, typer.Option("--threads", "-t", min=1)] = None,
    args: Annotated[str, typer.Option(help="More for llama-bench, as in --args='-fa on'.")] = "",
    rounds: Annotated[int | None, typer.Option(min=1, show_default="8 to 30, as needed")] = None,
    budget: Annotated[str | None, typer.Option(help="Time for the rounds, as in 2min.")] = None,
    margin: Annotated[
        str | None, typer.Option(help="A smaller difference is a tie.", show_default="2%")
    ] = None,
    uplift: Annotated[
        str | None, typer.Option(help="Gate: it must be so much faster, as in 3%.")
    ] = None,
    min_ratio: Annotated[
        float | None, typer.Option(help="Gate: it must keep this share of the speed, as in 0.98.")
    ] = None,
    timing_only: Annotated[
        bool, typer.Option("--timing-only", help="Check neither the output nor what ran.")
    ] = False,
    allow_unreached: Annotated[
        bool, typer.Option("--allow-unreached", help="Accept changed code that never ran.")
    ] = False,
    tolerance: Annotated[
        float | None, typer.Option(help="Accept a loss of precision, up to this KL divergence.")
    ] = None,
    save: Annotated[Path, typer.Option(help="Where to write the study.")] = Path("compare.yaml"),
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only write the study.")] = False,
    label: options.Label = None,
    store: options.Store = None,
) -> None:
    """Judge a change to llama.cpp, with no study to write."""
    from llama_assay.store import sharing
    from llama_assay.study.drafts import compare as draft
    from llama_assay.workflow.planner import plan_file

    options.use_label(label)
    options.use_store(store)
    try:
        more = shlex.split(args)
    except ValueError as error:
        raise InputError(f"--args: {error}") from None
    results, proofs = sharing.chosen(), False if timing_only else None
    settings = {"threads": threads, "args": more, "rounds": rounds, "budget": budget}
    output = proofs if timing_only or tolerance is None else {"tolerance": tolerance}
    checks = {"dispatch": proofs, "output": output, "reach": proofs}
    request = draft.Request(
        words=words or [],
        repo=repo,
        model=model,
        quantize=quantize,
        cmake=options.assignments(cmake, "--cmake"),
        generate=generate,
        prompt=prompt,
        limits={"uplift": uplift, "min_ratio": min_ratio},
        settings=settings | checks | {"margin": margin, "allow_unreached": allow_unreached or None},
    )
    draft.save_study(request, save)
    if dry_run:
        plan_file(save, results)
        return
    from llama_assay.commands.outcome import show_and_exit
    from llama_assay.workflow.run import run

    show_and_exit(run(save, ["--quiet", "rules", "progress", "host", "reason"]))
