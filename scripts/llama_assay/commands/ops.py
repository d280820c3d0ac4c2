"""`llama-assay ops`."""

from pathlib import Path
from typing import Annotated

import typer

from llama_assay.commands import flags, options


def ops(
    context: typer.Context,
    words: flags.Sides = None,
    baseline: flags.Baseline = None,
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
    threads: Annotated[
        flags.Texts, flags.listed("--threads", "-t", help="Threads.", default="1 to 64")
    ] = None,
    isa: flags.Isa = None,
    repo: flags.Repo = None,
    cmake: flags.Cmake = None,
    budget: Annotated[
        str | None,
        typer.Option(
            help="Time for the cases, as in 2min.", show_default="7 s for each changed file"
        ),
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
    verbose: options.Verbose = False,
) -> None:
    """Check the operations that a change to ggml touches, at every shape and with no model."""
    from llama_assay.commands import lists
    from llama_assay.commands.outcome import show_and_exit
    from llama_assay.study import values
    from llama_assay.study.drafts.compare import save_ops
    from llama_assay.workflow.run import run

    if budget is not None:
        flags.read(values.seconds, budget, "--budget")
    cases = {
        "ops": [name.upper() for name in lists.names(op, "--op")],
        "threads": lists.numbers(threads, "--threads", 1),
        "isa": flags.instruction_sets(isa),
        "budget": budget,
        "seed": seed,
    }
    settings = {
        "allow_unreached": allow_unreached or None,
        "output": None if tolerance is None else {"tolerance": tolerance},
    }
    builds = repo, options.assignments(cmake, "--cmake")
    flags.begin(label, store)
    study = save_ops(
        words or [], baseline or [], builds, cases, settings, flags.for_others(context), save
    )
    show_and_exit(run(study, verbose=verbose), append_to=append_summary)
