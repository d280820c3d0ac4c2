"""The flags that `compare` shares with the other commands that need no study."""

import contextlib
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from llama_assay.commands import options
from llama_assay.errors import InputError
from llama_assay.llamacpp.instruction_sets import ALL, INSTRUCTION_SETS
from llama_assay.llamacpp.shapes import TO_TRY

if TYPE_CHECKING:
    from llama_assay.store.results import Results
    from llama_assay.study.drafts import compare


def listed(*flags: str, help: str, default: str | bool = False, metavar: str = "N,...") -> Any:
    return typer.Option(*flags, help=help, show_default=default, metavar=metavar)


EXAMPLE_MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
Texts = list[str] | None
_TOKENS = "32, or 16 for stand-ins"
_MODELS = (
    "A GGUF's path, hf:owner/repo/file.gguf, or hf:owner/repo to convert. like:NAME is a stand-in "
    f"for such a GGUF, or for one of {', '.join(TO_TRY)}. tiny:ARCHITECTURE is a tiny model."
)
Models = Annotated[
    Texts,
    listed("--model", "-m", help=_MODELS, default="a stand-in", metavar="MODEL,..."),
]
ModelsOfBisect = Annotated[
    Texts, listed("--model", "-m", help=_MODELS, default=EXAMPLE_MODEL, metavar="MODEL,...")
]
Types = Annotated[
    Texts, listed(help="Quantize first.", default="Q4_0 if converted", metavar="TYPE,...")
]
Generate = Annotated[
    Texts,
    listed("--generate", "--n-gen", "-n", help="Tokens to decode; 0 for none.", default=_TOKENS),
]
Prompt = Annotated[
    Texts,
    listed("--prompt", "--n-prompt", "-p", help="Tokens to prefill; 0 for none.", default="128"),
]
Threads = Annotated[Texts, listed("--threads", "-t", help="Threads.", default="llama-bench's")]
Depth = Annotated[
    Texts, listed("--depth", "--n-depth", "-d", help="Tokens that are in the context first.")
]
Ubatch = Annotated[Texts, listed("--ubatch-size", "-ub", help="Micro-batch sizes.")]
Args = Annotated[
    Texts,
    listed(
        help="More for the program. llama-bench's own flags, as in -fa 0,1, need no --args.",
        metavar="TEXT",
    ),
]
Line = Annotated[
    str | None,
    typer.Option(
        help="A line as you would paste it, that starts llama-server, llama-cli, llama-completion, "
        "llama-batched-bench or llama-bench.",
        metavar="TEXT",
    ),
]
Env = Annotated[Texts, listed(help="A variable for every side.", metavar="NAME=VALUE")]
Sides = Annotated[
    Texts,
    typer.Argument(
        metavar="[BASELINE] [CHANGE...]",
        help="Commits, patch files, pull/NUMBER or a checkout. Without any: what is "
        "uncommitted here.",
    ),
]
Baseline = Annotated[
    Texts,
    listed(help="The baseline: a commit, a patch or a checkout. May be repeated.", metavar="SIDE"),
]
Isa = Annotated[
    Texts,
    listed(
        help=f"Run the cases for other CPUs too: {ALL}, or some of {', '.join(INSTRUCTION_SETS)}.",
        default="Arm, for a change to its files alone",
        metavar="SET,...",
    ),
]
AllowUnreached = Annotated[
    bool, typer.Option("--allow-unreached", help="Accept changed code that never ran.")
]
Cmake = Annotated[
    Texts, listed("--cmake", "-D", help="An option of every build.", metavar="NAME=VALUE")
]
Repo = Annotated[
    str | None,
    typer.Option(help="A folder or a URL.", show_default="the llama.cpp here, or upstream"),
]
Save = Annotated[
    Path, typer.Option(help="Where to write the study: a YAML file of what to build and time.")
]
Margin = Annotated[
    str | None, typer.Option(help="A smaller difference is a tie.", show_default="2%")
]
TimingOnly = Annotated[
    bool, typer.Option("--timing-only", help="Do not check the output, or which code ran.")
]
Tolerance = Annotated[
    float | None, typer.Option(help="Accept a loss of precision, up to this KL divergence.")
]
AppendSummary = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Add the summary to this file too.")
]
Names = Annotated[
    Texts, listed(help="What to call the sides, the baseline first.", metavar="NAME,...")
]
Each = Annotated[
    bool, typer.Option("--each", help="Make each patch or commit a side of its own, and rank them.")
]
Calibration = Annotated[
    Path | None, typer.Option(help="Text for the imatrix.", show_default="half of llama.cpp's docs")
]
Evaluation = Annotated[
    Path | None, typer.Option(help="Text to judge quality on.", show_default="the other half")
]
Chunks = Annotated[int, typer.Option(min=1, help="Chunks of 512 tokens to use of each text.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Write the --save file, and stop.")]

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
    "as_json",
    "each",
    "slurm",
    "snakemake",
    "append_summary",
)


def instruction_sets(texts: Sequence[str] | None) -> list[str]:
    from llama_assay.commands import lists

    return lists.among(texts, "--isa", (ALL, *INSTRUCTION_SETS))


def read(reader: Callable[[str], float], text: str, flag: str) -> float:
    try:
        return reader(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def words(texts: Sequence[str] | None, flag: str = "--args") -> list[str]:
    try:
        return [word for text in texts or () for word in shlex.split(text)]
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def begin(label: str | None, store: Path | None) -> "Results":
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


def for_others(context: typer.Context, *left_out: str) -> Sequence[str]:
    found: list[str] = []
    for option in (
        each for each in context.command.params if each.name not in (*_LOCAL, *left_out)
    ):
        value, flag = context.params[str(option.name)], min(option.opts, key=len)
        for each in value if isinstance(value, list | tuple) else [value]:
            if each is True:
                found.append(flag)
            elif each is not None and each is not False:
                found += [f"{flag}={each}"] if str(each).startswith("-") else [flag, str(each)]
    return found


def sides(given: Mapping[str, Any]) -> "compare.Sides":
    from llama_assay.commands import lists
    from llama_assay.study.drafts import compare

    words, names = list(given["words"] or ()), lists.names(given["names"], "--names")
    return compare.Sides(
        words, list(given["baseline"] or ()), given["repo"], names, bool(given.get("each"))
    )


def checks(given: Mapping[str, Any]) -> dict[str, object]:
    """An experiment's keys for --timing-only and --tolerance."""
    if given["timing_only"]:
        return dict.fromkeys(("dispatch", "output", "reach"), False)
    return {"output": None if given["tolerance"] is None else {"tolerance": given["tolerance"]}}
