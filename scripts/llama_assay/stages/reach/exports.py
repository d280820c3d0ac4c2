"""What `gcov --json-format` and `llvm-cov export` say of each file, in one form. Pure."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple


class Line(NamedTuple):
    number: int
    runs: int
    has_part_not_run: bool


class Exported(NamedTuple):
    path: str
    lines: list[Line]
    """gcov repeats a line for each instance of a template."""
    functions: list[tuple[str, int, int]]
    """Each symbol, with its first and last line."""


def of_gcov(text: str) -> Iterator[Exported]:
    for file in json.loads(text)["files"]:
        yield Exported(
            file["file"],
            [Line(n["line_number"], n["count"], n["unexecuted_block"]) for n in file["lines"]],
            [(f["name"], f["start_line"], f["end_line"]) for f in file["functions"]],
        )


def of_llvm_cov(text: str) -> Iterator[Exported]:
    (data,) = json.loads(text)["data"]
    functions = defaultdict(list)
    for function in data["functions"]:
        first, _, last, _, _, file, *_ = function["regions"][0]
        # A static function's symbol comes after its file's name.
        symbol = re.split("[:;]", function["name"])[-1]
        functions[function["filenames"][file]].append((symbol, first, last))
    for file in data["files"]:
        path = file["filename"]
        yield Exported(path, list(_lines(file["segments"])), functions[path])


def _lines(segments: Sequence[Sequence[Any]]) -> Iterator[Line]:
    """As `llvm-cov show` counts them. A segment's count holds until the next one starts."""
    by_line = defaultdict(list)
    for number, _, *rest in segments:
        by_line[number].append(rest)
    carried: list[int] = []
    for number in range(1, max(by_line, default=0) + 1):
        own = by_line[number]
        starting = [runs for runs, counted, starts, gap in own if counted and starts and not gap]
        is_skipped = own and own[0][2] and not own[0][1]
        if (carried or starting) and not is_skipped:
            yield Line(number, max(carried + starting), 0 in starting)
        for runs, counted, *_ in own[-1:]:
            carried = [runs] if counted else []
