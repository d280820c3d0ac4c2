"""A real CUDA build, on a card."""

import pytest

from gpu_lab import GpuLab

pytestmark = pytest.mark.cuda
# Attention's kernels would double the build.
CMAKE = {"GGML_CUDA": "ON", "GGML_CUDA_FA": "OFF", "CMAKE_CXX_FLAGS_RELEASE": "-O0 -DNDEBUG"}
BRIEFLY = {"budget": "10s"}


@pytest.fixture
def gpu(real):
    return GpuLab(real, CMAKE, __file__)


def test_identical_arms_take_turns_and_their_kernels_are_counted(gpu, real):
    work = {"prefill": {"prompt": 128}}
    said = gpu.run({"a": {}, "b": {}}, code=0, workloads=work, rounds=12)
    assert "GPU: CUDA on" in said
    assert real.throughput()["verdict"] in ("tie", "inconclusive")
    assert {row["precision"] for row in real.table("outputs")} == {"identical"}
    assert gpu.dispatches("rms_norm", arm="a") == gpu.dispatches("rms_norm", arm="b") == 5


@pytest.mark.parametrize(
    ("patch", "op"), [("wrong-kernel", "GLU"), ("wrong-fusion", "RMS_NORM+MUL")]
)
def test_a_planted_fault_is_named(gpu, real, patch, op):
    gpu.compare(patch, 1, timed=False, dispatch=False, cases=BRIEFLY)
    assert any(op in row["op"] for row in real.table("cases", finding="wrong", device="CUDA"))


def test_a_planted_cost_has_run_and_is_placed_in_its_operation(gpu, real):
    gpu.compare("slow-kernel", 0, dispatch=False, cases=BRIEFLY)
    assert real.row("reach")["status"] == "ran"
    assert real.throughput(workload="prefill")["verdict"] == "worse"
    assert {row["verdict"] for row in real.table("operations", op="SWIGLU")} == {"worse"}
