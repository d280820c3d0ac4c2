"""Starting a program with the hook in it, and reading what the hook has counted there.

The program's variables are the same whatever the hook is to do, so that it cannot tell a check from
a timed run by them. The orders stand in a file, which the hook deletes. turns/orders.c reads it.
"""

import itertools
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from llama_assay.drivers.base import Work
from llama_assay.plan.context import Context
from llama_assay.stages.hook import CONTENTS, LIBRARY, HookContents
from llama_assay.store.keys import Ref
from llama_assay.system.native import os_side
from llama_assay.system.process import Command

ORDERS = "orders.txt"
_WORK = "work.txt"
# Where there is no other library to load, these are further names for the hook.
_OTHERS = ("libllama-assay-1.so", "libllama-assay-2.so")


class NotAttached(Exception):
    pass


def library(hook: Ref, context: Context) -> Path:
    return context.folder(hook) / LIBRARY


def library_for_graphs(hook: Ref | None, context: Context) -> Path:
    """Raises NotAttached if it has only the layer that takes turns."""
    if hook is None:
        raise NotAttached("the hook needs a build with libllama, and a C compiler")
    if why := HookContents.read(context.folder(hook) / CONTENTS).why_no_graphs:
        raise NotAttached(why)
    return library(hook, context)


def has_graphs(hook: Ref, context: Context) -> bool:
    return not HookContents.read(context.folder(hook) / CONTENTS).why_no_graphs


def hooked(
    command: Command, hook: Path, orders: Mapping[str, object], others: Sequence[Path] = ()
) -> Command:
    """It keeps its files below the command's own folder. `others` are libraries to load with it."""
    assert command.cwd
    (folder := command.cwd / ".hook").mkdir()
    shutil.copy(hook, folder / LIBRARY)
    (folder / ORDERS).write_text("".join(f"{name}={value}\n" for name, value in orders.items()))
    for name, other in itertools.zip_longest(_OTHERS, others, fillvalue=LIBRARY):
        (folder / name).symlink_to(other)
    return preloading(command, [folder / name for name in (LIBRARY, *_OTHERS)])


def preloading(command: Command, libraries: Sequence[Path]) -> Command:
    own = os_side.preloading(libraries)
    env = {name: ":".join(filter(None, (own[name], command.env.get(name)))) for name in own}
    return replace(command, env={**command.env, **env})


def _lines(folder: Path) -> list[list[str]]:
    file = folder / _WORK
    return [line.split() for line in file.read_text().splitlines()] if file.exists() else []


def read_work(folder: Path, tokens: int) -> Work | None:
    """`folder` is that of the order `work`, and the last `tokens` are timed by themselves."""
    stretches: list[list[tuple[int, int]]] = [[]]
    for kind, *words in _lines(folder):
        if kind == "clear":
            stretches.append([])
        elif kind == "graph" and len(words) == 2:
            stretches[-1].append((int(words[0]), int(words[1])))
        elif kind == "wait" and words and stretches[-1]:
            count, took = stretches[-1][-1]
            stretches[-1][-1] = (count, took + int(words[0]))
    if not (stretches := list(filter(None, stretches))):
        return None
    nanoseconds = 0
    for count, took in reversed(stretches[-1]):
        tokens -= count
        nanoseconds += took if tokens >= 0 else 0
    counts = tuple(sum(count for count, _ in graphs) for graphs in stretches)
    whole = sum(took for _, took in stretches[-1])
    return Work(stretches=counts, seconds=whole / 1e9, last_seconds=nanoseconds / 1e9)


def read_types(folder: Path) -> set[str]:
    """Those that the CPU has computed with, if the order `types` was given too."""
    return {words[0] for kind, *words in _lines(folder) if kind == "type"}
