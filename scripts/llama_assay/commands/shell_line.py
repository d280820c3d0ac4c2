"""The words of a shell's command as people paste it. Nothing in it is run."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from llama_assay.errors import InputError

_GOING_ON = re.compile(r"(?:\\|(?<=\s)[\^`])[ \t]*\n")
_PROMPT = re.compile(r"^[ \t]*(?:\S*[$%❯] |PS [^>\n]*> |> )", re.M)  # noqa: RUF001
_PIECE = re.compile(
    r"""'(?P<literal>[^']*)'|"(?P<quoted>(?:[^"\\]|\\.)*)"|\\(?P<escaped>.)"""
    r"|(?P<ignored>(?<!\S)(?:#[^\n]*|[\d&]?(?:>>?|<)(?:&\d|[ \t]*[^\s;|&]+)))"
    r"""|(?P<end>[;|&\n]+)|(?P<gap>[^\S\n]+)|(?P<plain>[^\s'"\\;|&]+)|(?P<open>.)""",
    re.S,
)
_VARIABLE = re.compile(r"\\([$\"\\`])|\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})|(\$\(|`)")
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.S)
# A web page or a word processor has put these in.
_AS_TYPED = str.maketrans("\u201c\u201d\u2018\u2019\u00a0", "\"\"'' ", "\ufeff\r")


@dataclass(frozen=True)
class Simple:
    """One command of the text."""

    words: tuple[str, ...]
    exported: dict[str, str]
    """By those before it."""


def commands(text: str) -> Iterator[Simple]:
    lines = (line for line in text.translate(_AS_TYPED).split("\n") if not line.startswith("```"))
    text = _PROMPT.sub("", _GOING_ON.sub(" ", "\n".join(lines) + "\n"))
    known, exported, words = dict(os.environ), dict[str, str](), list[str]()
    word: str | None = None
    for piece in _PIECE.finditer(text):
        kind, said = str(piece.lastgroup), piece[str(piece.lastgroup)]
        if kind == "open":
            raise InputError(f"--command has a {said} that is never closed")
        if kind in ("literal", "escaped", "quoted", "plain"):
            said = _expanded(said, known) if kind in ("quoted", "plain") else said
            is_split = kind == "plain" and not ASSIGNMENT.match((word or "") + said)
            first, *others = re.split(r"\s+", said) if is_split else [said]
            *whole, word = (word or "") + first, *others
            words += filter(None, whole)
            word = word or (None if kind == "plain" else "")
            continue
        words, word = words + ([] if word is None else [word]), None
        if kind == "end" and words:
            is_export = words[0] == "export"
            found = [ASSIGNMENT.fullmatch(each) for each in words[is_export:]]
            if is_export or all(found):
                known |= (own := {each[1]: each[2] for each in found if each})
                exported |= own if is_export else {}
            else:
                yield Simple(tuple(words), dict(exported))
            words = []


def _expanded(text: str, known: dict[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        escaped, bare, braced, default, running = found.groups()
        if running:
            raise InputError("--command runs no $(...) or `...`; put its result in its place")
        name = bare or braced
        if not escaped and name not in known and default is None:
            raise InputError(f"--command uses ${name}, which is not set; export it")
        return str(escaped or known.get(name) or default or "")

    return _VARIABLE.sub(value, text)
