"""`llama-assay scan` and `llama-assay audit`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from llama_assay.commands.options import assignments
from llama_assay.errors import InputError

Cpu = Annotated[
    str | None,
    typer.Option(
        help="avx2, avx512, amx, neoverse-n1, neoverse-n2, neoverse-v1, sme or sme2.",
        show_default="this CPU",
    ),
]
Commit = Annotated[
    str | None, typer.Option(help="A commit of llama.cpp.", show_default="the newest known")
]
Cmake = Annotated[
    list[str] | None,
    typer.Option(
        "--cmake",
        "-D",
        metavar="NAME=VALUE",
        help="An option of the build. On Arm, GGML_CPU_KLEIDIAI=ON is assumed.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print a JSON list, one entry for each model.")]
Jobs = Annotated[int, typer.Option(min=1, max=64, help="Models to read at once.")]


def scan(
    models: Annotated[
        list[str],
        typer.Argument(metavar="FILE_OR_URL...", help="Files, URLs or hf:owner/repo/file.gguf."),
    ],
    cpu: Cpu = None,
    commit: Commit = None,
    cmake: Cmake = None,
    as_json: Json = False,
    jobs: Jobs = 8,
) -> None:
    """Tell which fast kernels a GGUF reaches, from its header alone."""
    _show(models, cpu, commit, cmake or [], jobs, as_json=as_json, one_table=False)


def audit(
    models: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="MODEL_OR_LIST...",
            help="Files, folders, URLs, hf:owner/repo, or .txt lists of them.",
        ),
    ] = None,
    lists: Annotated[
        list[Path] | None, typer.Option("--list", help="A list of models, one a line.")
    ] = None,
    cpu: Cpu = None,
    commit: Commit = None,
    cmake: Cmake = None,
    as_json: Json = False,
    jobs: Jobs = 8,
) -> None:
    """Scan many models, or whole repositories, into one table."""
    from llama_assay.llamacpp.scan.references import is_remote, read_model_list

    references: list[str] = []
    for model in models or []:
        is_list = model.lower().endswith(".txt") and not is_remote(model)
        references += read_model_list(Path(model)) if is_list else [model]
    for path in lists or []:
        references += read_model_list(path)
    if not references:
        raise InputError("name a model, a repository (hf:owner/repo) or a list (--list FILE)")
    _show(references, cpu, commit, cmake or [], jobs, as_json=as_json, one_table=True)


def _show(
    references: Sequence[str],
    cpu_name: str | None,
    commit: str | None,
    cmake: Sequence[str],
    jobs: int,
    *,
    as_json: bool,
    one_table: bool,
) -> None:
    from llama_assay.llamacpp.building import fastest_options
    from llama_assay.llamacpp.fastpaths import NEWEST
    from llama_assay.llamacpp.fastpaths_cpu import TargetCpu
    from llama_assay.llamacpp.scan import presentation
    from llama_assay.llamacpp.scan.audit import audit as scan_all
    from llama_assay.llamacpp.scan.prediction import predict
    from llama_assay.system.native import os_side

    if cpu_name is None:
        host = os_side.cpu()
        cpu = TargetCpu.from_features(host.machine, host.features)
    else:
        cpu = TargetCpu.named(cpu_name)
    commit = commit or NEWEST.commit
    options = fastest_options(cpu.machine)
    options |= {n.partition(":")[0]: v for n, v in assignments(cmake, "--cmake").items()}

    results = [
        (row, predict(row.scanned, cpu, commit, options) if row.scanned else None)
        for row in scan_all(references, jobs=jobs)
    ]
    if as_json:
        typer.echo(json.dumps([presentation.as_json(*result) for result in results], indent=2))
    else:
        build = " ".join(f"{name}={value}" for name, value in options.items())
        setting = (
            f"For {cpu.name} ({' '.join((cpu.machine, *cpu.features))}), "
            f"llama.cpp {commit[:12]}, built with {build or 'the defaults'}."
        )
        typer.echo(presentation.printable(setting) + "\n")
        if one_table:
            typer.echo(presentation.audit_table(results))
        else:
            typer.echo("\n\n".join(presentation.describe(*result) for result in results))
    if any(row.error for row, _ in results):
        raise typer.Exit(2)
