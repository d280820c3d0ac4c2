"""The code keeps to what docs/architecture.md says of it."""

import re

import pytest

from lab import ROOT
from llama_assay import stages
from llama_assay.drivers import all_drivers
from llama_assay.store.keys import Recipe

PACKAGE = ROOT / "scripts" / "llama_assay"
RECIPES = {
    kind.model_fields["stage"].default: kind
    for module in stages.modules("__init__")
    for kind in vars(module).values()
    if isinstance(kind, type)
    and issubclass(kind, Recipe)
    and not kind.model_fields["stage"].is_required()
}
RULES = {
    name: (path.stem, body)
    for path in ROOT.glob("rules/*")
    for name, body in re.findall(r"^rule (\w+):\n((?:    .*\n)+)", path.read_text(), re.M)
}


def test_imports_follow_the_flow():
    table = (ROOT / "docs" / "architecture.md").read_text().split("| package |")[1].split("\n\n")[0]
    flow = re.findall(r"^\| `(\w+)`", table, re.M)
    assert set(flow) == {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    for position, package in enumerate(flow):
        for file in (PACKAGE / package).rglob("*.py"):
            lines = re.findall(
                r"(?:from|import) llama_assay(?:\.(\w+)| import (.*))", file.read_text()
            )
            imported = re.findall(r"\w+", " ".join(map("".join, lines)))
            assert not set(imported) & set(flow[position + 1 :]), file


def test_no_code_asks_which_driver_it_has():
    names = "|".join(all_drivers())
    asking = re.compile(rf'driver\S* (==|!=|in|not in) |(==|!=) "({names})"|isinstance\(.*Driver')
    assert [
        file
        for file in PACKAGE.rglob("*.py")
        if re.search(asking, re.sub("for .*", "", file.read_text()))
    ] == []


def test_every_rule_has_a_recipe():
    assert set(RULES) == {*RECIPES, "tables"}


@pytest.mark.parametrize("stage", RECIPES)
def test_a_recipe_has_its_function_and_its_rule(stage):
    recipe, (file, rule) = RECIPES[stage], RULES[stage]
    assert callable(stages.maker(recipe))
    assert file == recipe.__module__.rpartition(".")[2]
    assert f'include: "rules/{file}.smk"' in (ROOT / "Snakefile").read_text()
    assert f'manifest="results/store/{stage}/{{key}}/manifest.json"' in rule
    assert f'"results/logs/{stage}/{{key}}.log"' in rule
    assert f'"{{params.job:q}} {stage} {{wildcards.key}} {{threads}}' in rule
    assert ("benchmark:" in rule) == (stage not in ("measure", "cell"))
    assert ("localrule: True" in rule) == recipe.any_host
