"""The code and the docs keep to what the docs say of them."""

import dataclasses
import re
import typing

from lab import ROOT
from llama_assay.analysis.rows import Tables
from llama_assay.workflow.stages import STAGES

PACKAGE = ROOT / "scripts" / "llama_assay"


def test_imports_follow_the_flow():
    table = (ROOT / "docs" / "architecture.md").read_text().split("| package |")[1].split("\n\n")[0]
    flow = re.findall(r"`(\w+)`", table)
    assert set(flow) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    for position, package in enumerate(flow):
        for file in (PACKAGE / package).rglob("*.py"):
            imported = re.findall(r"from llama_assay\.(\w+)\S* import", file.read_text())
            assert not set(imported) & set(flow[position + 1 :]), file


def test_every_stage_has_a_rule():
    rules = re.findall(
        r"^rule (\w+):", "".join(path.read_text() for path in ROOT.glob("rules/*")), re.M
    )
    assert set(rules) == {*STAGES, "tables"}


def test_the_docs_list_every_column():
    page = (ROOT / "docs" / "results.md").read_text()
    for name, hint in typing.get_type_hints(Tables).items():
        columns = ", ".join(field.name for field in dataclasses.fields(typing.get_args(hint)[0]))
        assert re.search(rf"^\| [^|]*`{name}`.* \| {columns} \|$", page, re.M), name
