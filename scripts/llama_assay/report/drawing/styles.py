"""Okabe and Ito's colours, each with a shape, so that colour never stands alone."""

from dataclasses import dataclass

WIDTH = 400
"""In points. A phone shows it a little smaller, and a desktop shows two side by side."""

INK, QUIET, RULE, WASH, BAND = "#1c232b", "#56616d", "#dde2e7", "#f5f7f9", "#d3dae1"


@dataclass(frozen=True)
class Style:
    colour: str
    marker: str
    glyph: str = ""


SERIES = (
    Style("#3d4651", "o", "●"),
    Style("#0072b2", "s", "■"),
    Style("#e69f00", "^", "▲"),
    Style("#009e73", "D", "◆"),
    Style("#cc79a7", "v", "▼"),
    Style("#d55e00", "P", "✚"),
    Style("#56b4e9", "X", "✖"),
    Style("#8c7a00", "*", "★"),
)
VERDICTS = {
    "better": Style("#0072b2", "o"),
    "worse": Style("#c24e00", "s"),
    "tie": Style(INK, "D"),
    "inconclusive": Style("#6b7682", "o"),
}
