"""A real Vulkan build, on Mesa's driver that runs on the CPU. Its speeds mean nothing."""

import subprocess

import pytest

from gpu_lab import GpuLab

pytestmark = pytest.mark.vulkan
CMAKE = {"GGML_VULKAN": "ON", "CMAKE_CXX_FLAGS_RELEASE": "-O0 -DNDEBUG"}
LAYERS, TOKENS = 2, 8


@pytest.fixture
def gpu(real):
    # llama.cpp takes a device of this kind only when it is named.
    real.env.setdefault("GGML_VK_VISIBLE_DEVICES", "0")
    return GpuLab(real, CMAKE, __file__)


def test_identical_arms_take_turns_and_their_shaders_are_counted(gpu, real):
    said = gpu.run({"a": {}, "b": {}, "half": {"args": "-ngl 1 -sm none -mg 0"}}, code=0)
    assert "GPU: Vulkan on llvmpipe" in said
    assert real.row("experiments")["mode"] == "lockstep"
    verdicts = {(row["arm"], row["verdict"]) for row in real.table("levels")}
    assert verdicts == {("a", "dispatched"), ("b", "dispatched"), ("half", "hybrid")}
    products = real.row("backends", arm="a", workload="decode", op="MUL_MAT")
    assert (products["backend"], products["nodes"]) == ("Vulkan0", str(LAYERS * 7 + 1))
    assert gpu.dispatches("swiglu", arm="a", workload="decode") == LAYERS * TOKENS
    assert {row["precision"] for row in real.table("outputs", arm="b")} == {"identical"}


def test_a_build_that_is_kept_off_its_gpu_has_the_cpus_methods(gpu, real):
    long = {"prefill": {"prompt": 512}}
    gpu.run({"a": {}, "b": {}}, code=0, args="-ngl 0 -nopo 1", workloads=long, dispatch=False)
    assert real.table("operations", op="MUL_MAT")


def test_a_wrong_shader_fails_a_case_that_can_be_repeated(gpu, real):
    gpu.compare("wrong-shader", 1, timed=False, dispatch=False)
    case = real.table("cases", op="SWIGLU", finding="wrong", device="Vulkan")[0]
    again = subprocess.run(case["command"], shell=True, capture_output=True, text=True)
    assert (again.returncode, "values are off" in again.stdout) == (1, True)
    assert any("SWIGLU" in row["operation"] for row in real.table("outputs", phase="decode of 8"))


@pytest.mark.parametrize("fits_twice", [True, False])
def test_a_fault_of_a_fusion_alone_is_named_in_the_model(gpu, real, tmp_path, fits_twice):
    # With the lock, a second process fails at its start, as if the card were full.
    alone = {} if fits_twice else {"prefix": ["flock", "-n", str(tmp_path / "card")]}
    unasked = dict.fromkeys(("timed", "dispatch", "cases", "reach"), False)
    gpu.compare("wrong-fusion", 1, **unasked, **alone)
    wrong = real.table("outputs", output="wrong")
    assert wrong
    assert all("RMS_NORM+MUL" in row["operation"] for row in wrong)
    again = subprocess.run(wrong[0]["command"], shell=True, capture_output=True, text=True)
    assert "RMS_NORM+MUL" in again.stdout


@pytest.mark.parametrize("name", ["silu", "norm", "rope", "softmax", "product", "host"])
def test_an_honest_change_passes_a_gate_with_no_waiver(gpu, real, name):
    gate = [{"metric": "throughput", "min_ratio": 0.3}]
    flags = {"args": "-fa off"} if name == "softmax" else {}
    gpu.compare(f"honest-{name}", 0, gate=gate, margin="50%", **flags)
    assert real.row("decisions")["decision"] == "KEEP_CANDIDATE"
    assert real.row("reach")["status"] == "ran"
    assert {row["output"] for row in real.table("outputs")} == {"same"}


def test_a_shader_that_never_runs_is_said_not_to_have(gpu, real):
    said = gpu.compare("never-chosen", 3, timed=False, dispatch=False)
    assert real.row("reach")["status"] == "never ran"
    assert "never chosen on this device, for any workload or case: sleep" in said


def test_a_planted_cost_is_placed_in_its_operation(gpu, real):
    gpu.compare("slow-shader", 0, dispatch=False)
    assert real.throughput(workload="prefill")["verdict"] == "worse"
    assert {(row["op"], row["verdict"]) for row in real.table("operations")} == {
        ("SWIGLU", "worse")
    }


def test_without_a_visible_device_the_fallback_is_named(gpu, real):
    real.env["GGML_VK_VISIBLE_DEVICES"] = ""
    said = gpu.run({"a": {}}, code=0, rounds=1)
    assert "it is built for Vulkan, and nothing ran on a GPU" in said
