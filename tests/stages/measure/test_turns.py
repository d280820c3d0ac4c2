"""Lockstep's mechanics and the choice of mode, on a stand-in for llama-bench."""

import os
import re
import shutil
import signal

import psutil
import pytest

from lab import ROOT, QuickLab, wait_until
from llama_assay.stages.measure import modes


def bench(arms, **more):
    base = {
        "driver": "bench",
        "build": "b",
        "model": "m",
        "dispatch": False,
        "output": False,
        "rounds": 2,
    }
    return base | {"workloads": {"decode": {"generate": 120}}, "arms": {"a": {}, "b": arms}} | more


def write(lab, engine, experiments):
    lab.write("m.gguf", "weights")
    lab.study(
        sources={"e": engine},
        builds={"b": {}},
        models={"m": {"path": "m.gguf"}},
        experiments=experiments,
    )


@pytest.fixture(scope="module")
def ran(tmp_path_factory, engine):
    lab = QuickLab(tmp_path_factory.mktemp("lockstep") / "study")
    experiments = {
        "auto": bench({"env": {"TOKEN_US": 2000}}, output=True),
        "threads": bench({"threads": 2}, rounds=1),
        "absolute": bench({}, gate={"metric": "throughput", "min": "1 t/s"}, rounds=1),
        "brief": bench({"env": {"TOKEN_US": 1, "BATCH": 64}}, rounds=1),
        "asked": bench({}, mode="process", rounds=1),
        "silent": bench({"env": {"FAULT": "silent"}}),
        "crash": bench({"env": {"FAULT": "crash"}}),
        "hang": bench({"env": {"FAULT": "hang"}}, timeout=1),
    }
    write(lab, engine, experiments)
    lab.run(code=4)
    return lab


@pytest.mark.parametrize("named", [False, True])
def test_a_library_that_is_not_its_builds_leaves_an_arm_without_a_ratio(lab, named):
    """The program finds an installed back end by itself, unless the arm names that file."""
    source, library = ROOT / "tests" / "engine", lab.folder / "installed" / "libggml-cpu.so"
    library.parent.mkdir()
    lab.call("cc", "-shared", "-fPIC", source / "backend.c", "-o", library)
    for build, more in (("plain", []), ("other", ["-Wl,--no-as-needed", library])):
        (lab.folder / build).mkdir()
        lab.call("cc", source / "bench.c", *more, "-o", f"{build}/llama-bench")
    arm = {"build": "other", "env": {"GGML_BACKEND_PATH": str(library)} if named else {}}
    builds = {"b": {"path": "plain"}, "other": {"path": "other"}}
    models = {"m": {"path": str(lab.write("m.gguf", "weights"))}}
    lab.study(builds=builds, models=models, experiments={"e": bench(arm, mode="process")})
    said = lab.run(code=0 if named else 3)
    assert bool(lab.row("comparisons", metric="throughput")["ratio"]) == named
    assert (f"it ran with {library}, which its build does not have" in said) != named


def test_a_sample_leaves_out_the_other_arms_turns(ran):
    log = (ran.folder / ran.row("experiments", experiment="auto")["log"]).read_text()
    times = re.findall(r"it ran for ([\d.]+) s of the ([\d.]+) s", log)
    assert len(times) == 4
    assert all(float(ours) < float(its) for ours, its in times)
    rates = [
        float(row["value"]) for row in ran.table("samples", experiment="auto", metric="throughput")
    ]
    assert rates == pytest.approx([120 / float(ours) for ours, _ in times], rel=1e-3)


def test_auto_takes_lockstep_only_where_it_is_valid_and_says_why(ran):
    for name, mode, why in (
        ("auto", "lockstep", "equal thread counts"),
        ("threads", "process", "different thread counts"),
        ("absolute", "process", "absolute speed"),
        ("brief", "process", "less than 4 turns"),
        ("asked", "process", "the study asks"),
    ):
        row = ran.row("experiments", experiment=name)
        assert row["mode"] == mode
        assert why in row["mode_reason"]
        assert row["mode_reason"] in ran.report()


def test_a_bad_arm_in_lockstep_is_named(ran):
    for name, cause in (
        ("silent", "exited 0 without a result"),
        ("crash", "SIGABRT"),
        ("hang", "timeout of 1 s"),
    ):
        assert re.search(f"arm b .*{cause}", ran.row("experiments", experiment=name)["reason"])
    assert not ran.processes()


def test_settings_that_differ_unasked_are_reported(ran):
    unasked = [row for row in ran.table("warnings") if row["warning"].startswith("settings")]
    assert [row["experiment"] for row in unasked] == ["brief"]
    assert "n_batch 64" in unasked[0]["warning"]


@pytest.fixture
def built(ran, lab):
    shutil.copytree(ran.results / "store", lab.results / "store", symlinks=True)
    return lab


def test_an_absolute_gate_added_later_measures_nothing_and_keeps_nothing(built, engine):
    gate = {"metric": "throughput", "min": 1}
    write(built, engine, {"auto": bench({"env": {"TOKEN_US": 2000}}, output=True, gate=gate)})
    assert built.jobs_during(lambda: built.run(code=3)) == []
    assert "set mode: process" in built.row("gates")["reason"]


def test_an_output_that_cannot_be_checked_is_not_the_same_and_keeps_nothing(built, engine):
    gate = {"metric": "throughput", "min_ratio": 0.01}
    write(built, engine, {"e": bench({}, output=True, gate=gate, rounds=6)})
    assert "output: false in the study" in built.run(code=3)
    row, decided = built.row("outputs", phase=""), built.row("gates")
    assert (row["output"], row["reason"]) == ("unchecked", "a build has no llama-perplexity")
    assert (decided["outcome"], decided["decision"]) == ("pass", "UNDETERMINED")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_stopped_arm_survives(built, engine, ending):
    write(built, engine, {"long": bench({}, rounds=1000, output=True)})
    run = built.start()
    wait_until(lambda: any(p.info["status"] == psutil.STATUS_STOPPED for p in built.processes()))
    os.killpg(run.pid, ending)
    assert run.wait(30) == (130 if ending == signal.SIGINT else -ending)
    wait_until(lambda: not built.processes(), 10)


def test_a_pilot_that_falls_the_other_way_abandons_no_valid_rounds():
    assert modes.may_go_on("process", "time", "the arms have equal thread counts")
    assert modes.may_go_on("time", "process", "a workload is over in less than 4 turns")
    assert not modes.may_go_on("time", "process", "the arms do not fit in memory together")
