"""The manual is true to the code. tests/real/test_real_manual.py runs its examples."""

import re

import pytest

from lab import ROOT
from llama_assay.stages.tables import columns, kinds
from llama_assay.study.load import load_study
from llama_assay.workflow.planner import study_schema
from manual import PAGES, blocks, completed, furnish


@pytest.mark.parametrize("name", blocks("yaml"))
def test_a_study_of_the_manual_plans(lab, name):
    furnish(lab)
    for model in ("model.gguf", "model-bf16.gguf"):
        lab.write(model, model)
    study, _ = load_study(lab.write("example.yaml", text := blocks("yaml")[name]))
    if not study.emulators:
        lab.study(**completed(text))
        assert [planned.name for planned in lab.plan().experiments] == list(study.experiments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.is_file(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_every_key_of_a_study_is_in_the_manual():
    text, schema = "".join(page.read_text() for page in PAGES), study_schema()
    keys = {
        key for each in (schema, *schema["$defs"].values()) for key in each.get("properties", ())
    }
    assert {key for key in keys if not re.search(rf"[`{{ ]{key}[`:,}}]", text)} == {"enabled"}


@pytest.mark.parametrize("name", kinds())
def test_the_docs_list_every_column_and_give_its_meaning(name):
    common, *sections = (ROOT / "docs" / "tables.md").read_text().split("\n## ")
    (section,) = (each for each in sections if f"`{name}`" in each.partition("\n")[0])
    assert f"Columns: {', '.join(columns(kinds()[name]))}.\n" in section
    explained = re.findall(
        r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", common + section, re.M))
    )
    assert set(columns(kinds()[name])) <= set(explained)


def test_the_files_that_the_architecture_names_exist():
    text = (ROOT / "docs" / "architecture.md").read_text().split("## From an edit")[1]
    files = re.findall(r"`(\w+/[\w/]+\.py)`", text.split("\n## ")[0])
    assert len(files) > 20
    assert [file for file in files if not (ROOT / "scripts" / "llama_assay" / file).exists()] == []
