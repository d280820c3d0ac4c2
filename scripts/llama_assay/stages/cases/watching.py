"""Which counters tell that a case has entered the changed code."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from llama_assay.llamacpp.backends import bears_on
from llama_assay.plan.context import Context
from llama_assay.stages.counted import hunks, tables
from llama_assay.stages.counted.counters import Instruments
from llama_assay.stages.counted.evidence import ReachEvidence
from llama_assay.stages.counted.hunks import Hunk
from llama_assay.system import environment
from llama_assay.system.process import Command

_COUNTER_BYTES = 8


def changed_hunks(evidence: ReachEvidence, backends: Sequence[str]) -> list[Hunk]:
    found = filter(evidence.change.is_counted, hunks.read_hunks(evidence.change.diff))
    return [hunk for hunk in found if bears_on(hunk.file, backends)]


def _changed_symbols(
    evidence: ReachEvidence, changed: Sequence[Hunk], instruments: Instruments
) -> set[str]:
    """The functions that hold a changed line, or use a changed macro, constant or table's row."""
    places, names = set[tuple[str, int]](), set[str]()
    for hunk in (each for each in changed if each.place not in evidence.change.kernels_of):
        code = evidence.code(hunk.file)
        places |= {(hunk.file, line) for line in hunks.changed_code(hunk, code)}
        is_inside = any(each.holds(hunk.line) for each in evidence.change.functions_in(hunk.file))
        if not is_inside and (declared := hunks.declared_name(hunk, code)):
            own = {name for row in tables.changed_rows(hunk, code, declared) for name in row.names}
            names |= (own := own & {each.bare_name for _, each in instruments.symbols})
            places |= set() if own else set(_uses(hunks.aliases(declared, code), evidence))
    files = {file for file, _ in places}
    return {
        symbol
        for symbol, each in instruments.symbols
        if each.bare_name in names
        or (
            each.file in files
            and any((each.file, n) in places for n in range(each.first, each.last + 1))
        )
    }


def _callers(symbols: set[str], evidence: ReachEvidence, instruments: Instruments) -> set[str]:
    """In the same files. What they branch on leads to a kernel that few cases enter."""
    changed = [each for symbol, each in instruments.symbols if symbol in symbols]
    files, uses = (
        {each.file for each in changed},
        set(_uses({e.bare_name for e in changed}, evidence)),
    )
    return {
        symbol
        for symbol, each in instruments.symbols
        if each.file in files
        and any((each.file, n) in uses for n in range(each.first + 1, each.last + 1))
    } - symbols


def _uses(names: set[str], evidence: ReachEvidence) -> Iterator[tuple[str, int]]:
    named = re.compile(rf"\b({'|'.join(map(re.escape, names))})\b")
    for file, code in evidence.files.items():
        yield from ((file, number) for number, text in enumerate(code) if named.search(text))


def kernel_keys(evidence: ReachEvidence, changed: Sequence[Hunk]) -> list[str]:
    """Those of a GPU's changed kernels. They have the first counters."""
    numbers = {n for hunk in changed for n in evidence.change.kernels_of.get(hunk.place, ())}
    return sorted({evidence.change.kernels[n].key for n in numbers})


def write_counters(
    evidence: ReachEvidence,
    changed: Sequence[Hunk],
    instruments: Instruments,
    libraries: Path,
    file: Path,
    context: Context,
) -> bool:
    """For harness/program/counters.c. Clang's counters have no names, so all are watched."""
    symbols = _changed_symbols(evidence, changed, instruments)
    callers = _callers(symbols, evidence, instruments) if symbols else set()
    watched = {f"__gcov0.{name}": name in callers for name in symbols | callers}
    lines = [f"- {key} 0 1 0\n" for key in kernel_keys(evidence, changed)]
    files = sorted(libraries.glob("libggml*")) if symbols else []
    for library in (each for each in files if not each.is_symlink()):
        said = context.ask(Command(("nm", "-P", str(library)), environment.for_build())).stdout
        found = re.findall(r"^(\S+) (\w) ([0-9a-f]+) ?([0-9a-f]*)", said, re.M)
        places = {name: int(address, 16) for name, _, address, _ in found}
        spans = [
            (int(address, 16), int(size, 16), watched[name])
            for name, _, address, size in found
            if name in watched and size
        ]
        if start := places.get("__start___llvm_prf_cnts"):
            spans.append((start, places["__stop___llvm_prf_cnts"] - start, False))
        anchor = next(
            (name for name, kind, *_ in found if kind == "T" and name.startswith("ggml_")), ""
        )
        for address, size, near in spans if anchor else ():
            distance, count = address - places[anchor], size // _COUNTER_BYTES
            lines.append(f"{library.name} {anchor} {distance} {count} {near:d}\n")
    file.write_text("".join(lines))
    return bool(lines)
