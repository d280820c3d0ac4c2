"""A real Vulkan build, on Mesa's driver that runs on the CPU. Its speeds mean nothing."""

import pytest

from lab import ROOT
from real_lab import QUICK

pytestmark = pytest.mark.vulkan
VULKAN = {"cmake": QUICK | {"GGML_VULKAN": "ON"}}
MODELS = {"tiny": {"random": 0}, "q4_0": {"from": "tiny", "quantize": "Q4_0", "build": "stock"}}
WORK = {"decode": {"generate": 8}, "prefill": {"prompt": 16}}


def compare(real, arms, code, patch=None, **more):
    # llama.cpp takes a device of this kind only when it is named.
    real.env.setdefault("GGML_VK_VISIBLE_DEVICES", "0")
    patched = (
        {"mine": VULKAN | {"patches": [str(ROOT / "tests" / "vulkan" / patch)]}} if patch else {}
    )
    experiment = {"build": "stock", "model": "q4_0", "workloads": WORK, "rounds": 6, "arms": arms}
    builds = {"stock": VULKAN, **patched}
    return real.run_study(code, builds=builds, models=MODELS, experiments={"e": experiment | more})


def test_identical_arms_exit_0_and_each_operation_has_its_back_end(real):
    arms = {"a": {}, "b": {}, "half": {"args": "-ngl 1 -sm none -mg 0"}}
    # Mesa 22.3 crashes in flash attention with several sequences.
    said = compare(real, arms, code=0, args=["-fa", "off"])
    assert "GPU: Vulkan on llvmpipe" in said
    assert real.row("experiments")["mode"] == "process"
    verdicts = {(row["arm"], row["verdict"]) for row in real.table("levels")}
    assert verdicts == {("a", "dispatched"), ("b", "dispatched"), ("half", "hybrid")}
    products = real.row("backends", arm="a", workload="decode", op="MUL_MAT")
    assert (products["backend"], products["nodes"]) == ("Vulkan0", str(2 * 9 + 1))
    assert {row["output"] for row in real.table("outputs")} == {"same"}


def test_a_wrong_shader_is_caught_on_the_device(real):
    arms = {"stock": {}, "mine": {"build": "mine"}}
    compare(real, arms, 1, "wrong-shader.patch", rounds=1, dispatch=False)
    assert {row["output"] for row in real.table("comparisons")} == {"wrong"}
    assert any(row["operation"] for row in real.table("outputs", output="wrong"))
    assert real.row("reach")["status"] == "on a GPU"


def test_without_a_visible_device_the_fallback_is_named(real):
    real.env["GGML_VK_VISIBLE_DEVICES"] = ""
    said = compare(real, {"a": {}}, code=0, rounds=1)
    assert "it is built for Vulkan, and nothing ran on a GPU" in said
