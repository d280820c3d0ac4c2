"""`llama-assay compare` and `profile`."""

import contextlib
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from llama_assay.commands import options
from llama_assay.errors import InputError

if TYPE_CHECKING:
    from llama_assay.store.results import Results
    from llama_assay.study.drafts.compare import Request


def _list(*flags: str, help: str, default: str | bool = False, metavar: str = "N,...") -> Any:
    return typer.Option(*flags, help=help, show_default=default, metavar=metavar)


_Texts = list[str] | None
_MODELS = "A GGUF's path, hf:owner/repo/file.gguf, or hf:owner/repo to convert."
Models = Annotated[
    _Texts, _list("--model", "-m", help=_MODELS, default="SmolLM2-135M", metavar="MODEL,...")
]
Types = Annotated[
    _Texts, _list(help="Quantize first.", default="Q4_0 if converted", metavar="TYPE,...")
]
Generate = Annotated[
    _Texts, _list("--generate", "--n-gen", "-n", help="Tokens to decode; 0 for none.", default="32")
]
Prompt = Annotated[
    _Texts,
    _list("--prompt", "--n-prompt", "-p", help="Tokens to prefill; 0 for none.", default="128"),
]
Threads = Annotated[_Texts, _list("--threads", "-t", help="Threads.", default="llama-bench's")]
Depth = Annotated[
    _Texts, _list("--depth", "--n-depth", "-d", help="Tokens that are in the context first.")
]
Ubatch = Annotated[_Texts, _list("--ubatch-size", "-ub", help="Micro-batch sizes.")]
Args = Annotated[_Texts, _list(help="More for llama-bench, as in --args='-fa on'.", metavar="TEXT")]
Cmake = Annotated[
    _Texts, _list("--cmake", "-D", help="An option of every build.", metavar="NAME=VALUE")
]
Repo = Annotated[
    str | None,
    typer.Option(help="A folder or a URL.", show_default="the llama.cpp here, or upstream"),
]
Save = Annotated[Path, typer.Option(help="Where to write the study.")]

# What makes no difference to another machine, or is spelled anew for it.
_LOCAL = (
    "words",
    "baseline",
    "model",
    "repo",
    "save",
    "dry_run",
    "label",
    "store",
    "verbose",
    "append_summary",
)


def compare(
    context: typer.Context,
    words: Annotated[
        _Texts,
        typer.Argument(
            metavar="[BASELINE] [CHANGE...]",
            help="Commits, patch files, pull/NUMBER or a checkout. Without any: what is "
            "uncommitted here.",
        ),
    ] = None,
    baseline: Annotated[
        _Texts,
        _list(
            help="The baseline: a commit, a patch or a checkout. May be repeated.", metavar="SIDE"
        ),
    ] = None,
    model: Models = None,
    quantize: Types = None,
    repo: Repo = None,
    cmake: Cmake = None,
    threads: Threads = None,
    prompt: Prompt = None,
    generate: Generate = None,
    depth: Depth = None,
    ubatch: Ubatch = None,
    args: Args = None,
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
    save: Save = Path("compare.yaml"),
    append_summary: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Add the summary to this file too.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only write the study.")] = False,
    label: options.Label = None,
    store: options.Store = None,
    verbose: options.Verbose = False,
) -> None:
    """Judge a change to llama.cpp, with no study to write. Lists are as in llama-bench."""
    from llama_assay.study.drafts.compare import save_comparison
    from llama_assay.workflow.planner import plan_file

    proofs = False if timing_only else None
    output = proofs if timing_only or tolerance is None else {"tolerance": tolerance}
    limits = {k: v for k, v in {"uplift": uplift, "min_ratio": min_ratio}.items() if v is not None}
    settings: dict[str, object] = {
        "gate": limits and [{"metric": "throughput", **limits}],
        "rounds": rounds,
    }
    settings |= {"budget": budget, "margin": margin, "allow_unreached": allow_unreached or None}
    request = _request(
        context.params, settings | {"dispatch": proofs, "output": output, "reach": proofs}
    )
    results = _begin(label, store)
    save_comparison(words or [], baseline or [], request, _flags(context), save)
    if dry_run:
        plan_file(save, results)
        return
    from llama_assay.commands.outcome import show_and_exit
    from llama_assay.workflow.run import run

    findings = run(save, verbose=verbose)
    if append_summary:
        with append_summary.open("ab") as file:
            file.write(results.summary.read_bytes())
    show_and_exit(findings)


def profile(
    context: typer.Context,
    words: Annotated[
        _Texts,
        typer.Argument(metavar="[COMMIT] [PATCH...]", help="Or a checkout. Without any: HEAD."),
    ] = None,
    model: Models = None,
    quantize: Types = None,
    repo: Repo = None,
    cmake: Cmake = None,
    threads: Threads = None,
    prompt: Prompt = None,
    generate: Generate = None,
    depth: Depth = None,
    ubatch: Ubatch = None,
    args: Args = None,
    save: Save = Path("profile.yaml"),
    label: options.Label = None,
    store: options.Store = None,
    verbose: options.Verbose = False,
) -> None:
    """Show which operations one build spends its time in."""
    from llama_assay.commands.outcome import show_and_exit
    from llama_assay.study.drafts.compare import save_profile
    from llama_assay.workflow.run import run

    request = _request(context.params, {"turns": "steps", "rounds": 6, "dispatch": False})
    _begin(label, store)
    save_profile(words or [], request, save)
    show_and_exit(run(save, verbose=verbose))


def _request(given: Mapping[str, Any], settings: Mapping[str, object]) -> "Request":
    from llama_assay.commands import lists
    from llama_assay.study.drafts.compare import Request

    try:
        more = [word for text in given["args"] or () for word in shlex.split(text)]
    except ValueError as error:
        raise InputError(f"--args: {error}") from None
    return Request(
        repo=given["repo"],
        models=lists.names(given["model"], "--model"),
        types=lists.names(given["quantize"], "--quantize"),
        cmake=options.assignments(given["cmake"], "--cmake"),
        axes={
            "threads": lists.numbers(given["threads"], "--threads", 1),
            "prompt": lists.numbers(given["prompt"] or ["128"], "--prompt", 0),
            "generate": lists.numbers(given["generate"] or ["32"], "--generate", 0),
            "depth": lists.numbers(given["depth"], "--depth", 0),
            "ubatch": lists.numbers(given["ubatch"], "--ubatch-size", 1),
        },
        settings={"args": more, **settings},
    )


def _begin(label: str | None, store: Path | None) -> "Results":
    """Our folders may lie in someone's checkout, where git is not to list them."""
    from llama_assay.store import sharing

    options.use_label(label)
    options.use_store(store)
    results = sharing.chosen()
    for folder in (results.root, Path(".snakemake")):
        with contextlib.suppress(OSError):
            folder.mkdir(exist_ok=True)
            with (folder / ".gitignore").open("x") as file:
                file.write("*\n")
    return results


def _flags(context: typer.Context) -> Sequence[str]:
    words: list[str] = []
    for option in (each for each in context.command.params if each.name not in _LOCAL):
        value, flag = context.params[str(option.name)], min(option.opts, key=len)
        for each in value if isinstance(value, list | tuple) else [value]:
            if each is True:
                words.append(flag)
            elif each is not None and each is not False:
                words += [f"{flag}={each}"] if str(each).startswith("-") else [flag, str(each)]
    return words
