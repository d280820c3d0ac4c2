"""`llama-assay verify`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from llama_assay.commands import options
from llama_assay.errors import InputError
from llama_assay.llamacpp import building

_DRIVERS = {building.BENCH: "bench", building.COMPLETION: "completion", building.CLI: "completion"}


def verify(
    program: Annotated[
        str,
        typer.Argument(
            help="llama-bench, llama-completion or llama-cli: a path, or a name on PATH."
        ),
    ],
    model: Annotated[
        str, typer.Argument(help="A GGUF: a path, or hf:owner/repo@revision/file.gguf.")
    ],
    args: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- ARGS]", help="More arguments for the program."),
    ] = None,
    threads: Annotated[int | None, typer.Option(min=1, help="Passed as -t.")] = None,
    env: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A variable for the program.")
    ] = None,
    expect: Annotated[
        list[str] | None, typer.Option(metavar="FAMILY", help="Fail unless both phases enter it.")
    ] = None,
    forbid: Annotated[
        list[str] | None, typer.Option(metavar="FAMILY", help="Fail if a phase enters it.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(help="Where to keep the study that does all this.")
    ] = None,
) -> None:
    """Show which kernels a llama.cpp that others built holds, selects and enters."""
    from llama_assay.commands.outcome import show_and_exit
    from llama_assay.store.results import Results
    from llama_assay.study.drafts import saving
    from llama_assay.workflow.run import run

    path = Path(shutil.which(program) or program).absolute()
    path = path / building.BENCH if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"there is no program {path}")
    if path.name not in _DRIVERS:
        raise InputError(f"{path} is none of the programs {', '.join(_DRIVERS)}")
    experiment = {
        "driver": _DRIVERS[path.name],
        "program": None if path.name == building.BENCH else path.name,
        "timed": False,
        "workloads": {"decode": {"generate": 8}, "prefill": {"prompt": 128}},
        "arms": {path.name: {"build": "theirs", "model": "model"}},
        "threads": threads,
        "args": args,
        "env": options.assignments(env, "--env"),
        "expect": {"enters": expect or [], "never_enters": forbid or []},
    }
    save = save or Results().work / "verify.yaml"
    study: dict[str, object] = {
        "builds": {"theirs": {"path": str(path.parent)}},
        "models": {"model": saving.model_entry(model, save)},
        "experiments": {"verify": {k: v for k, v in experiment.items() if v is not None}},
    }
    show_and_exit(run(saving.save_study(study, save)), {})
