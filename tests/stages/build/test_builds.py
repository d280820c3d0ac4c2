import json
import re
import shutil
import subprocess

import pytest

from lab import SPEED, QuickLab, git, speed_patch
from llama_assay.stages.build import build_tree

NEW_DEFAULT = """--- a/CMakeLists.txt
+++ b/CMakeLists.txt
@@ -6,2 +6,2 @@
-option(ENGINE_TURBO "Double the speed" OFF)
+option(ENGINE_TURBO "Double the speed" ON)
 find_package(Threads REQUIRED)
"""
HIDING_HEADER = "--- /dev/null\n+++ b/override/tuning.h\n@@ -0,0 +1 @@\n+#define BONUS 7\n"
UNWATCHED = "--- a/bonus.txt\n+++ b/bonus.txt\n@@ -1 +1 @@\n-0\n+3\n"
PATCHES = {
    "one-file": speed_patch(150),
    "default": NEW_DEFAULT,
    "header": HIDING_HEADER,
    "unwatched": UNWATCHED,
}


def build(lab, engine, name, **options):
    patches = [str(lab.write(f"{name}.patch", PATCHES[name]))] if name in PATCHES else []
    lab.study(
        sources={"e": engine}, builds={name: {"patches": patches, "targets": ["engine"], **options}}
    )
    lab.run()
    return lab.artifact("build", name)


def speed(artifact, **env):
    return subprocess.check_output([artifact / "bin" / "engine"], env=env, text=True).strip()


def outputs(artifact):
    return json.loads((artifact / "manifest.json").read_text())["outputs"]


@pytest.fixture(scope="module")
def in_turn(tmp_path_factory, engine):
    """Builds that took turns in one Ninja tree, in this order."""
    lab = QuickLab(tmp_path_factory.mktemp("turns") / "study")
    return {
        name: build(lab, engine, name)
        for name in ("stock", "one-file", "header", "default", "unwatched")
    }


def test_a_one_file_patch_compiles_one_file_and_equals_a_clean_build(in_turn, lab, engine):
    incremental = in_turn["one-file"]
    log = (incremental.parents[2] / "logs" / "build" / f"{incremental.name}.log").read_text()
    assert re.findall(r"Building C object \S+/(\S+)\.o", log) == ["speed.c"]
    assert outputs(build(lab, engine, "one-file")) == outputs(incremental)
    assert outputs(incremental) != outputs(in_turn["stock"])


def test_cmake_runs_again_only_after_a_change_that_it_may_read(in_turn, lab, engine):
    logs = {
        name: (each.parents[2] / "logs" / "build" / f"{each.name}.log").read_text()
        for name, each in in_turn.items()
    }
    assert [name for name, log in logs.items() if "Configuring done" not in log] == ["one-file"]

    reading = NEW_DEFAULT.replace("-6,2 +6,2", "-6,2 +6,4").replace(
        '+option(ENGINE_TURBO "Double the speed" ON)',
        '+file(STRINGS speed.c fast REGEX "= 150")\n+string(LENGTH "${fast}" fast)\n'
        '+option(ENGINE_TURBO "Double the speed" ${fast})',
    )
    for patches, expected in (([reading], "speed=100"), ([reading, speed_patch(150)], "speed=300")):
        files = [str(lab.write(f"{n}.patch", text)) for n, text in enumerate(patches)]
        assert speed(build(lab, engine, "reads", patches=files)) == expected


def test_all_that_uses_a_build_waits_for_its_check_and_the_build_does_not(lab, engine):
    experiment = {"driver": "command", "command": ["{build}/engine"], "metrics": SPEED}
    builds = {"b": {"targets": ["engine"]}}
    lab.study(sources={"e": engine}, builds=builds, experiments={"e": experiment | {"build": "b"}})
    needs = {job.ref.stage: {need.stage for need in job.needs} for job in lab.plan().jobs}
    assert ("check" in needs["measure"], "check" in needs["build"]) == (True, False)


def test_no_turn_inherits_from_the_one_before(in_turn):
    found = {name: speed(artifact) for name, artifact in in_turn.items()}
    assert found == {
        "stock": "speed=100",
        "one-file": "speed=150",
        "header": "speed=107",
        "default": "speed=200",
        "unwatched": "speed=103",
    }


def test_a_moved_build_runs_with_its_own_libraries(in_turn, tmp_path):
    moved = shutil.copytree(in_turn["one-file"], tmp_path / "elsewhere", symlinks=True)
    assert speed(moved, LD_LIBRARY_PATH=str(in_turn["stock"] / "bin")) == "speed=150"
    for library in (moved / "bin").glob("libkernels*"):
        library.unlink()
    assert subprocess.run([moved / "bin" / "engine"], capture_output=True).returncode


def test_options_reach_cmake_the_environment_does_not_and_a_typo_is_reported(lab, engine):
    lab.env["CFLAGS"] = "-this-is-no-flag"
    artifact = build(lab, engine, "turbo", cmake={"ENGINE_TURBO": True, "ENGINE_TRUBO": False})
    assert speed(artifact) == "speed=200"
    assert "does not use the CMake option ENGINE_TRUBO" in lab.row("warnings")["warning"]


def test_a_file_in_an_option_and_the_compiler_itself_are_in_the_key(lab, engine):
    lab.write("turbo.cmake", "add_compile_definitions(TURBO)")
    wrapper = lab.write("cc", '#!/bin/sh\nexec cc "$@"\n')
    wrapper.chmod(0o755)
    options = {"cmake": {"CMAKE_PROJECT_INCLUDE_BEFORE": "{study}/turbo.cmake"}}
    options |= {"compiler": {"c": str(wrapper), "cxx": "c++"}}
    assert speed(build(lab, engine, "turbo", **options)) == "speed=200"
    for file in (wrapper, lab.folder / "turbo.cmake"):
        before = lab.refs()
        file.write_text(file.read_text() + "\n")
        assert [ref.stage for ref in lab.refs() - before] == ["build"]


def test_a_dependency_comes_from_a_pinned_archive_and_not_from_the_network(lab, engine):
    lab.write("turbo-1.0/CMakeLists.txt", "target_compile_definitions(kernels PRIVATE TURBO)")
    archive = shutil.make_archive(lab.folder / "turbo", "gztar", lab.folder, "turbo-1.0")
    options = {"cmake": {"ENGINE_FETCH": True}, "dependencies": {"turbo": {"path": archive}}}
    assert speed(build(lab, engine, "fetching", **options)) == "speed=200"
    options["dependencies"]["turbo"]["sha256"] = "1" * 64
    lab.study(sources={"e": engine}, builds={"fetching": options})
    assert "turbo.tar.gz has SHA-256" in lab.run(code=2)


def test_an_unknown_target_names_the_nearest(lab, engine):
    lab.study(sources={"e": engine}, builds={"b": {"targets": ["engin"]}})
    assert "no target 'engin'; did you mean 'engine'?" in lab.run(code=4)


def compiled(lab, name):
    log = lab.folder / lab.row("artifacts", stage="build", name=name)["log"]
    return re.findall(r"Building C object \S+/(\S+)\.o", log.read_text())


def test_a_commit_costs_its_diff_and_a_tree_is_built_once(lab, engine, in_turn, tmp_path):
    git(tmp_path, "clone", engine["git"], "clone")

    def commit(name, patch):
        git(tmp_path / "clone", "apply", lab.write("next.patch", patch))
        git(tmp_path / "clone", "add", ".")
        git(tmp_path / "clone", "commit", "-m", name)
        head = git(tmp_path / "clone", "rev-parse", "HEAD").strip()
        return build(lab, {"git": str(tmp_path / "clone"), "commit": head}, name)

    build(lab, engine, "one-file")
    build(lab, engine, "stock")
    assert outputs(commit("the same", PATCHES["one-file"])) == outputs(in_turn["one-file"])
    assert compiled(lab, "the same") == []
    script = "--- /dev/null\n+++ b/tool.py\n@@ -0,0 +1 @@\n+print()\n"
    commit("later", speed_patch(100, old=150) + script)
    assert compiled(lab, "later") == ["speed.c"]
    assert outputs(commit("data", UNWATCHED)) != outputs(in_turn["stock"])
    assert outputs(lab.artifact("build", "data")) == outputs(in_turn["unwatched"])


def test_a_build_has_one_ninja_tree_whichever_programs_are_asked_of_it(lab, engine):
    lab.study(sources={"e": engine}, builds={"b": {}})
    (recipe,) = (job.recipe for job in lab.plan().jobs if job.ref.stage == "build")
    more = recipe.model_copy(update={"targets": ("one",), "optional_targets": ("other",)})
    assert build_tree.method_of(more) == build_tree.method_of(recipe)
