"""The shipped emulated study, on real llama.cpp with KleidiAI."""

import shutil

import pytest
import yaml

from lab import ROOT
from real_lab import RealLab

pytestmark = pytest.mark.arm
STUDY = ROOT / "config" / "studies" / "kleidiai.yaml"


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    real = RealLab(tmp_path_factory.mktemp("kleidiai"))
    real.run_file(STUDY)
    return real


def entries(ran, experiment, arm, family, workload="decode"):
    where = {"experiment": experiment, "arm": arm, "family": family, "workload": workload}
    return sum(int(row["hits"]) for row in ran.table("dispatch", **where))


def test_above_the_cap_decode_falls_back_silently_and_prefill_is_hybrid(real):
    """The study's first experiment alone, which needs one cross build."""
    shutil.copy(STUDY.with_name("quick-build.cmake"), real.scratch)
    study = yaml.load(STUDY.read_text().replace("../../", f"{ROOT}/"), yaml.BaseLoader)
    kept = {"sources": "llama", "builds": "stock", "experiments": "thread-cap"}
    real.run_study(**study | {key: {name: study[key][name]} for key, name in kept.items()})
    arms = ("one", "two", "four")
    assert [entries(real, "thread-cap", arm, "kleidiai-sme2") for arm in arms] == [60, 480, 0]
    assert entries(real, "thread-cap", "four", "kleidiai-dotprod") == 960
    found = real.table("levels", experiment="thread-cap")
    assert [row["verdict"] for row in found] == [*["dispatched"] * 4, "silent fallback", "hybrid"]
    assert {row["selected"] for row in found} == {"kleidiai-sme2"}
    assert {"kleidiai-sme", "kleidiai-sme2"} < set(found[0]["built"].split(", "))


def test_the_phase_aware_patch_acts_only_with_its_variable(ran):
    assert entries(ran, "patches", "phase-aware", "kleidiai-sme2") > 0
    stock, unset = (
        ran.row("levels", experiment="patches", arm=arm) for arm in ("stock", "phase-aware-unset")
    )
    assert unset["entered"] == stock["entered"]
    assert stock["verdict"] == "silent fallback"


def test_every_expectation_holds_and_nothing_is_timed(ran):
    assert {row["outcome"] for row in ran.table("expectations")} == {"pass"}
    assert len({row["arm"] for row in ran.table("expectations", experiment="default-threads")}) == 7
    assert {row["output"] for row in ran.table("outputs", experiment="thread-cap")} == {"same"}
    assert {row["output"] for row in ran.table("outputs")} == {"same", "approximate"}
    assert not ran.table("samples") + ran.table("cells") + ran.table("comparisons")


def test_on_n2_the_models_reach_what_scan_predicts_at_both_commits(ran):
    found = ran.table("models", cpu="neoverse-n2")
    assert [row["verified"] for row in found] == ["confirmed"] * 4
    reached = {(r["model"], r["commit"][:8]): float(r["kleidiai"]) > 0 for r in found}
    assert reached.pop(("q4_k_m", "78d2f524")) is False
    assert list(reached.values()) == [True] * 3


def test_with_sme_alone_the_old_commit_dies_in_an_sme2_kernel_and_ours_runs(ran):
    cells = {(r["arm"], r["cpu"]): r for r in ran.table("compatibility", experiment="cpus")}
    assert "_sme2_" in cells["old-with-sme", "sme"]["function"]
    assert cells["old-with-sme", "sme2"]["result"] == "runs right"
    ours = [row["result"] for (arm, _), row in cells.items() if arm == "stock"]
    assert ours == ["runs right"] * 5
