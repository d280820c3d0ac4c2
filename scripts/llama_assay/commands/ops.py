"""`llama-assay ops`."""

from pathlib import Path
from typing import Annotated

import typer

from llama_assay.commands import flags, options
from llama_assay.errors import InputError
from llama_assay.llamacpp.shapes import MODELS, USUAL


def ops(
    context: typer.Context,
    words: flags.Sides = None,
    baseline: flags.Baseline = None,
    names: flags.Names = None,
    op: Annotated[
        flags.Texts,
        flags.listed(
            "--op",
            "-o",
            help="Operations.",
            default="those that the change touches",
            metavar="OP,...",
        ),
    ] = None,
    shapes: Annotated[
        flags.Texts,
        flags.listed(
            help=f"Time at the sizes of these models: {', '.join(MODELS)}.",
            default=" and ".join(USUAL),
            metavar="NAME,...",
        ),
    ] = None,
    tokens: Annotated[
        flags.Texts, flags.listed(help="Time batches of these sizes.", default="1,8,512")
    ] = None,
    types: Annotated[
        flags.Texts,
        flags.listed(help="Time these types of weights or caches.", default="the commonest"),
    ] = None,
    threads: Annotated[
        flags.Texts,
        flags.listed("--threads", "-t", help="Threads.", default="1 to 64, and all cores to time"),
    ] = None,
    isa: flags.Isa = None,
    repo: flags.Repo = None,
    cmake: flags.Cmake = None,
    env: flags.Env = None,
    budget: Annotated[
        str | None, typer.Option(help="Time for the timing, as in 2min.", show_default="8 rounds")
    ] = None,
    margin: flags.Margin = None,
    untimed: Annotated[bool, typer.Option("--untimed", help="Only check.")] = False,
    case_budget: Annotated[
        str | None,
        typer.Option(help="Time for the cases.", show_default="7 s for each changed file"),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(min=0, help="Draw the cases of an earlier run.")
    ] = None,
    allow_unreached: flags.AllowUnreached = False,
    tolerance: Annotated[
        float | None, typer.Option(help="Accept a loss of precision. The number is as for compare.")
    ] = None,
    save: flags.Save = Path("ops.yaml"),
    append_summary: flags.AppendSummary = None,
    label: options.Label = None,
    store: options.Store = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Check and time the operations that a change to ggml touches, with no model."""
    from llama_assay.commands import lists
    from llama_assay.commands.outcome import show_and_exit
    from llama_assay.study import values
    from llama_assay.study.drafts.compare import save_ops
    from llama_assay.workflow.run import run

    for text, flag in ((budget, "--budget"), (case_budget, "--case-budget")):
        if text is not None:
            flags.read(values.seconds, text, flag)
    if untimed and (shapes or tokens or types or budget or margin):
        raise InputError("--untimed goes with no flag that is about the timing")
    cases = {
        "ops": [name.upper() for name in lists.names(op, "--op")],
        "threads": lists.numbers(threads, "--threads", 1),
        "isa": flags.instruction_sets(isa),
        "budget": case_budget,
        "seed": seed,
    }
    settings = {
        "shapes": lists.among(shapes, "--shapes", list(MODELS)),
        "tokens": lists.numbers(tokens, "--tokens", 1),
        "types": lists.names(types, "--types"),
        "env": options.assignments(env, "--env"),
        "budget": budget,
        "margin": margin,
        "timed": False if untimed else None,
        "allow_unreached": allow_unreached or None,
        "output": None if tolerance is None else {"tolerance": tolerance},
    }
    builds = options.assignments(cmake, "--cmake")
    flags.begin(label, store)
    study = save_ops(
        flags.sides(context.params), builds, cases, settings, flags.for_others(context), save
    )
    show_and_exit(run(study, verbose=verbose), context.params)
