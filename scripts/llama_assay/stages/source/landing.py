"""Whether each hunk of a patch lands in the function that it was made in. Pure."""

import itertools
import re
from collections.abc import Iterator, Sequence

_HUNK = re.compile(r"^@@ -(\d+)\S* \S+ @@ ?(.*)\n((?:[-+ \\].*\n)*)", re.M)
# What git and diff take for the start of a function. Some of git's drivers skip labels.
_OPENING = re.compile(r"[A-Za-z_$]")
_LABEL = re.compile(r"\w+\s*:\s*$")


def doubts(section: str, lines: Sequence[str]) -> Iterator[tuple[int, str, bool]]:
    """For one file's part of a diff: a hunk's number, the doubt, and whether that forbids it."""
    for number, (start, heading, body) in enumerate(_HUNK.findall(section), 1):
        own = body.split("\n")[:-1]
        old = [line[1:] for line in own if line[0] in " -"]
        firsts = (n for n, line in enumerate(lines) if old and line == old[0])
        if not (places := [n for n in firsts if lines[n : n + len(old)] == old]):
            continue
        place = min(places, key=lambda n: (abs(n + 1 - int(start)), -n))
        # A hunk that shows the start of its function is headed by the function before.
        context = itertools.takewhile(lambda line: line[0] == " ", own)
        if any(_OPENING.match(line[1:]) for line in context):
            heading = ""
        if heading and (found := _function_at(place, lines, heading)).startswith(heading):
            continue
        if heading and any(line.startswith(heading) for line in lines):
            yield number, f"is for `{heading}`, and would land in `{found}`, line {place + 1}", True
        elif places[1:] and place + 1 != int(start):
            where = ", ".join(str(n + 1) for n in places[:8])
            yield number, f"is for line {start}, and fits only at the lines {where}", True
        elif heading:
            yield number, f"is for `{heading}`, and landed in `{found}`, line {place + 1}", False


def _function_at(place: int, lines: Sequence[str], heading: str) -> str:
    above = (line for line in reversed(lines[:place]) if _OPENING.match(line))
    return next((line for line in above if _LABEL.match(heading) or not _LABEL.match(line)), "")
