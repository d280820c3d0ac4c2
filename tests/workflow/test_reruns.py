"""One study of the miniature engine, and what each change to it runs again."""

import re
import shutil

import pytest

from lab import SPEED, Lab, speed_patch

MAIL = "From {0} Mon Sep 17 00:00:00 2001\nSubject: [PATCH] {1}\n\n{1}\n---\n{2}-- \n2.39.5\n\n"


def write_study(lab, engine, targets=(), **patch_experiment):
    common = {"driver": "command", "command": ["{build}/engine"], "metrics": SPEED, "rounds": 6}
    arms = {"stock": {"build": "stock"}, "mine": {"build": "mine"}}
    lab.study(
        sources={"engine": engine},
        builds={"stock": {"targets": list(targets)}, "mine": {"patches": ["mine.patch"]}},
        models={
            "weights": {"path": "weights.gguf"},
            "small": {"from": "weights", "quantize": "Q4_0"},
        },
        experiments={
            "patch": common | {"arms": arms} | patch_experiment,
            "control": common | {"build": "stock", "arms": {"a": {}, "b": {}}},
        },
    )


@pytest.fixture(scope="module")
def original(tmp_path_factory, engine):
    lab = Lab(tmp_path_factory.mktemp("original") / "study")
    lab.write("mine.patch", MAIL.format("a" * 40, "Faster", speed_patch(150)))
    lab.write("weights.gguf", "weights")
    write_study(lab, engine)
    lab.snakemake()
    return lab


@pytest.fixture
def copy(original, lab):
    """Copied as cp -r does it: every file gets a new time."""
    shutil.copytree(
        original.folder, lab.folder, symlinks=True, dirs_exist_ok=True, copy_function=shutil.copy
    )
    return lab


def ratio(lab):
    return float(lab.row("comparisons", experiment="patch", metric="speed")["ratio"])


def test_the_tables_have_the_contracts_columns_and_the_true_verdicts(original):
    contract = {
        "experiments": "experiment set mode status reason log",
        "samples": "experiment set workload arm round position metric value",
        "cells": "experiment set workload arm metric unit n median low high stdev min max",
        "comparisons": "experiment set workload metric arm baseline "
        "rounds ratio low high verdict output",
        "dispatch": "experiment cpu workload arm status symbol family hits",
        "gates": "experiment arm workload metric limit outcome decision reason",
        "artifacts": "stage name key sha256 path log",
    }
    for name, columns in contract.items():
        header = (original.results / "tables" / f"{name}.tsv").read_text().split("\n")[0]
        assert header.split("\t")[: len(columns.split())] == columns.split()
    verdicts = {
        row["experiment"]: row["verdict"] for row in original.table("comparisons", metric="speed")
    }
    assert verdicts == {"patch": "better", "control": "tie"}
    assert ratio(original) == 1.5
    positions = [row["position"] for row in original.table("samples", arm="mine", metric="speed")]
    assert sorted(positions) == list("111222")
    for row in original.table("artifacts"):
        assert (original.folder / row["path"] / "manifest.json").is_file()
        assert (original.folder / row["log"]).stat().st_size


def test_nothing_reruns_after_what_changes_no_content(copy):
    def assert_idle():
        assert "Nothing to be done" in copy.snakemake("-n")

    assert copy.jobs_during(copy.snakemake) == []
    assert_idle()
    (copy.folder / "mine.patch").touch()
    (copy.folder / "weights.gguf").touch()
    assert_idle()
    copy.write("mine.patch", MAIL.format("b" * 40, "A new message", speed_patch(150)))
    assert_idle()
    shutil.rmtree(copy.folder / ".snakemake")
    assert "Nothing to be done" in copy.snakemake()


def test_an_edit_reruns_its_build_and_experiment_alone_and_a_revert_nothing(copy):
    copy.write("mine.patch", speed_patch(50))
    foretold = copy.snakemake("-n")
    assert ratio(copy) == 1.5, "a dry run changes nothing"
    ran = copy.jobs_during(copy.snakemake)
    assert ran == ["build mine", "check mine", "measure patch", "patch mine"]
    assert sorted(re.findall(r"^Job \d+: (\w+ \w+)$", foretold, re.M)) == ran
    assert ratio(copy) == 0.5

    copy.write("mine.patch", speed_patch(150))
    shutil.rmtree(copy.folder / ".snakemake")
    assert copy.jobs_during(copy.snakemake) == []
    assert ratio(copy) == 1.5


def test_one_more_program_measures_and_quantizes_nothing_again(copy, engine):
    write_study(copy, engine, targets=["llama-bench"])
    assert copy.jobs_during(copy.run) == ["build stock"]
    assert (copy.artifact("build", "stock") / "bin" / "llama-bench").is_file()


def test_a_new_margin_or_gate_starts_no_benchmark(copy, engine):
    write_study(copy, engine, margin="60%", gate=[{"metric": "speed", "uplift": "70%"}])
    assert copy.jobs_during(lambda: copy.run(code=1)) == []
    assert copy.row("comparisons", experiment="patch", metric="speed")["verdict"] == "tie"
    assert copy.row("gates")["decision"] == "ROLLBACK_TO_BASELINE"


def test_a_label_measures_again_and_keeps_the_old_set(copy):
    old = copy.row("experiments", experiment="patch")["set"]
    assert copy.jobs_during(lambda: copy.run("--label", "tuesday")) == [
        "measure control",
        "measure patch",
    ]
    assert copy.row("experiments", experiment="patch")["set"] != old
    assert copy.jobs_during(copy.run) == []
    assert copy.row("experiments", experiment="patch")["set"] == old


def test_a_failed_stage_is_reported_and_tried_again_and_the_rest_finishes(copy):
    copy.write("mine.patch", speed_patch("not C"))
    said = copy.run(code=4)
    failed = copy.row("experiments", experiment="patch")
    assert failed["status"] == "failed"
    assert re.match(r"build mine: compiling failed: \S*speed.c:6:\d+: error", failed["reason"])
    assert failed["log"] in said
    assert "not C" in (copy.folder / failed["log"]).read_text()
    assert {row["experiment"] for row in copy.table("comparisons")} == {"control"}
    assert len(list(copy.results.glob("store/build/*"))) == 2
    assert copy.jobs_during(lambda: copy.snakemake(code=1)) == ["build mine"]


def test_a_damaged_artifact_yields_no_number(copy):
    library = next((copy.artifact("build", "mine") / "bin").glob("libkernels*1.0.0*"))
    shutil.copy(copy.artifact("build", "stock") / "bin" / library.name, library)
    copy.run("--label", "again", code=4)
    assert "is missing or damaged; run" in copy.row("experiments", experiment="patch")["reason"]


def test_no_number_comes_from_a_build_that_fails_the_fresh_clone_check(copy):
    """The patch stage is made to claim the stock tree, manifest and all."""
    stock, mine = copy.artifact("patch", "stock"), copy.artifact("patch", "mine")
    for stage, name in (("check", "mine"), ("build", "mine"), ("measure", "patch")):
        shutil.rmtree(copy.artifact(stage, name))
    shutil.rmtree(mine)
    shutil.copytree(stock, mine)
    assert copy.jobs_during(lambda: copy.run(code=4)) == ["build mine", "check mine"]
    assert (
        "a fresh clone with the patches gives tree"
        in copy.row("experiments", experiment="patch")["reason"]
    )
    assert not copy.table("samples", experiment="patch")
    shutil.rmtree(mine)
    assert "build mine" in copy.jobs_during(copy.run)
