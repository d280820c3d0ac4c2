"""The options that several commands have. Those of a run reach its jobs as variables."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from llama_assay.errors import InputError
from llama_assay.system import variables

Store = Annotated[
    Path | None,
    typer.Option(metavar="FOLDER", help="Shared folder for builds and results. It is remembered."),
]
Label = Annotated[
    str | None, typer.Option(help="Measure again under this name. Earlier results are kept.")
]
Slurm = Annotated[bool, typer.Option("--slurm", help="Send the jobs to SLURM.")]
Json = Annotated[bool, typer.Option("--json", help="Print summary.json, and nothing else.")]
Verbose = Annotated[bool, typer.Option("--verbose", help="Show Snakemake's output too.")]


def use_store(store: Path | None) -> None:
    if store is not None:
        os.environ[variables.STORE] = str(store.absolute())


def use_label(label: str | None) -> None:
    if label is None:
        return
    if not label.strip():
        raise InputError("--label needs some text")
    os.environ[variables.LABEL] = label


def assignments(texts: Sequence[str] | None, option: str) -> dict[str, str]:
    if wrong := [text for text in texts or () if text.find("=") < 1]:
        raise InputError(f"write {option} as NAME=VALUE, not {wrong[0]!r}")
    return dict(text.split("=", 1) for text in texts or ())
