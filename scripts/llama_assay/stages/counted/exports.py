"""What `gcov --json-format` and `llvm-cov export` say of each file, in one form. Pure."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple


class Line(NamedTuple):
    number: int
    runs: int
    has_part_not_run: bool
    branches: tuple[int, ...]
    """How often each was taken. gcov tells only when it is asked."""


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
            list(map(_line_of_gcov, file["lines"])),
            [(f["name"], f["start_line"], f["end_line"]) for f in file["functions"]],
        )


def _line_of_gcov(line: dict[str, Any]) -> Line:
    branches = tuple(each["count"] for each in line["branches"] if not each["throw"])
    return Line(line["line_number"], line["count"], line["unexecuted_block"], branches)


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
        yield Exported(path, list(_lines(file["segments"], file["branches"])), functions[path])


def _lines(segments: Sequence[Sequence[Any]], branches: Sequence[Sequence[int]]) -> Iterator[Line]:
    """As `llvm-cov show` counts them. A segment's count holds until the next one starts."""
    by_line, taken = defaultdict(list), defaultdict[int, Counter[tuple[int, bool]]](Counter)
    for number, column, _, _, when_true, when_false, *_ in branches:
        taken[number].update({(column, True): when_true, (column, False): when_false})
    for number, _, *rest in segments:
        by_line[number].append(rest)
    carried: list[int] = []
    for number in range(1, max(by_line, default=0) + 1):
        own = by_line[number]
        starting = [runs for runs, counted, starts, gap in own if counted and starts and not gap]
        is_skipped = own and own[0][2] and not own[0][1]
        if (carried or starting) and not is_skipped:
            yield Line(
                number, max(carried + starting), 0 in starting, tuple(taken[number].values())
            )
        for runs, counted, *_ in own[-1:]:
            carried = [runs] if counted else []
