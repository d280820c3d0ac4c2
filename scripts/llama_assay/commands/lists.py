"""Flags that take lists, spelled as in llama-bench."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.plan.matrix import MAX_CELLS
from llama_assay.text import suggestion

_RANGE = re.compile(r"([0-9]+)(?:-([0-9]+)(?:([+*])([0-9]+))?)?")


def names(texts: Sequence[str] | None, flag: str) -> list[str]:
    """By commas, or by repeating the flag. A file's name may hold a comma."""
    found = [
        name.strip()
        for text in texts or ()
        for name in ([text] if "," in text and Path(text).exists() else text.split(","))
    ]
    if not all(found):
        raise InputError(f"{flag} has an empty value")
    return list(dict.fromkeys(found))


def numbers(texts: Sequence[str] | None, flag: str, least: int) -> list[int]:
    """Also FIRST-LAST, FIRST-LAST+STEP and FIRST-LAST*FACTOR."""
    found = [number for text in names(texts, flag) for number in _range(text, flag)]
    if min(found, default=least) < least:
        raise InputError(f"{flag} has to be at least {least}")
    return list(dict.fromkeys(found))


def among(texts: Sequence[str] | None, flag: str, known: Sequence[str]) -> list[str]:
    found = [name.lower() for name in names(texts, flag)]
    for name in (name for name in found if name not in known):
        raise InputError(f"{flag} does not take '{name}'; {suggestion(name, known)}")
    return found


def switches(texts: Sequence[str] | None, flag: str) -> list[bool]:
    return [word in ("on", "1") for word in among(texts, flag, ("on", "off", "1", "0"))]


def _range(text: str, flag: str) -> Iterator[int]:
    if not (found := _RANGE.fullmatch(text)) or int(found[1]) > int(found[2] or found[1]):
        raise InputError(f"{flag} takes whole numbers, as in 1,2 or 1-8*2, and not {text!r}")
    number, step = int(found[1]), int(found[4] or 1)
    for _ in range(MAX_CELLS + 1):
        if number > int(found[2] or found[1]):
            return
        yield number
        number = number * step if found[3] == "*" else number + step
    raise InputError(f"{flag} {text} gives more than {MAX_CELLS} values")
