"""What cases make of real kernels. Nothing here asserts a speed."""

from pathlib import Path

import pytest

from real_lab import BASE, SMOL, on_avx2_kernels

HERE = Path(__file__).parent
pytestmark = pytest.mark.real
NO_TAIL = HERE / "gate-without-tail.patch"


def with_faults(lab, baseline, *faults, **settings):
    arms = {name: {"build": "mine", "env": {"FAULT": name}} for name in (baseline, *faults)}
    experiment = {"driver": "ops", "arms": arms, "cases": {"ops": ["SILU"], "budget": 1}}
    experiment["timed"] = False
    builds = {"mine": {"patches": [str(HERE / "kinds-of-fault.patch")]}}
    lab.study(sources=BASE["sources"], builds=builds, experiments={"e": experiment | settings})


def test_a_kernel_that_is_right_on_the_model_alone_is_wrong_and_is_not_timed(away):
    said = away.assay("compare", NO_TAIL, "-m", SMOL, "-p", "0", "-n", "8", code=1)
    assert "Failed: the output of gate-without-tail is wrong" in said
    assert not away.table("samples")
    assert {row["phase"] for row in away.table("outputs", output="wrong")} == {"cases"}
    row = away.row("cases", op="SWIGLU", type="f32")
    assert row["example"].startswith("SWIGLU seed=")
    assert "value 0 of 1 was never written" in row["example"]
    assert "1 of 1 values are off" in away.shell(row["command"], code=1)


@pytest.mark.slow
def test_ops_needs_no_model_and_a_failed_case_outlives_its_seed(away):
    assert "of SWIGLU (f32" in away.assay("ops", NO_TAIL, code=1)
    assert not {"quantize", "convert"} & {row["stage"] for row in away.table("artifacts")}
    away.assay("ops", NO_TAIL, "-o", "add", "-t", "3", "--case-budget", "1s", code=1)
    assert {(row["failed"], row["threads"]) for row in away.table("cases")} == {("0", "3")}


@pytest.mark.slow
def test_each_kind_of_fault_is_named_and_another_formula_is_none(away):
    with_faults(away, "stock", "none", "loss", "value", "write", "read")
    away.run(code=1)
    rows = {row["arm"]: row for row in away.table("cases", op="SILU", type="f32")}
    assert {arm: row["finding"] for arm, row in rows.items()} == {
        "none": "rounding",
        "loss": "approximate",
        **dict.fromkeys(("value", "write", "read"), "wrong"),
    }
    assert rows["value"]["example"].startswith("SILU width=41 ")
    assert "it wrote where it must not" in rows["write"]["example"]
    assert "SIGSEGV" in rows["read"]["example"]
    assert sum(int(row["failed"]) for row in away.table("cases", arm="read")) > 1


@pytest.mark.slow
def test_a_hang_is_that_cases_failure(away):
    with_faults(away, "stock", "hang")
    away.run(code=1)
    assert "it had not ended after" in away.row("outputs", output="wrong")["reason"]


def test_a_fix_is_no_fault(away):
    with_faults(away, "value", "stock")
    assert "stock corrects a result of the baseline's" in away.run()
    assert away.row("outputs")["output"] == "corrected"


@pytest.mark.slow
@on_avx2_kernels
def test_a_lower_level_of_x86(away):
    away.assay("ops", NO_TAIL, "--isa", "sse4.2", "--case-budget", "2s", code=1)
    assert {row["isa"] for row in away.table("cases", finding="wrong")} == {"", "sse4.2"}
