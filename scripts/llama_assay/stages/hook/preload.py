"""Starting a program with the hook in it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llama_assay.plan.context import Context
from llama_assay.stages.hook import LIBRARY, UNAVAILABLE
from llama_assay.store.keys import Ref
from llama_assay.system.native import os_side
from llama_assay.system.process import Command


class NotAttached(Exception):
    pass


def library(hook: Ref | None, context: Context) -> Path:
    if hook is None:
        raise NotAttached("the hook needs a build's source")
    if (problem := context.folder(hook) / UNAVAILABLE).exists():
        raise NotAttached(problem.read_text(encoding="utf-8"))
    return context.folder(hook) / LIBRARY


def preloaded(command: Command, libraries: Sequence[Path], settings: dict[str, str]) -> Command:
    own = os_side.preloading(libraries)
    env = {name: ":".join(filter(None, (own[name], command.env.get(name)))) for name in own}
    return replace(command, env={**command.env, **env, **settings})
