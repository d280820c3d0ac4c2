"""Headings, lines and tables, as Markdown or for a terminal. What they are given stays text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from llama_assay.text import one_line

_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+-](?= )|(?<= )#$")


def escape(text: str) -> str:
    text = re.sub(r"&(?=#?\w+;)", "&amp;", one_line(text)).replace("<", "&lt;")
    return _SPECIAL.sub(r"\\\g<0>", text)


@dataclass
class Page:
    markdown: bool
    _blocks: list[str] = field(default_factory=list)

    def _text(self, text: str) -> str:
        return escape(text) if self.markdown else one_line(text)

    def heading(self, level: int, text: str) -> None:
        self._blocks.append(f"{'#' * level} {escape(text)}" if self.markdown else one_line(text))

    def line(self, text: str) -> None:
        self._blocks.append(self._text(text))

    def bullets(self, items: Iterable[str]) -> None:
        if lines := [f"- {self._text(item)}" for item in items]:
            self._blocks.append("\n".join(lines))

    def table(self, header: Sequence[str], body: Iterable[Sequence[str]]) -> None:
        """A column with nothing in it is left out, and so is a table."""
        rows = [[self._text(cell) for cell in row] for row in (header, *body)]
        columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
        if not columns:
            return
        widths = [max(3, *map(len, column)) for column in columns]
        # The last column is often a sentence, and padding it only makes lines long.
        widths[-1] = 3
        padded = [
            [cell.ljust(width) for cell in column]
            for column, width in zip(columns, widths, strict=True)
        ]
        lines = list(zip(*padded, strict=True))
        if self.markdown:
            lines.insert(1, tuple("-" * width for width in widths))
            self._blocks.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
        else:
            self._blocks.append("\n".join(f"  {'  '.join(line)}".rstrip() for line in lines))

    def __str__(self) -> str:
        return "\n\n".join(self._blocks) + "\n"


def number(value: float | None, form: str = "") -> str:
    if value is None:
        return ""
    return format(value, form or (",.0f" if abs(value) >= 10_000 else ".4g"))


def interval(low: float | None, high: float | None, form: str = "") -> str:
    return "" if low is None or high is None else f"{number(low, form)} to {number(high, form)}"
