"""Whether each hunk of a patch lands in the function that it was made in. Pure."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

_HUNK = re.compile(r"^@@ -(\d+)\S* \S+ @@ ?(.*)\n((?:[-+ \\].*\n)*)", re.M)
# What git and diff take for the start of a function. Some of git's drivers skip labels.
_OPENING = re.compile(r"[A-Za-z_$]")
_LABEL = re.compile(r"\w+\s*:\s*$")


def doubts(
    section: str, lines: Sequence[str], files_with: Callable[[str], str]
) -> Iterator[tuple[int, str, bool]]:
    """For one file's part of a diff: a hunk's number, the doubt, and whether that forbids it."""
    taken, where = set[int](), defaultdict[str, list[int]](list)
    for n, line in enumerate(lines):
        where[line].append(n)
    for number, (start, heading, body) in enumerate(_HUNK.findall(section), 1):
        old = [line[1:] for line in body.split("\n")[:-1] if line[0] in " -"]
        rarest = min(range(len(old)), key=lambda n: len(where[old[n]]), default=0)
        starts = (n - rarest for line in old[rarest:][:1] for n in where[line])
        firsts = (n for n in starts if n >= 0 and n not in taken)
        if not (places := [n for n in firsts if lines[n : n + len(old)] == old]):
            continue
        place = min(places, key=lambda n: (abs(n + 1 - int(start)), -n))
        taken.add(place)
        # A hunk that shows the start of a function is headed by the one before, which may change.
        if any(map(_OPENING.match, old)):
            heading = ""
        # diff cuts a heading at 40 characters, so twins can have the same one.
        named = [n for n in places if _function_at(n, lines, heading).startswith(heading)]
        landed = f"`{_function_at(place, lines, heading)}`, line {place + 1}"
        if place not in named and any(line.startswith(heading) for line in lines):
            yield number, f"is for `{heading}`, and would land in {landed}", True
        elif place not in named and (files := files_with(heading)):
            yield number, f"is for `{heading}`, now in {files}, and would land in {landed}", True
        elif (rivals := named or places)[1:] and place + 1 != int(start):
            listed = ", ".join(str(n + 1) for n in rivals[:8])
            yield number, f"is for line {start}, and fits only at the lines {listed}", True
        elif place not in named:
            yield number, f"is for `{heading}`, and landed in {landed}", False


def _function_at(place: int, lines: Sequence[str], heading: str) -> str:
    above = (lines[n] for n in reversed(range(place)) if _OPENING.match(lines[n]))
    return next((line for line in above if _LABEL.match(heading) or not _LABEL.match(line)), "")
