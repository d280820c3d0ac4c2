"""Turns and the choice of mode, with the real hook in a small stand-in for llama.cpp."""

import os
import re
import shutil
import signal

import psutil
import pytest

import small_llama
from lab import ROOT, QuickLab, wait_until
from llama_assay.stages.measure import modes
from llama_assay.stages.measure.samples import SAMPLES, Measurement

TOKENS, TOKEN_US = 40, 2000


def bench(arm, **more):
    base = {"build": "b", "model": "m", "dispatch": False, "output": False, "rounds": 1}
    base |= {"env": {"TOKEN_US": TOKEN_US}, "workloads": {"decode": {"generate": TOKENS}}}
    return base | {"arms": {"a": {}, "b": arm}} | more


@pytest.fixture(scope="module")
def sections(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    builds = {"b": small_llama.install(folder / "b")}
    builds["bare"] = small_llama.install(folder / "bare", "of other bytes", headers=False)
    for name in ("m", "other"):
        (folder / f"{name}.gguf").write_text(name)
    return {
        "builds": {name: {"path": str(path)} for name, path in builds.items()},
        "models": {name: {"path": str(folder / f"{name}.gguf")} for name in ("m", "other")},
    }


@pytest.fixture(scope="module")
def ran(tmp_path_factory, sections):
    lab = QuickLab(tmp_path_factory.mktemp("turns") / "study")
    on_a_gpu, must_not_stop = {"env": {"ON_A_GPU": 1}}, {"env": {"WHEN_STOPPED": "crash"}}
    experiments = {
        "auto": bench({"env": {"TOKEN_US": 2 * TOKEN_US}}),
        "bare": bench({"build": "bare"}),
        "no progress lines": bench({"env": {"OLD": 1}}),
        "asleep": bench({"env": {"ASLEEP_US": 5000}}),
        "weights": bench({"model": "other"}),
        "skipping": bench({"env": {"SKIPPED": 5}}),
        "short clock": bench({"env": {"SHORT_CLOCK": 1}}, mode="process"),
        "threads": bench({"threads": 2}),
        "absolute": bench({}, gate={"metric": "throughput", "min": "1 t/s"}),
        "brief": bench({}, env={}, workloads={"decode": {"generate": 400}}),
        "asked": bench(must_not_stop, mode="process"),
        "gpu": bench(on_a_gpu),
        "gpu in turns": bench(on_a_gpu, mode="lockstep"),
        "crash": bench(must_not_stop),
        "hang": bench({"env": {"WHEN_STOPPED": "hang"}}, timeout=1),
    }
    lab.study(**sections, experiments=experiments)
    lab.run(code=4)
    return lab


def first_round(lab, name):
    return Measurement.read(lab.artifact("measure", name) / SAMPLES).of_run(0)[0]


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


@pytest.mark.parametrize("name", ["auto", "bare", "no progress lines", "gpu in turns"])
def test_a_step_is_a_token_up_to_its_synchronize_and_the_warm_up_is_none(ran, name):
    log = first_round(ran, name).steps
    for arm in log.segments():
        steps = [step for segment in arm for step in segment]
        assert len(steps) == TOKENS * log.repeats
        assert min(step.by_kind["whole graphs"] for step in steps) >= TOKEN_US / 1e6
    assert ran.table("operations", experiment=name) == []


def test_a_sample_leaves_out_the_other_arms_turns(ran):
    result = first_round(ran, "auto")
    for arm, reading in zip(result.steps.segments(), result.readings, strict=True):
        own_clock = int(re.search(r'"avg_ns": (\d+)', reading.said)[1]) / 1e9
        ours = sum(step.seconds for segment in arm for step in segment) / result.steps.repeats
        assert own_clock - ours > TOKENS / 2 * TOKEN_US / 1e6


def test_an_arm_cannot_sleep_while_it_is_stopped(ran):
    steps = (step for segment in first_round(ran, "asleep").steps.segments()[1] for step in segment)
    assert min(step.seconds for step in steps) >= 0.005 + TOKEN_US / 1e6


def test_arms_with_other_weights_run_to_their_ends_without_a_stop(ran):
    log = first_round(ran, "weights").steps
    assert (log.alone, log.cold, len(log.segments()[1])) == (True, (), TOKENS * log.repeats)


def test_the_wait_for_a_device_counts_against_a_programs_own_clock(ran):
    row = ran.row("comparisons", experiment="short clock", metric="throughput")
    assert "s for work that took" in row["note"]


def test_an_arm_that_skips_tokens_has_no_ratio(ran):
    row = ran.row("comparisons", experiment="skipping", metric="throughput")
    assert (row["ratio"], row["note"]) == ("", "it processed 35 tokens where a processed 40")


@pytest.mark.parametrize(
    ("name", "mode", "why"),
    [
        ("auto", "lockstep", "equal thread counts"),
        ("bare", "lockstep", "no operation is timed"),
        ("threads", "process", "different thread counts"),
        ("absolute", "process", "absolute speed"),
        ("brief", "process", "less than a millisecond"),
        ("asked", "process", "the study asks"),
        ("gpu", "process", "the GPU is not known to hold"),
        ("gpu in turns", "lockstep", "the study asks for it, although the GPU is not known"),
    ],
)
def test_auto_takes_turns_only_where_they_are_valid_and_says_why(ran, name, mode, why):
    row = ran.row("experiments", experiment=name)
    assert row["mode"] == mode
    assert why in row["mode_reason"]
    assert row["mode_reason"] in ran.report()


def test_a_bad_arm_in_turns_is_named(ran):
    for name, cause in (("crash", "SIGABRT"), ("hang", "timeout of 1 s")):
        assert re.search(f"arm b .*{cause}", ran.row("experiments", experiment=name)["reason"])
    assert not ran.processes()


def test_a_static_program_is_timed_whole_and_its_other_settings_are_reported(lab):
    (lab.folder / "bin").mkdir()
    lab.call("cc", ROOT / "tests" / "engine" / "bench.c", "-o", "bin/llama-bench")
    models = {"m": {"path": str(lab.write("m.gguf", "weights"))}}
    experiments = {
        "other": bench({"env": {"BATCH": 64}}, mode="lockstep"),
        "silent": bench({"env": {"FAULT": "silent"}}),
        "insisting": bench({}, turns="steps"),
    }
    lab.study(builds={"b": {"path": "bin"}}, models=models, experiments=experiments)
    said = lab.run(code=4)
    assert lab.row("experiments", experiment="other")["mode"] == "process"
    assert "n_batch 64" in lab.warnings()
    assert "arm b exited 0 without a result" in said
    assert "cannot take turns by steps, since the hook needs a build with libllama" in said


def test_turns_by_time_get_the_upgrade_step(lab, sections):
    lab.study(**sections, experiments={"e": bench({}, turns="time")})
    assert "delete this line, or write mode: process" in lab.run(code=2)


@pytest.fixture
def built(ran, lab):
    shutil.copytree(ran.results / "store", lab.results / "store", symlinks=True)
    return lab


def test_an_absolute_gate_added_later_measures_nothing_and_keeps_nothing(built, sections):
    gate = {"metric": "throughput", "min": 1}
    experiment = bench({"env": {"TOKEN_US": 2 * TOKEN_US}}, gate=gate)
    built.study(**sections, experiments={"auto": experiment})
    assert built.jobs_during(lambda: built.run(code=3)) == []
    assert "set mode: process" in built.row("gates")["reason"]


def test_an_output_that_cannot_be_checked_is_not_the_same_and_keeps_nothing(built, sections):
    gate = {"metric": "throughput", "min_ratio": 0.01}
    experiment = bench({}, build="bare", output=True, gate=gate, rounds=6, mode="process")
    experiment["arms"]["b"] = {"env": {"OTHER": 1}}
    built.study(**sections, experiments={"e": experiment})
    assert "output: false in the study" in built.run(code=3)
    assert built.row("outputs")["output"] == "unchecked"
    assert (built.row("gates")["outcome"], built.row("gates")["decision"]) == (
        "pass",
        "UNDETERMINED",
    )


@pytest.mark.parametrize(("ending", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_stopped_arm_survives(built, sections, ending, code):
    built.study(**sections, experiments={"long": bench({}, rounds=1000)})
    run = built.start()
    wait_until(lambda: any(p.info["status"] == psutil.STATUS_STOPPED for p in built.processes()))
    os.killpg(run.pid, ending)
    assert run.wait(30) == code
    wait_until(lambda: not built.processes(), 10)


def test_a_pilot_that_falls_the_other_way_abandons_no_valid_rounds():
    assert modes.may_go_on("process", "steps")
    assert not modes.may_go_on("steps", "process")
