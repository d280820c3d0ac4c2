"""From a GPU's changed code to its kernels, with no card. tests/vulkan has a real back end."""

import shutil
import subprocess
import sys
from array import array
from types import SimpleNamespace

import pytest

from llama_assay.stages.counted import gpu_kernels, hunks
from llama_assay.stages.counted.evidence import (
    KERNELS,
    UNNAMED,
    Change,
    Counted,
    ReachEvidence,
    assess,
)
from llama_assay.stages.gpu import Kernel, counting
from llama_assay.stages.gpu.shaders import key_of
from llama_assay.system import process

SOURCE = """\
template <int n> static __device__ __noinline__ float helper(float x) {
    return x * n;
}
template <int n> static __global__ void scaling(float *x) {
    constexpr int step = 2;
    x[step * threadIdx.x] = helper<n>(*x);
}
static __global__ void adding(float *x) {
    x[threadIdx.x] += 1;
}
void launch(float *x, int blocks) {
    blocks = blocks + 1;
    scaling<2><<<blocks, 32>>>(x), scaling<3><<<blocks, 32>>>(x), adding<<<blocks, 32>>>(x);
}
"""
# It stands in for Vulkan's loader and for a program that dispatches one shader twice.
LOADER = """
#include <stdint.h>
int vkCreateShaderModule(void *d, void *i, void *a, uint64_t *made) { *made = 7; return 0; }
int vkCreateComputePipelines(void *d, uint64_t c, int n, void *i, void *a, uint64_t *made) { *made = 8; return 0; }
void vkCmdBindPipeline(void) {}
void vkCmdDispatch(void) {}
"""  # noqa: E501
PROGRAM = """
import ctypes as c, sys
vk, code, made = c.CDLL(None), bytes.fromhex(sys.argv[1]), c.c_uint64()
words = lambda *values: (c.c_uint64 * len(values))(*values)
vk.vkCreateShaderModule(None, words(0, 0, 0, len(code), c.cast(code, c.c_void_p).value), None, c.byref(made))
vk.vkCreateComputePipelines(None, None, 1, words(0, 0, 0, 0, 0, 0, made.value, 0, 0, 0, 0, 0), None, c.byref(made))
vk.vkCmdBindPipeline(None, 1, made)
for groups in (1, 0, 3):
    vk.vkCmdDispatch(None, groups, 1, 1)
"""  # noqa: E501
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs CUDA's toolkit")


def hunk_at(file, line, text):
    (hunk,) = hunks.read_hunks(diff_at(file, line, text))
    return hunk


def diff_at(file, line, text):
    return f"--- a/{file}\n+++ b/{file}\n@@ -{line - 1},0 +{line} @@\n+{text}\n"


def context_in(folder):
    return SimpleNamespace(log=SimpleNamespace(attempt=process.run), empty_folder=lambda: folder)


@pytest.mark.skipif(sys.platform != "linux", reason="the counter is for Linux")
def test_a_shader_is_counted_under_its_key_although_ggml_adds_a_capability(tmp_path):
    head, body = [0x07230203, 0x10000, 0, 9, 0, 0x20011, 1], [0x20013, 2, 0x10038]
    compiling = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libvulkan.so.1"]
    subprocess.run(compiling, input=LOADER, text=True, check=True)
    counting.compile_counter(["Vulkan"], tmp_path, context_in(tmp_path))
    edited = array("I", [*head, 0x20011, 4467, *body]).tobytes()
    command = process.Command((sys.executable, "-c", PROGRAM, edited.hex()), {})
    file = tmp_path / "counts"
    assert not process.run(counting.counting(command, tmp_path / counting.LIBRARY, file)).fault
    assert counting.read_stretches(file) == [("", {key_of(array("I", head + body).tobytes()): 2})]


@needs_nvcc
def test_the_counter_for_cuda_compiles_and_loads(tmp_path):
    counting.compile_counter(["CUDA"], tmp_path, context_in(tmp_path))
    command = process.Command((shutil.which("true"),), {})
    ran = process.run(counting.counting(command, tmp_path / counting.LIBRARY, tmp_path / "counts"))
    assert (ran.fault, ran.stderr, (tmp_path / "counts").exists()) == (None, "", True)


@needs_nvcc
def test_a_hunk_of_cuda_belongs_to_the_kernels_that_hold_its_lines(tmp_path):
    (tmp_path / "k.cu").write_text(SOURCE)
    code = hunks.code_lines(SOURCE)
    targets = '"--generate-code=arch=compute_80,code=[sm_80]" "--generate-code=arch=compute_90,code=[sm_90]"'  # noqa: E501
    build = SimpleNamespace(
        commands={"k.cu.o": f"nvcc {targets} -x cu -c k.cu -o k.cu.o"},
        including=lambda file: ["k.cu.o"],
        in_source=lambda path: path.rpartition("/")[2],
        run_all=lambda lines: subprocess.run(lines[0], shell=True, cwd=tmp_path, check=True),
    )
    changes = [hunk_at("k.cu", line, code[line]) for line in (2, 5, 9, 12)]
    found = gpu_kernels.of_cuda(changes, {"k.cu": code}, build, context_in(tmp_path))
    scaling = ["scaling<2>", "scaling<3>"]
    names = {hunk.line: [kernel.name for kernel in own] for hunk, own in found.items()}
    assert names == {2: scaling, 5: scaling, 9: ["adding"]}


@pytest.mark.parametrize(
    ("own", "whole", "loading", "checked", "status"),
    [
        ((0, 1), {0: 5}, {}, {0: 1}, "ran"),
        ((0, 1), {0: 5, 1: 5}, {}, {0: 1}, "ran unchecked"),
        ((0, 1), {0: 5}, {0: 5}, {0: 1}, "ran while loading"),
        ((1,), {0: 5}, {}, {0: 1, 1: 1}, "never ran"),
        ((1,), {UNNAMED: 5}, {}, {}, "on a GPU"),
        ((), {0: 5}, {}, {0: 1}, "not compiled here"),
    ],
)
def test_a_hunk_has_run_if_one_of_its_own_shaders_has(own, whole, loading, checked, status):
    kernels = (Kernel(name="a", key="a"), Kernel(name="b", key="b"))
    change = Change(diff=diff_at("s.comp", 1, "x;"), kernels=kernels, kernels_of={"s.comp:1": own})
    counts = {"whole": whole, "loading": loading, "checked": checked}
    counted = Counted(**{name: {KERNELS: each} for name, each in counts.items()})
    (reached,) = assess(change, counted, ReachEvidence(files={"s.comp": ("", "x;")}))
    assert reached.status == status
