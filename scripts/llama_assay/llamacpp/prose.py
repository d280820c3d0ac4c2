"""Plain English for the tools that need real text. It was written for this project."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

_PIECE = re.compile(r"\s*(?:\w+|[^\w\s])")


def prose() -> str:
    return Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")


def about(tokens: int, text: str, start: float = 0.0) -> str:
    """Text cut, or repeated, to so many words and marks: about as many tokens, for English.

    `start` is the share of the text to skip.
    """
    pieces = _pieces(text)
    first = int(start * len(pieces))
    return "".join(pieces[n % len(pieces)] for n in range(first, first + tokens)).lstrip()


def most_tokens(text: str | Sequence[int]) -> int:
    """A generous guess, unless the tokens themselves are given."""
    return len(text.encode()) // 3 + 1 if isinstance(text, str) else len(text)


def length(text: str) -> int:
    """In words and marks."""
    return len(_PIECE.findall(text))


@functools.cache
def _pieces(text: str) -> list[str]:
    return _PIECE.findall(f" {text}")
