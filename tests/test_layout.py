"""The code keeps to what docs/architecture.md says of it."""

import re

from lab import ROOT
from llama_assay.workflow.stages import STAGES

PACKAGE = ROOT / "scripts" / "llama_assay"


def test_imports_follow_the_flow():
    table = (ROOT / "docs" / "architecture.md").read_text().split("| package |")[1].split("\n\n")[0]
    flow = re.findall(r"`(\w+)`", table)
    assert set(flow) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    for position, package in enumerate(flow):
        for file in (PACKAGE / package).rglob("*.py"):
            lines = re.findall(
                r"(?:from|import) llama_assay(?:\.(\w+)| import (.*))", file.read_text()
            )
            imported = re.findall(r"\w+", " ".join(map("".join, lines)))
            assert not set(imported) & set(flow[position + 1 :]), file


def test_every_stage_has_a_rule():
    rules = re.findall(
        r"^rule (\w+):", "".join(path.read_text() for path in ROOT.glob("rules/*")), re.M
    )
    assert set(rules) == {*STAGES, "tables"}
