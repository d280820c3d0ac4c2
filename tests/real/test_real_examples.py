"""The shipped examples. Nothing here asserts a speed."""

import re

import pytest

from lab import ROOT

pytestmark = pytest.mark.real
STUDIES = ROOT / "config" / "studies"


@pytest.mark.slow
def test_real_defaults(real):
    real.run_to_a_decision(STUDIES / "real-defaults.yaml")
    from_logs = [row for row in real.table("expectations") if not row["expected"].startswith("tie")]
    assert [row["outcome"] for row in from_logs] == ["pass"] * 10
    assert {row["workload"] for row in real.table("comparisons", metric="throughput")} == {
        "prefill",
        "decode",
    }
    assert {row["output"] for row in real.table("comparisons")} == {"same"}
    assert {row["median"] for row in real.table("cells", metric="graphs_reused")} == {"14"}


@pytest.mark.slow
def test_sweep(real):
    real.run_file(STUDIES / "sweep.yaml")
    assert real.row("experiments")["mode_reason"] == "the arms have different thread counts"
    assert re.fullmatch(
        r" -t [12] -tb [12] -fa (on|off)", real.row("sweeps", workload="decode")["flags"]
    )
    assert {row["output"] for row in real.table("outputs")} == {"same"}


def test_gates(real):
    real.run_to_a_decision(STUDIES / "gates.yaml")
    assert [row["mode"] for row in real.table("experiments")] == ["lockstep", "process"]
    assert all(row["low"] and row["high"] for row in real.table("gates"))
    assert real.throughput(arm="repacked-no-fa", baseline="repacked")["output"] == "same"


def test_cache_budget(real):
    real.run_file(STUDIES / "cache-budget.yaml")
    hits = {row["arm"]: int(row["median"]) for row in real.table("cells", metric="hits")}
    assert 0 == hits["off"] == hits["too-small"] < hits["default"] < hits["explicit"]
    assert {row["output"] for row in real.table("outputs")} == {"same"}


@pytest.mark.slow
def test_quantizations(real):
    real.run_file(STUDIES / "quantizations.yaml")
    outputs = {row["arm"]: row["output"] for row in real.table("comparisons")}
    assert outputs == {"q8_0": "unchecked", "q4_k_m": "unchecked", "q4_0-no-repack": "same"}
    assert not real.table("dispatch", arm="q4_0-no-repack", family="repack")
    assert {row["verified"] for row in real.table("models")} == {"confirmed"}
    scores = real.table("quality", against="smol")
    divergence = {row["model"]: float(row["kl_divergence"] or 0) for row in scores}
    assert 0 < divergence["smol-q8_0"] < divergence["smol-q4_k_m"] < divergence["smol-q4_0"]
