"""The table of `ops`, on real kernels. Nothing here asserts a speed."""

from pathlib import Path

import pytest

from llama_assay.llamacpp.commits import PIN
from real_lab import BASE

pytestmark = pytest.mark.real
FAULTS = str(Path(__file__).with_name("kinds-of-fault.patch"))


def test_every_operation_with_a_models_sizes_gets_its_row(away):
    ops = "MUL_MAT,MUL_MAT_ID,FLASH_ATTN_EXT,ROPE,SOFT_MAX,SET_ROWS,RMS_NORM,SWIGLU,CPY,ADD,CONV_2D"
    said = away.assay("ops", PIN, PIN, "-o", ops, "--tokens", "8", "--case-budget", "1s")
    rows = {row["op"]: row for row in away.table("operations")}
    assert set(rows) == {*ops.split(",")[:-1], "RMS_NORM+MUL"}
    assert all(float(row["low"] or 0) <= float(row["ratio"]) for row in rows.values())
    assert (rows["MUL_MAT_ID"]["workload"], rows["MUL_MAT"]["shape"]) == (
        "qwen3-30b-a3b",
        "4096x14336x8",
    )
    assert float(rows["MUL_MAT"]["limit"]) > 0
    assert "not measured for CONV_2D" in said


@pytest.mark.slow
def test_a_kernel_that_skips_work_only_at_a_models_size_gets_no_verdict(away):
    arms = {name: {"build": "mine", "env": {"FAULT": name}} for name in ("stock", "large")}
    experiment = {"driver": "ops", "arms": arms, "tokens": 1, "rounds": 6}
    experiment["cases"] = {"ops": "SILU", "budget": 0.1, "seed": 1}
    builds = {"mine": {"patches": [FAULTS]}}
    away.study(sources=BASE["sources"], builds=builds, experiments={"e": experiment})
    assert "its output is in doubt at SILU f32 14336x1" in away.run(code=3)
    assert away.row("operations")["verdict"] == "inconclusive"
