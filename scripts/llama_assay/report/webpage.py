"""A page as one HTML file that asks for no other."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from llama_assay import __version__
from llama_assay.report.charts import SERIES, Chart
from llama_assay.report.markup import Figure, Page, plain

MOST_CHARTS = 60
MOST_CHARTS_OF_A_FIGURE = 8


@dataclass(frozen=True)
class _Panel:
    title: str
    svg: Markup | None = None
    problem: str = ""


def _panel(chart: Chart, number: int) -> _Panel:
    try:
        from llama_assay.report.drawing.svg import draw

        return _Panel(plain(chart.title), Markup(draw(chart, f"chart{number}")))
    # A plot is not worth the page, whatever went wrong in it.
    except Exception as error:
        return _Panel(plain(chart.title), problem=plain(f"{type(error).__name__}: {error}"))


def render(page: Page, title: str, folder: Path) -> str:
    """Links start from `folder`, where the file will lie."""
    numbers = iter(range(1, MOST_CHARTS + 1))

    def panels(figure: Figure) -> list[_Panel]:
        """Numbers run out in the page's order, so a huge study loses only its last charts."""
        return list(map(_panel, figure.charts[:MOST_CHARTS_OF_A_FIGURE], numbers))

    def href(file: Path | None) -> str:
        return quote(os.path.relpath(file, folder)) if file and file.exists() else ""

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = environment.get_template("page.html").render(
        page=page,
        title=plain(title),
        version=__version__,
        styles=SERIES,
        href=href,
        panels=panels,
        kind=lambda block: type(block).__name__,
    )
    return html.lstrip()
