"""`llama-assay compare` and `profile`."""

from pathlib import Path
from typing import Annotated

import typer

from llama_assay.commands import flags, options
from llama_assay.errors import InputError

_NO_RATIO = 10


def compare(
    context: typer.Context,
    words: flags.Sides = None,
    baseline: flags.Baseline = None,
    each: flags.Each = False,
    names: flags.Names = None,
    model: flags.Models = None,
    quantize: flags.Types = None,
    repo: flags.Repo = None,
    cmake: flags.Cmake = None,
    threads: flags.Threads = None,
    prompt: flags.Prompt = None,
    generate: flags.Generate = None,
    depth: flags.Depth = None,
    ubatch: flags.Ubatch = None,
    args: flags.Args = None,
    env: flags.Env = None,
    command: flags.Line = None,
    rounds: Annotated[
        int | None,
        typer.Option(min=1, help="How often to time each side.", show_default="8 to 30, as needed"),
    ] = None,
    budget: Annotated[str | None, typer.Option(help="Time for the rounds, as in 2min.")] = None,
    margin: flags.Margin = None,
    uplift: Annotated[
        str | None, typer.Option(help="Pass only if the change is this much faster, as in 3%.")
    ] = None,
    min_ratio: Annotated[
        float | None, typer.Option(help="Pass only if it keeps this share of the speed, e.g. 0.98.")
    ] = None,
    contributing: Annotated[
        bool,
        typer.Option(
            "--contributing",
            help="Add what llama.cpp's CONTRIBUTING.md asks for: perplexity and test-backend-ops.",
        ),
    ] = False,
    timing_only: flags.TimingOnly = False,
    isa: flags.Isa = None,
    allow_unreached: flags.AllowUnreached = False,
    tolerance: flags.Tolerance = None,
    save: flags.Save = Path("compare.yaml"),
    append_summary: flags.AppendSummary = None,
    dry_run: flags.DryRun = False,
    label: options.Label = None,
    store: options.Store = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Time a change to llama.cpp, and check its output. Flags take lists, as in llama-bench."""
    from llama_assay.commands import requesting
    from llama_assay.study.drafts.compare import draft_comparison
    from llama_assay.system.progress import tell
    from llama_assay.workflow import forecast
    from llama_assay.workflow.planner import plan_file

    limits = {k: v for k, v in {"uplift": uplift, "min_ratio": min_ratio}.items() if v is not None}
    if min_ratio is not None and min_ratio >= _NO_RATIO:
        raise InputError("--min-ratio is a share, as in 0.98; for a gain, give --uplift")
    if as_json and dry_run:
        raise InputError("give --json or --dry-run: a dry run has no answer")
    if rounds and budget:
        raise InputError("give --rounds or --budget: either says when to stop")
    settings: dict[str, object] = {
        "gate": limits and [{"metric": "throughput", **limits}],
        "rounds": rounds,
    }
    settings |= {"budget": budget, "margin": margin, "allow_unreached": allow_unreached or None}
    if timing_only and (isa or contributing):
        flag = "--isa" if isa else "--contributing"
        raise InputError(f"give {flag} or --timing-only: {flag} adds checks of the output")
    settings["cases"] = {"isa": flags.instruction_sets(isa)} if isa else None
    request = requesting.request(context.params, settings | flags.checks(context.params))
    results = flags.begin(label, store)
    draft = draft_comparison(flags.sides(context.params), request, flags.for_others(context), save)
    if dry_run:
        for line in forecast.lines(plan_file(draft.save(), results), results):
            tell(line)
        return
    from llama_assay.commands.outcome import show_and_exit
    from llama_assay.commands.rows import run_comparison

    given = (request.models, quantize, prompt, generate, depth, ubatch, context.params["args"])
    choosing = not (timing_only or command or any(given) or request.axes["threads"][1:])
    show_and_exit(run_comparison(draft, choosing=choosing, verbose=verbose), context.params)


def profile(
    context: typer.Context,
    words: Annotated[
        flags.Texts,
        typer.Argument(
            metavar="[COMMIT] [PATCH...]",
            help="What to build: a commit, patch files, both, or a checkout. Without any: HEAD.",
        ),
    ] = None,
    model: flags.Models = None,
    quantize: flags.Types = None,
    repo: flags.Repo = None,
    cmake: flags.Cmake = None,
    threads: flags.Threads = None,
    prompt: flags.Prompt = None,
    generate: flags.Generate = None,
    depth: flags.Depth = None,
    ubatch: flags.Ubatch = None,
    args: flags.Args = None,
    env: flags.Env = None,
    command: flags.Line = None,
    save: flags.Save = Path("profile.yaml"),
    label: options.Label = None,
    store: options.Store = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Show which operations one build spends its time in."""
    from llama_assay.commands import requesting
    from llama_assay.commands.outcome import show_and_exit
    from llama_assay.study.drafts.compare import save_profile
    from llama_assay.workflow.run import run

    request = requesting.request(context.params, {"turns": "steps", "rounds": 6, "dispatch": False})
    flags.begin(label, store)
    show_and_exit(run(save_profile(words or [], request, save), verbose=verbose), context.params)
