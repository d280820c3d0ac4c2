"""The `llama-assay` command. Each subcommand imports what it needs when it runs."""

import contextlib
import math
import sys
import time
import traceback
from typing import Annotated

import typer

from llama_assay import __version__
from llama_assay.commands import (
    answers,
    bench_flags,
    bisect,
    compare,
    explain,
    fix,
    ops,
    quant,
    run,
    scan,
    start,
    store,
    tune,
    verify,
)
from llama_assay.errors import BAD_INPUT, BROKEN, AssayError
from llama_assay.system import progress
from llama_assay.text import hide_tokens_of

_WITH_A_SUMMARY = ("compare", "ops", "profile", "bisect", "tune", "run", "quant", "fix", "verify")
_INTERRUPTED = 130

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(compare.compare)
app.command()(ops.ops)
app.command()(compare.profile)
app.command()(bisect.bisect)
app.command()(tune.tune)
app.command()(start.init)
app.command(context_settings={"ignore_unknown_options": True})(run.run)
for command in (
    answers.log,
    answers.merge,
    explain.explain,
    scan.scan,
    scan.audit,
    fix.fix,
    quant.quant,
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
    hide_tokens_of(sys.argv)
    began, code = time.time(), _exit_code()
    if code in (BAD_INPUT, BROKEN, _INTERRUPTED) and set(sys.argv[1:2]) & set(_WITH_A_SUMMARY):
        _withdraw_summary(math.inf if code == BAD_INPUT else began)
    sys.exit(code)


def _exit_code() -> int | str | None:
    try:
        app(bench_flags.gathered(sys.argv[1:]), prog_name="llama-assay")
    except SystemExit as ending:
        return ending.code
    except AssayError as error:
        progress.tell(str(error))
        return error.exit_code
    except OSError as error:
        progress.tell(str(error))
    except Exception:
        # Python's own exit code would read as a failed gate.
        traceback.print_exc()
    return BROKEN


def _withdraw_summary(if_before: float) -> None:
    """Or a script would post the last run's answer as this one's."""
    from llama_assay.report import published
    from llama_assay.store.results import Results
    from llama_assay.system import locks

    results = Results()
    with contextlib.suppress(OSError, AssayError):
        is_stale = published.table(results, "artifacts").stat().st_mtime < if_before
        if is_stale and not locks.is_held(results.lock):
            published.expire(results)
            results.for_scripts.unlink(missing_ok=True)
            results.summary.unlink()
