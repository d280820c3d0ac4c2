"""From a chart to an element that can stand beside others in one page."""

import io
import re
import warnings
from typing import Any
from xml.etree import ElementTree

import matplotlib

from llama_assay.report.charts import INK, QUIET, RULE, Bars, Chart, Forest
from llama_assay.report.drawing import bars, forest, plots

# Starting from the defaults keeps a user's matplotlibrc out of the report.
_SETTINGS: Any = {k: v for k, v in matplotlib.rcParamsDefault.items() if k != "backend"} | {
    "svg.fonttype": "none",
    "svg.hashsalt": "llama-assay",
    "text.parse_math": False,
    "text.color": INK,
    "font.size": 11,
    "axes.edgecolor": "#aab3bc",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "xtick.color": QUIET,
    "ytick.color": QUIET,
    "ytick.left": False,
}


def draw(chart: Chart, name: str) -> str:
    text = io.StringIO()
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        # The browser sets the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        match chart:
            case Forest():
                figure = forest.draw(chart)
            case Bars():
                figure = bars.draw(chart)
            case _:
                figure = plots.draw(chart)
        figure.savefig(text, format="svg")
    return _inline(text.getvalue(), name)


def _inline(document: str, name: str) -> str:
    """Ids get the chart's name. The style sheet goes, as it would apply to the whole page."""
    root = ElementTree.fromstring(document)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    for element in list(root.iter()):
        element[:] = [child for child in element if child.tag not in ("metadata", "style")]
        element.tail = None
        element.text = element.text if element.tag == "text" else None
        found = {key.rpartition("}")[2]: value for key, value in element.items()}
        if element.tag == "g":
            found.pop("id", None)
        for key in found.keys() & {"id", "href", "clip-path"}:
            found[key] = re.sub(r"^(url\(#|#|)", rf"\g<1>{name}-", found[key])
        if "d" in found:
            found["d"] = " ".join(found["d"].split())
        element.attrib = found
    del root.attrib["width"], root.attrib["height"]
    return ElementTree.tostring(root, encoding="unicode")
