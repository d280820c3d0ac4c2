"""The `llama-assay` command. Each subcommand imports what it needs when it runs."""

import sys
import traceback
from typing import Annotated

import typer

from llama_assay import __version__
from llama_assay.commands import (
    bisect,
    compare,
    explain,
    fix,
    run,
    scan,
    start,
    store,
    tune,
    verify,
)
from llama_assay.errors import BROKEN, AssayError
from llama_assay.system import progress

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(compare.compare)
app.command()(compare.profile)
app.command()(bisect.bisect)
app.command()(tune.tune)
app.command()(start.init)
app.command(context_settings={"ignore_unknown_options": True})(run.run)
for command in (
    explain.explain,
    scan.scan,
    scan.audit,
    fix.fix,
    verify.verify,
    start.doctor,
    store.check,
    store.gc,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"llama-assay {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Is a change to llama.cpp really faster, is its output right, and which kernel ran?"""


def main() -> None:
    progress.outlive_readers()
    try:
        app(prog_name="llama-assay")
    except AssayError as error:
        typer.echo(f"llama-assay: {error}", err=True)
        sys.exit(error.exit_code)
    except OSError as error:
        typer.echo(f"llama-assay: {error}", err=True)
        sys.exit(BROKEN)
    except Exception:
        # Python's own exit code would read as a failed gate.
        traceback.print_exc()
        sys.exit(BROKEN)
