"""The code keeps to what docs/architecture.md says of it."""

import ast
import graphlib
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
    name: (path.stem, base, body)
    for path in ROOT.glob("rules/*")
    for base, name, body in re.findall(
        r"^use rule (\w+) as (\w+) with:\n((?:    .*\n)+)", path.read_text(), re.M
    )
}


def documented(heading):
    """The names in the first column of that table."""
    text = (ROOT / "docs" / "architecture.md").read_text()
    return re.findall(r"^\| `(\w+)`", text.split(f"| {heading} |")[1].split("\n\n")[0], re.M)


def imports_of(file):
    """The full name of all that it imports from the package, in functions too."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def name_of(file):
    return ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


IMPORTS = {name_of(file): set(imports_of(file)) for file in PACKAGE.rglob("*.py")}


@pytest.mark.parametrize(
    ("heading", "folder"), [("package", PACKAGE), ("stage", PACKAGE / "stages")]
)
def test_imports_follow_the_flow(heading, folder):
    flow = documented(heading)
    assert set(flow) == {path.parent.name for path in folder.glob("*/__init__.py")}
    names = [f"{name_of(folder / name)}." for name in flow]
    for position, own in enumerate(names):
        later = tuple(names[position + 1 :])
        for module in (module for module in IMPORTS if f"{module}.".startswith(own)):
            assert [each for each in IMPORTS[module] if f"{each}.".startswith(later)] == [], module


def test_no_modules_import_one_another_in_a_circle():
    def module_of(name):
        return name if name in IMPORTS else name.rpartition(".")[0]

    graph = {module: set(map(module_of, names)) - {module} for module, names in IMPORTS.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(IMPORTS)


def test_no_code_asks_which_driver_it_has():
    names = "|".join(all_drivers())
    asking = re.compile(rf'driver\S* (==|!=|in|not in) |(==|!=) "({names})"|isinstance\(.*Driver')
    assert [
        file
        for file in PACKAGE.rglob("*.py")
        if re.search(asking, re.sub("for .*", "", file.read_text()))
    ] == []


def test_every_rule_has_a_recipe():
    assert set(RULES) == {*RECIPES, "local_job", "timed_job"}


@pytest.mark.parametrize("stage", RECIPES)
def test_a_recipe_has_its_function_and_its_rule(stage):
    recipe, (file, base, rule) = RECIPES[stage], RULES[stage]
    assert callable(stages.maker(recipe))
    assert file == recipe.__module__.rpartition(".")[2]
    assert f'include: "rules/{file}.smk"' in (ROOT / "Snakefile").read_text()
    assert f'manifest="results/store/{stage}/{{key}}/manifest.json"' in rule
    assert f'"results/logs/{stage}/{{key}}.log"' in rule
    assert (
        ("benchmark:" in rule)
        == (base != "timed_job")
        == (stage not in ("measure", "cell", "timing"))
    )
    assert (base == "local_job") == ("localrule: True" in rule) == recipe.any_host
