"""Running the baseline and the arm together under the hook, and reading what it found."""

import contextlib
import json
import os
import shlex
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from llama_assay.drivers.base import Start
from llama_assay.drivers.runner import Runner
from llama_assay.errors import MachineFault, StageError
from llama_assay.llamacpp import prose
from llama_assay.stages.hook.preload import ORDERS, NotAttached, hooked, preloading
from llama_assay.stages.output import AGAIN
from llama_assay.system import machine_faults
from llama_assay.system.process import Child, Command, Finished
from llama_assay.system.progress import Status
from llama_assay.text import redact
from llama_assay.verdicts.outputs import Failure, Pairing, Score, ScriptLine
from llama_assay.verdicts.precision import Difference, EqualNodes

_OTHER_SIDE_ENDED = 3
_SIDES, _ONE_WAY = ("baseline", "arm"), "one_way"
_AGAIN = """\
#!/bin/sh
# Runs the same comparison again. To debug the arm, put gdb --args before its program.
PAIR="$(mktemp -d)"
trap 'rm -r "$PAIR"' EXIT
cp {folder}/*.txt "$PAIR" && cd "$PAIR" && {pipes}mkdir baseline arm || exit
cp {baselines_hook} baseline && cp {arms_hook} arm || exit
for side in baseline arm; do printf 'script=.\\nside=%s\\n{one_way}' $side > $side/{orders}; done
{baseline} >/dev/null 2>&1{beside}
{arm} >/dev/null 2>arm.log || tail -n 5 arm.log
wait
echo "The arm's first operations that are off by 1e-9 or more, or else its logits that differ:"
grep -m 10 -E '"error": [1-9][0-9.]+e(\\+|-0)' arm.jsonl || grep '"unlike": [1-9]' arm.jsonl
"""


class ArmNotAttached(NotAttached):
    """The hook serves the baseline, and not the arm."""


class NotStarted(StageError):
    """One side has ended before its first batch."""

    def __init__(self, side: str, finished: Finished) -> None:
        super().__init__(finished.describe(f"before its first batch, the {side}"))
        self.finished = finished
        self.is_the_arms_crash = side == "arm" and (finished.status or -1) < 0


def write_script(lines: Sequence[ScriptLine], folder: Path) -> None:
    (folder / "script.txt").write_text("".join(f"{line.text}\n" for line in lines))
    (folder / "text.txt").write_text(prose.prose(), encoding="utf-8")


def run_pair(
    runner: Runner,
    starts: Sequence[Start],
    hooks: Sequence[Path],
    lines: Sequence[ScriptLine],
    *switches: str,
) -> Pairing:
    """`starts` are the baseline's and the arm's. `switches` are more orders for the hook."""
    if not any(start.launch.devices for start in starts):
        return _run(runner, starts, hooks, lines, switches)
    with contextlib.suppress(NotStarted, MachineFault):
        if not (pairing := _run(runner, starts, hooks, lines, switches)).failure:
            return pairing
    runner.context.log.note("again, one after the other, in case the card cannot hold both")
    pairing = _run(runner, starts, hooks, lines, (*switches, _ONE_WAY))
    return pairing.model_copy(update={"one_way": True})


def _run(
    runner: Runner,
    starts: Sequence[Start],
    hooks: Sequence[Path],
    lines: Sequence[ScriptLine],
    switches: Sequence[str],
) -> Pairing:
    log = runner.context.log
    write_script(lines, pair := runner.context.empty_folder())
    with contextlib.ExitStack() as held:
        commands = []
        for start, hook, side in zip(starts, hooks, _SIDES, strict=True):
            command = held.enter_context(runner.command(start))
            # The baseline waits for an arm that hangs, and must not be the first to be given up.
            timeout = (5 if side == "baseline" else 4) * (command.timeout or 600)
            orders = {"script": pair, "side": side, **dict.fromkeys(switches, 1)}
            commands.append(replace(hooked(command, hook, orders), timeout=timeout))
        in_its_way = _one_after_the_other if _ONE_WAY in switches else _side_by_side
        finished = in_its_way(commands, pair, lambda: log.progress.show(progress_of(pair, lines)))
    for command, each in zip(commands, finished, strict=True):
        log.command(command)
        log.result(each)
    for side, each in zip(_SIDES, finished, strict=True):
        machine_faults.check(each, f"the {side}", pair)
        if each.fault and _ONE_WAY not in switches and machine_faults.lacked_memory(each):
            ending = each.describe(f"the {side}")
            raise MachineFault(f"the output check runs both sides at once, and {ending}")
    return _read(pair, lines, *finished)


def _side_by_side(
    commands: Sequence[Command], pair: Path, show: Callable[[], None]
) -> list[Finished]:
    for pipe in ("up", "down"):
        os.mkfifo(pair / pipe)
    with contextlib.ExitStack() as held:
        children = [held.enter_context(Child(command)) for command in commands]
        while all(child.alive for child in children):
            for child in children:
                child.watch(seconds=0.02)
            show()
        return _ended(children, pair)


def _one_after_the_other(
    commands: Sequence[Command], pair: Path, show: Callable[[], None]
) -> list[Finished]:
    finished = []
    (results := pair / "down").touch()
    for command in commands:
        with Child(command) as child:
            while child.alive:
                child.watch(seconds=0.5)
                show()
            finished.append(child.finish())
    results.unlink()
    return finished


def _ended(children: Sequence[Child], pair: Path) -> list[Finished]:
    """One side has ended. If it never attached, the other would wait for it for ever."""
    attached = [has_attached(pair, side) for side in _SIDES]
    if all(attached):
        return [child.finish() for child in children]
    found = []
    for child, side in zip(children, _SIDES, strict=True):
        # Whether the baseline could have been watched must not depend on which side loads faster.
        while child.alive and side == "baseline" and not has_attached(pair, side):
            child.watch(seconds=0.02)
        waiting = child.alive
        child.end()
        found.append(
            replace(child.finish(), fault=None, status=None) if waiting else child.finish()
        )
    return found


def progress_of(pair: Path, lines: Sequence[ScriptLine]) -> Status:
    """Without a total, since the lines are too unlike to tell the time that is left."""
    number = max((event.get("line", 0) for event in events(pair, "baseline")), default=0)
    return Status(f"step {number + 1} of {len(lines)}: {lines[number].section}")


def write_again(
    runner: Runner,
    starts: Sequence[Start],
    hooks: Sequence[Path],
    pairing: Pairing,
    folder: Path,
) -> None:
    """`folder` gets what it takes to run this pair again."""
    draft = runner.context.draft

    def kept(word: str) -> str:
        if word.startswith(str(draft.scratch)) and Path(word).is_file():
            word = str(shutil.copy(word, folder))
        return redact(word.replace(str(draft.folder), str(draft.artifact)))

    def line(start: Start, hook: Path, side: str) -> str:
        with runner.command(start) as plain:
            command: Command = preloading(plain, [Path(side, hook.name)])
        env = [f"{k}={value}" for k, value in command.env.items() if k not in ("HOME", "TMPDIR")]
        return f"env -i {shlex.join(map(kept, (*env, *command.argv)))}"

    write_script(pairing.lines, folder)
    baseline, arm = map(line, starts, hooks, _SIDES)
    text = _AGAIN.format(
        folder=shlex.quote(kept(str(folder))),
        baselines_hook=shlex.quote(str(hooks[0])),
        arms_hook=shlex.quote(str(hooks[1])),
        orders=ORDERS,
        pipes="" if pairing.one_way else "mkfifo up down && ",
        one_way=rf"{_ONE_WAY}=1\n" if pairing.one_way else "",
        beside="" if pairing.one_way else " &",
        baseline=baseline,
        arm=arm,
    )
    (folder / AGAIN).write_text(text, encoding="utf-8")


def events(folder: Path, side: str) -> Iterator[dict[str, Any]]:
    with contextlib.suppress(FileNotFoundError), (folder / f"{side}.jsonl").open("rb") as lines:
        yield from (json.loads(line) for line in lines if line.endswith(b"}\n"))


def has_attached(folder: Path, side: str) -> bool:
    return any(events(folder, side))


def _read(pair: Path, lines: Sequence[ScriptLine], theirs: Finished, ours: Finished) -> Pairing:
    said = {name: value for event in events(pair, "baseline") for name, value in event.items()}
    own, differences, scores = dict[str, Any](), [], {}
    equal, unpaired = Counter[tuple[int, str, str, str]](), Counter[str]()
    for event in events(pair, "arm"):
        if "op" in event and event["error"]:
            differences.append(Difference(line=own["line"], halves=said["halves"], **event))
        elif "op" in event:
            equal[own["line"], event["op"], event["type"], event["shape"]] += 1
        elif "unpaired" in event:
            unpaired[event["unpaired"]] += 1
        elif "scored" in event:
            scores[own["line"]] = Score(**event)
        else:
            own |= event
    _require_attached(said, own, theirs, ours)
    unwatched = said.get("unwatched") or own.get("unwatched", "")
    if "done" in own and not (differences or equal or unwatched):
        unwatched = "the hook saw no operation"
    return Pairing(
        lines=tuple(lines),
        differences=tuple(differences),
        equal=tuple(
            EqualNodes(line=line, op=op, type=kind, shape=shape, count=count)
            for (line, op, kind, shape), count in equal.items()
        ),
        unpaired=unpaired,
        scores=scores,
        unwatched=unwatched,
        baseline_unwatched="unwatched" in said,
        fused=bool(said.get("fused") or own.get("fused")),
        other_batches="other_batches" in own,
        other_state="other_state" in own,
        failure=None if "done" in own else _failure(said, own, theirs, ours),
    )


def _require_attached(
    said: dict[str, Any], own: dict[str, Any], theirs: Finished, ours: Finished
) -> None:
    if not (said and own):
        for side, each in zip(_SIDES, (theirs, ours), strict=True):
            if each.fault:
                raise NotStarted(side, each)
        kind = ArmNotAttached if said else NotAttached
        raise kind("single operations cannot be watched, as in a static build")
    if "unalike" in own:
        raise NotAttached("the card holds one side at a time, and their batches differ")
    if "line" not in said and "refused" in said:
        raise NotAttached(f"single operations cannot be watched, since {said['refused']}")


def _failure(
    said: dict[str, Any], own: dict[str, Any], theirs: Finished, ours: Finished
) -> Failure:
    line, text = own.get("line", 0), redact(own.get("refused") or ours.describe("it"))
    if "unshared" in own:
        return Failure(kind="cannot load the depth", line=line, text=text)
    if "done" not in said and ("refused" in said or theirs.status != _OTHER_SIDE_ENDED):
        text = redact(said.get("refused") or theirs.describe("it"))
        return Failure(kind="baseline", line=line, text=text)
    return Failure(kind="while paired" if own.get("paired") else "arm", line=line, text=text)
