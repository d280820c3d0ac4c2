"""Running the baseline and the arm side by side under the hook, and reading what it found."""

import contextlib
import json
import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from llama_assay.drivers.base import Start
from llama_assay.errors import Mishap, StageError
from llama_assay.llamacpp import prose
from llama_assay.plan.context import Context
from llama_assay.stages.hook.preload import NotAttached, preloaded
from llama_assay.stages.output import AGAIN
from llama_assay.stages.output.script import ScriptLine
from llama_assay.system import mishaps
from llama_assay.system.process import Child, Command, Finished
from llama_assay.system.progress import Step
from llama_assay.text import redact
from llama_assay.verdicts.precision import Difference

_OTHER_SIDE_ENDED = "exited with status 3"
_BASELINE_FAILS = "the baseline fails"
_SIDES = ("the baseline", "the arm")
_AGAIN = """\
#!/bin/sh
# Runs the same comparison again. To debug the arm, put gdb --args before its program.
export PAIR="$(mktemp -d)"
trap 'rm -r "$PAIR"' EXIT
cp {folder}/*.txt "$PAIR" && cd "$PAIR" && mkfifo up down || exit
{baseline} >/dev/null 2>&1 &
{arm} >/dev/null 2>arm.log || tail -n 5 arm.log
wait
echo "The arm's first operations that are off by 1e-9 or more, or else its logits that differ:"
grep -m 10 -E '"error": [1-9][0-9.]+e(\\+|-0)' arm.jsonl || grep '"unlike": [1-9]' arm.jsonl
"""


class Unshared(Exception):
    """The arm cannot load the context that the baseline has saved."""


@dataclass
class Events:
    """What the arm's side reported, by the script's lines."""

    differences: list[Difference] = field(default_factory=list)
    scores: dict[int, dict[str, float]] = field(default_factory=dict)
    blind: str = ""
    arm_alone_is_blind: bool = False
    recut: bool = False
    """Whether the two cut a batch into other pieces, which alone changes the last bits."""
    line: int = 0
    failure: str = ""
    """How the arm ended, if not at the script's end."""
    unchecked: str = ""

    def blamed(self, control: "Events") -> "Events":
        """A crash is not the arm's if the baseline, run against itself, can have one too."""
        if control.failure:
            return replace(self, failure="", unchecked=f"{_BASELINE_FAILS}: {control.failure}")
        if control.unchecked.startswith(_BASELINE_FAILS):
            return replace(self, failure="", unchecked=control.unchecked)
        return self


def run_pair(
    starts: Sequence[Start], hooks: Sequence[Path], lines: Sequence[ScriptLine], folder: Path
) -> Events:
    """`starts` are the baseline's and the arm's. `folder` gets what it takes to run this again."""
    runner, log = starts[0].runner, starts[0].runner.context.log
    (folder / "script.txt").write_text("".join(f"{line.text}\n" for line in lines))
    (folder / "text.txt").write_text(prose.prose(), encoding="utf-8")
    pair = Path(shutil.copytree(folder, runner.context.empty_folder(), dirs_exist_ok=True))
    for pipe in ("up", "down"):
        os.mkfifo(pair / pipe)
    env = {"LLAMA_ASSAY_PAIR": str(pair)}
    if any(start.launch.devices for start in starts):
        env["LLAMA_ASSAY_LOGITS_ONLY"] = "1"
    with contextlib.ExitStack() as held:
        commands = [
            _hooked(held.enter_context(runner.command(start)), hook, side, env)
            for start, hook, side in zip(starts, hooks, ("baseline", "arm"), strict=True)
        ]
        _write_again(commands, folder, runner.context)
        children = [held.enter_context(Child(command)) for command in commands]
        while all(child.alive for child in children):
            for child in children:
                child.watch(seconds=0.02)
            log.progress.show(progress_of(pair, lines))
        # One that waits for a side which never attached would wait for ever.
        attached = all(any(_events(pair, side)) for side in ("baseline", "arm"))
        waiting = [child for child in children if child.alive and not attached]
        for child in waiting:
            child.end()
        finished = [
            replace(c.finish(), fault=None) if c in waiting else c.finish() for c in children
        ]
    for command, each in zip(commands, finished, strict=True):
        log.command(command)
        log.result(each)
    for who, each in zip(_SIDES, finished, strict=True):
        mishaps.check(each, who, folder)
        if each.fault and mishaps.lacked_memory(each):
            raise Mishap(f"the output check runs both sides at once, and {each.describe(who)}")
    return _read(pair, *finished)


def progress_of(pair: Path, lines: Sequence[ScriptLine]) -> Step:
    """Without a total, since the lines are too unlike to tell the time that is left."""
    number = max((event.get("line", 0) for event in _events(pair, "baseline")), default=0)
    return Step(f"step {number + 1} of {len(lines)}: {lines[number].section}")


def _hooked(command: Command, hook: Path, side: str, env: dict[str, str]) -> Command:
    # Two processes share the cores, so an idle thread has to sleep.
    env = env | {"OMP_WAIT_POLICY": "passive", "LLAMA_ASSAY_SIDE": side}
    # The baseline waits for an arm that hangs, and must not be the first to be given up.
    timeout = (5 if side == "baseline" else 4) * (command.timeout or 600)
    return replace(preloaded(command, [hook], env), timeout=timeout)


def _write_again(commands: Sequence[Command], folder: Path, context: Context) -> None:
    def kept(word: str) -> str:
        if word.startswith(str(context.draft.scratch)) and Path(word).is_file():
            word = str(shutil.copy(word, folder))
        return redact(word.replace(str(context.draft.folder), str(context.draft.artifact)))

    def line(command: Command) -> str:
        passing = ("HOME", "TMPDIR", "LLAMA_ASSAY_PAIR")
        env = [f"{name}={value}" for name, value in command.env.items() if name not in passing]
        return f'env -i LLAMA_ASSAY_PAIR="$PAIR" {shlex.join(map(kept, (*env, *command.argv)))}'

    baseline, arm = map(line, commands)
    text = _AGAIN.format(folder=shlex.quote(kept(str(folder))), baseline=baseline, arm=arm)
    (folder / AGAIN).write_text(text, encoding="utf-8")


def _events(pair: Path, side: str) -> Iterator[dict[str, Any]]:
    with contextlib.suppress(FileNotFoundError), (pair / f"{side}.jsonl").open("rb") as lines:
        yield from (json.loads(line) for line in lines if line.endswith(b"}\n"))


def _read(pair: Path, theirs: Finished, ours: Finished) -> Events:
    said = {name: value for event in _events(pair, "baseline") for name, value in event.items()}
    found, own = Events(blind=said.get("blind", "")), dict[str, Any]()
    halves = bool(said.get("halves"))
    for event in _events(pair, "arm"):
        if "op" in event:
            found.differences.append(Difference(line=own["line"], halves=halves, **event))
        elif "scored" in event:
            found.scores[own["line"]] = event
        else:
            own |= event
    if not (said and own):
        for who, each in zip(_SIDES, (theirs, ours), strict=True):
            if each.fault:
                raise StageError(each.describe(f"before its first batch, {who}"))
        raise NotAttached("single operations cannot be watched, as in a static build")
    if own.get("refused") == "unshared":
        raise Unshared
    if "line" not in said and "refused" in said:
        raise NotAttached(f"single operations cannot be watched, since {said['refused']}")
    found.arm_alone_is_blind = "blind" in own and not found.blind
    found.blind = found.blind or own.get("blind", "")
    found.recut, found.line = "recut" in own, own.get("line", 0)
    if "done" in own:
        if not (found.differences or found.blind):
            found.blind = "the hook saw no operation, as when they run on a GPU"
        return found
    if "done" not in said and ("refused" in said or theirs.fault != _OTHER_SIDE_ENDED):
        found.unchecked = f"{_BASELINE_FAILS}: {said.get('refused') or theirs.describe('it')}"
    elif own.get("paired"):
        # It has just run the same batches without the hook's handling its results.
        found.unchecked = f"only while its operations were compared, {ours.describe('it')}"
    else:
        found.failure = own.get("refused") or ours.describe("it")
    return found
