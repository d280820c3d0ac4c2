"""Counting entries in an emulated run, from QEMU's log of the blocks that it executes."""

import re
import signal
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from llama_assay.drivers.base import Start
from llama_assay.drivers.runner import Runner
from llama_assay.errors import StageError
from llama_assay.stages.dispatch import symbols
from llama_assay.stages.dispatch.counts import Stretch, Timeline
from llama_assay.system import environment, process
from llama_assay.system.process import Command, Finished
from llama_assay.system.symbols import readable

_EMULATOR_WORDS = 3
_FUNCTION = re.compile(r"^ *\d+: ([0-9a-f]+) +(\w+) FUNC +\w+ +\w+.*? \d+ (\S+)$", re.M)
# A block that QEMU leaves before its first instruction is logged again when it really runs.
_EVENT = re.compile(
    rb"Trace \d+: \S+ \[[0-9a-f]+/(?P<entered>[0-9a-f]+)/"
    rb"|Stopped execution of TB chain before \S+ \[(?P<left>[0-9a-f]+)\]"
    rb"|--- SIGILL .*si_addr=0x(?P<illegal>[0-9a-f]+)"
    rb"|(?P<starts>\bexecve(at)?\()"
)


def trace(
    command: Command, patterns: tuple[str, ...], runner: Runner, start: Start
) -> tuple[Timeline, Finished]:
    """`command` starts with the emulator and its CPU."""
    context, marks = runner.context, runner.driver.marks
    emulator, program = command.argv[:_EMULATOR_WORDS], command.argv[_EMULATOR_WORDS:]
    listing = _listing(program[0])
    functions = [(name, int(at, 16), int(size, 0)) for at, size, name in _FUNCTION.findall(listing)]
    addressed = [(name, f"{at:x}") for name, at, _ in functions]
    names = {int(at, 16): name for at, name in symbols.choose(addressed, patterns).items()}
    marked = {at: name for name, at, _ in functions if name in marks}
    problem = _obstacle(listing, len(functions), len(names))
    log = context.empty_folder() / "qemu.log"
    watched = ",".join(f"0x{at:x}+1" for at in sorted({*names, *marked}))
    # Chained blocks run without a line in the log.
    flags = ("-d", "strace") if problem else ("-d", "exec,nochain,strace", "-dfilter", watched)
    argv = (*emulator, *flags, "-D", str(log), *program)
    finished = context.log.attempt(replace(command, argv=argv))
    if not log.is_file():
        raise StageError(finished.describe("the emulator"))
    with log.open("rb") as lines:
        stretches, illegal, starts_another = _read(lines, names, marked)
    if starts_another:
        problem = symbols.STARTS_ANOTHER
    died = finished.status == -signal.SIGILL
    timeline = Timeline(
        symbols=dict.fromkeys(sorted(names.values()), True),
        stretches=stretches,
        untraceable=problem,
        fault=finished.fault,
        illegal_in=_function_at(None if problem else illegal, functions) if died else None,
    )
    return timeline, finished


def _listing(program: str) -> str:
    argv = ("readelf", "--wide", "--file-header", "--syms", "--", program)
    listed = process.run(Command(argv, environment.for_arm(Path("/"))))
    if listed.fault or "AArch64" not in listed.stdout[:2000]:
        raise StageError(f"{program} is no Arm64 program; give its build a cross toolchain")
    return listed.stdout


def _obstacle(listing: str, functions: int, matches: int) -> str | None:
    if not re.search(r"Type: +EXEC", listing) or "'.dynsym'" in listing:
        return "under emulation only a program linked with -static has known addresses"
    if not functions:
        return "the program is stripped of its symbols"
    if matches > symbols.MAX_EMULATED:
        return f"more than {symbols.MAX_EMULATED} symbols match"
    return None if matches else symbols.NO_MATCH


def _read(
    lines: Iterable[bytes], names: dict[int, str], marks: dict[int, str]
) -> tuple[tuple[Stretch, ...], int | None, bool]:
    stretches: list[tuple[str, Counter[str]]] = [("", Counter())]
    illegal, starts_another = None, False
    for event in (event for line in lines for event in _EVENT.finditer(line)):
        if event["starts"]:
            starts_another = True
        elif event["illegal"]:
            illegal = int(event["illegal"], 16)
        else:
            address, entered = int(event["entered"] or event["left"], 16), bool(event["entered"])
            if address in marks and entered:
                stretches.append((marks[address], Counter()))
            if address in names:
                stretches[-1][1][names[address]] += 1 if entered else -1
            if address in marks and not entered:
                undone = stretches.pop()
                stretches[-1][1].update(undone[1])
    made = tuple(Stretch(mark=mark, hits=+hits) for mark, hits in stretches)
    return made, illegal, starts_another


def _function_at(address: int | None, functions: Sequence[tuple[str, int, int]]) -> str:
    if address is not None:
        for name, start, size in functions:
            if start <= address < start + size:
                return readable([name])[0]
    return "a function without a name"
