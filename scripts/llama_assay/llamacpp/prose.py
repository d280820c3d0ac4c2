"""Plain English for the tools that need real text. It was written for this project."""

import itertools
import re
from pathlib import Path


def prose() -> str:
    return Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")


def about(tokens: int, text: str) -> str:
    """Text cut, or repeated, to so many words and marks: about as many tokens, for English."""
    pieces = re.findall(r"\s*(?:\w+|[^\w\s])", f" {text}")
    return "".join(itertools.islice(itertools.cycle(pieces), tokens)).lstrip()
