"""What a section says, as typed blocks. Each form of the report renders them in its own way."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from llama_assay.report.charts import Chart
from llama_assay.text import one_line, redact

Tone = Literal["", "good", "bad", "even", "open", "unknown"]
_K = TypeVar("_K")
_V = TypeVar("_V")

_WORDS: dict[Tone, tuple[str, ...]] = {
    "good": ("better", "KEEP_CANDIDATE", "pass", "runs right"),
    "bad": ("worse", "ROLLBACK_TO_BASELINE", "fail", "wrong", "broken", "runs wrong", "dies"),
    "even": ("tie",),
    "open": (
        "approximate",
        "inconclusive",
        "UNDETERMINED",
        "undetermined",
        "not resolved",
        "not measured",
    ),
}


@dataclass(frozen=True)
class Entry:
    """Text, with what only HTML can add to it."""

    text: str
    tone: Tone = ""
    file: Path | None = None
    fill: float | None = None
    """The share of its cell that is shaded."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", plain(self.text))


@dataclass(frozen=True)
class Heading:
    level: int
    text: str


@dataclass(frozen=True)
class Line:
    parts: tuple[Entry, ...]


@dataclass(frozen=True)
class Bullets:
    items: tuple[Line, ...]


@dataclass(frozen=True)
class Table:
    header: tuple[Entry, ...]
    body: tuple[tuple[Entry, ...], ...]


@dataclass(frozen=True)
class Code:
    language: str
    text: str


@dataclass(frozen=True)
class Figure:
    """Only HTML shows it."""

    charts: tuple[Chart, ...]
    caption: str
    legend: tuple[str, ...]
    """The name of each series, by its style."""


@dataclass(frozen=True)
class Fold:
    title: str
    """Our own words, never a user's: GitHub would find mentions in them."""
    page: "Page"
    in_a_terminal: str = ""
    """What stands for it there, if not all of it."""


Block = Heading | Line | Bullets | Table | Code | Figure | Fold


@dataclass
class Page:
    _blocks: list[Block] = field(default_factory=list)

    @property
    def blocks(self) -> list[Block]:
        return [b for b in self._blocks if not isinstance(b, Fold) or b.page.blocks]

    @property
    def first_line(self) -> str:
        lines = (block for block in self._blocks if isinstance(block, Line))
        return " ".join(part.text for part in next(lines, Line(())).parts)

    def renamed(self, names: Mapping[str, str]) -> "Page":
        """With other names for these words, wherever one stands alone and not in code."""
        words = re.compile(rf"(?<![\w/.+-])({'|'.join(map(re.escape, names))})(?![\w/~^+-]|\.\w)")

        def changed(part: Any) -> Any:
            if isinstance(part, tuple | list):
                return type(part)(map(changed, part))
            if isinstance(part, Entry | Heading):
                return replace(part, text=words.sub(lambda found: names[found[0]], part.text))
            if isinstance(part, Line | Bullets | Table | Fold | Page):
                return type(part)(*map(changed, vars(part).values()))
            return part

        return changed(self) if names else self

    def extend(self, other: "Page") -> None:
        self._blocks += other.blocks

    def heading(self, level: int, text: str) -> None:
        self._blocks.append(Heading(level, plain(text)))

    def line(self, *parts: str | Entry) -> None:
        self._blocks.append(_line(parts))

    def bullets(self, items: Iterable[str | Sequence[str | Entry]]) -> None:
        if lines := tuple(_line([item] if isinstance(item, str) else item) for item in items):
            self._blocks.append(Bullets(lines))

    def table(self, header: Sequence[str], body: Iterable[Sequence[str | Entry]]) -> None:
        """A column with nothing in it is left out, and so is a table."""
        rows = [[_entry(cell) for cell in row] for row in (header, *body)]
        columns = [c for c in zip(*rows, strict=True) if any(cell.text for cell in c[1:])]
        if columns:
            titles, *rest = zip(*columns, strict=True)
            self._blocks.append(Table(titles, tuple(rest)))

    def records(self, rows: Iterable[Mapping[str, str | Entry]]) -> None:
        """A table from rows that name their own columns."""
        if found := list(rows):
            self.table(list(found[0]), (list(row.values()) for row in found))

    def code(self, language: str, text: str) -> None:
        self._blocks.append(Code(language, redact(text).rstrip()))

    def figure(self, charts: Iterable[Chart], caption: str, legend: Iterable[str] = ()) -> None:
        if made := tuple(charts):
            self._blocks.append(Figure(made, plain(caption), tuple(map(plain, legend))))

    def fold(self, title: str, in_a_terminal: str = "") -> "Page":
        """Long detail, which stays closed until it is asked for."""
        self._blocks.append(fold := Fold(title, Page(), in_a_terminal))
        return fold.page


def _entry(part: str | Entry) -> Entry:
    return Entry(part) if isinstance(part, str) else part


def _line(parts: Iterable[str | Entry]) -> Line:
    return Line(tuple(entry for entry in map(_entry, parts) if entry.text))


def plain(text: str) -> str:
    return redact(one_line(text))


def judged(word: str, text: str = "") -> Entry:
    """A verdict, an outcome or a decision. An arm that is named `better` does not come here."""
    return Entry(text or word, next((tone for tone in _WORDS if word in _WORDS[tone]), ""))


def number(value: float | None, form: str = "") -> str:
    if value is None:
        return ""
    return format(value, form or (",.0f" if abs(value) >= 10_000 else ".4g"))


def interval(low: float | None, high: float | None, form: str = "") -> str:
    return "" if low is None or high is None else f"{number(low, form)} to {number(high, form)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' if count != 1 else ''}"


def grouped(pairs: Iterable[tuple[_K, _V]]) -> dict[_K, list[_V]]:
    """The values of each key, in the order in which they came."""
    groups: dict[_K, list[_V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups
