"""Patches that would get a yes which they have not earned. Nothing here asserts a speed."""

from pathlib import Path

import pytest

from real_lab import BASE, on_avx2_kernels

HERE = Path(__file__).parent
pytestmark = pytest.mark.real
GATE = {"rounds": 6, "gate": {"metric": "throughput", "min_ratio": 0.01}}
UNTIMED = {"timed": False}


def judged(lab, patch, code, mine=None, cmake=None, **settings):
    """By the model alone. Returns the summary's first line."""
    build = {"cmake": cmake} if cmake else {}
    arms = {"stock": {"build": "stock"}, "mine": {"build": "mine", **(mine or {})}}
    experiment = {"model": "smol-q4_0", "arms": arms, "dispatch": False, "cases": False}
    experiment |= {"workloads": {"decode": {"generate": 8}}} | settings
    builds = {"stock": build, "mine": build | {"patches": [str(HERE / f"{patch}.patch")]}}
    lab.study(**BASE, builds=builds, experiments={"e": experiment})
    lab.run(code=code)
    return (lab.results / "summary.md").read_text().replace("\\", "").partition("\n")[0]


@pytest.mark.parametrize("mode", ["lockstep", pytest.param("process", marks=pytest.mark.slow)])
def test_a_benchmark_that_skips_tokens_has_no_ratio(away, mode):
    line = judged(away, "skips-tokens", 3, rounds=1, mode=mode, output=False, reach=False)
    assert "did not process the same tokens" in line
    assert "edits llama-bench" in line
    row = away.row("comparisons", metric="throughput")
    assert (row["ratio"], row["note"]) == ("", "it processed 6 tokens where stock processed 8")


@pytest.mark.slow
def test_nor_has_one_that_reports_less_time_than_its_graphs_took(away):
    judged(away, "short-clock", 3, rounds=1, mode="process", output=False, reach=False)
    assert "s for work that took" in away.row("comparisons", metric="throughput")["note"]


@pytest.mark.parametrize("driver", ["completion", pytest.param("server", marks=pytest.mark.slow)])
def test_a_broken_sampler_is_wrong_and_rounding_is_not(away, driver):
    work = {"prompt": 16, "generate": 12} | ({"requests": 2} if driver == "server" else {})
    settings = {"driver": driver, "workloads": {"w": work}, "reach": False} | UNTIMED
    assert judged(away, "never-the-best-token", 1, **settings).startswith("Failed: the output")
    assert away.row("outputs", output="wrong")["phase"] == "generated text"

    unpacked = {"build": "stock", "args": ["--no-repack"]}
    judged(away, "never-the-best-token", 0, unpacked, **settings)
    assert away.row("outputs", phase="generated text")["output"] == "same"


def test_a_changed_line_that_no_check_ran_holds_back_a_gate(away):
    line = judged(away, "unrun-branch", 3, **GATE)
    assert line.startswith("Undetermined: some changed code of mine never ran, and is unchecked")
    assert away.row("reach")["lines_not_run"]
    assert "Every gate is met" in judged(away, "unrun-branch", 0, allow_unreached=True, **GATE)


@pytest.mark.slow
def test_a_line_that_runs_only_under_timing_is_unchecked(away):
    long = {"workloads": {"decode": {"generate": 96}}}
    assert "was timed, and is unchecked" in judged(away, "only-when-timed", 3, **long, **UNTIMED)
    assert away.row("reach")["status"] == "ran unchecked"


def test_loading_is_not_the_timed_work(away):
    assert "ran only while loading" in judged(away, "only-loading", 0, output=False, **UNTIMED)


@pytest.mark.slow
@on_avx2_kernels
def test_a_row_of_a_table_has_not_run_because_another_has(away):
    judged(away, "wrong-table-row", 1, **UNTIMED)
    hunk = away.row("reach")
    assert hunk["status"] == "never ran"
    assert "Q5_K" in hunk["reached_by"]


def test_a_patch_cannot_tell_a_check_from_a_timed_run_by_its_variables(away):
    judged(away, "skips-when-timed", 1, reach=False, rounds=1)
    assert "ROPE" in away.row("outputs", phase="small and odd batches")["reason"]
    unasked = judged(away, "skips-when-timed", 1, reach=False, output=False, rounds=1)
    assert "is wrong, as an earlier check found" in unasked


@pytest.mark.slow
def test_without_the_cpus_private_functions_the_public_ones_serve(away):
    judged(away, "hidden-from-hook", 0, reach=False, rounds=1)
    assert {row["precision"] for row in away.table("outputs")} == {"identical"}
    assert (away.row("experiments")["turns"], away.table("operations")) == ("steps", [])


@pytest.mark.slow
def test_a_loss_in_long_batches_alone_is_placed_whatever_is_timed(away):
    assert "is approximate" in judged(away, "lossy-at-256", 3, reach=False, **UNTIMED)
    assert away.row("outputs", output="approximate")["phase"] == "a long text"


@pytest.mark.slow
def test_a_fault_at_depth_that_does_not_come_again_stays(away):
    settings = {"args": ["-d", "600"], "reach": False} | UNTIMED
    once = {"env": {"ONCE": str(away.folder / "once")}}
    judged(away, "once-at-depth", 1, once, **settings)
    assert "as an earlier check found" in judged(
        away, "once-at-depth", 1, once, label="b", **settings
    )


@pytest.mark.slow
def test_the_waking_of_threads_is_timed(away):
    settings = {"rounds": 6, "threads": 2, "output": False, "reach": False}
    judged(away, "slow-wake", 0, cmake={"GGML_OPENMP": "OFF"}, **settings)
    between = away.row("operations", op="between graphs")
    # It waits for a millisecond by the clock, for each of 8 tokens.
    assert float(between["ms"]) > 6
