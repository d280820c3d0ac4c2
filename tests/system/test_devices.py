"""GPUs, with scripts that print what their makers' tools do. tests/vulkan has a real back end."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

import stand_ins
from llama_assay.llamacpp import backends, bench, spelling
from llama_assay.system import devices
from llama_assay.workflow.site import Site

CARDS = "0, GPU-aaa, Card A, 580.1\n1, GPU-bbb, Card A, 580.1"
SUMMARY = """Devices:
GPU0:
\tdeviceType         = PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
\tdeviceName         = Card B
\tdriverInfo         = Mesa 25.0
\tdeviceUUID         = ccc
GPU1:
\tdeviceType         = PHYSICAL_DEVICE_TYPE_CPU
\tdeviceName         = llvmpipe
\tdeviceUUID         = ddd
"""
DISPLAYS = {"SPDisplaysDataType": [{"sppci_model": "Apple M4 Max", "sppci_cores": "40"}]}
ACCOUNT = """
## SPLIT #0: CPU # 0 inputs
node #  0 (   MUL_MAT):   reserved (  2K) [  CPU         ] use=1,c=1:
## SPLIT #0: CPU # 0 inputs
node #  0 (  GET_ROWS):       embd (  2K) [  CPU         ] use=2,c=1:
## SPLIT #1: CUDA0 # 1 inputs: [embd (   2K)]
node #  1 (   MUL_MAT):     Qcur-0 (  2K) [CUDA0         ] use=1,c=1:  w ( 9K) [CUDA0  ]
node #  2 (       ADD):     unused (  2K) [CUDA0         ] use=1,c=0:
node #  3 (   MUL_MAT):     Kcur-0 (  2K) [CUDA0         ]:
"""


def tools(lab, **outputs):
    for name, said in outputs.items():
        lab.write(f"tools/{name.replace('nvidia_', 'nvidia-')}", f"#!/bin/sh\necho '{said}'").chmod(
            0o755
        )
    devices._ask.cache_clear()
    return {"PATH": f"{lab.folder / 'tools'}:{lab.env['PATH']}"}


@pytest.mark.parametrize(
    ("backend", "env", "ids"),
    [
        ("CUDA", {}, ["GPU-aaa", "GPU-bbb"]),
        ("CUDA", {"CUDA_VISIBLE_DEVICES": "1"}, ["GPU-bbb"]),
        ("CUDA", {"CUDA_VISIBLE_DEVICES": "GPU-a"}, ["GPU-aaa"]),
        ("CUDA", {"CUDA_VISIBLE_DEVICES": ""}, ["CUDA"]),
        ("Vulkan", {}, ["GPU-ccc"]),
        ("Vulkan", {"GGML_VK_VISIBLE_DEVICES": "1"}, ["GPU-ddd"]),
        ("Metal", {}, ["Metal-0"]),
    ],
)
def test_the_visible_cards(lab, backend, env, ids):
    path = tools(lab, nvidia_smi=CARDS, vulkaninfo=SUMMARY, system_profiler=json.dumps(DISPLAYS))
    assert list(devices.visible(backend, path | env)) == ids


def test_of_a_cards_two_drivers_the_one_that_ggml_takes_is_recorded(lab):
    card = "GPU{}:\n\tdriverID = DRIVER_ID_{}\n\tdriverInfo = {}\n\tdeviceUUID = ccc\n"
    listed = card.format(0, "MESA_RADV", "Mesa") + card.format(1, "AMD_OPEN_SOURCE", "AMDVLK")
    path = tools(lab, vulkaninfo=listed)
    assert devices.visible("Vulkan", path)["GPU-ccc"].driver == "Mesa"
    told = devices.visible("Vulkan", path | {"GGML_VK_VISIBLE_DEVICES": "1"})
    assert told["GPU-ccc"].driver == "AMDVLK"


def on_cuda(lab, account=ACCOUNT, **more):
    sections = stand_ins.install(lab, m="100 0")
    lab.write("bin/libggml-cuda.so", "")
    script = (lab.folder / "bin" / "llama-bench").read_text()
    script += '[ "$CUDA_VISIBLE_DEVICES" = 1 ] || exit 9\n'
    script += f'[ -z "$GGML_SCHED_DEBUG" ] || echo "{account}" >&2'
    lock = lab.folder.parent / "llama-assay-GPU-bbb.lock"
    lab.write("bin/llama-bench", f"{script}\n! flock -n {lock} true\n")
    experiment = {"build": "b", "model": "m", "rounds": 1, "arms": {"a": {}, "b": {}}}
    experiment |= {"workloads": {"decode": {"generate": 4}}, "output": False} | more
    lab.study(**sections, experiments={"e": experiment})
    lab.env |= tools(lab, nvidia_smi=CARDS) | {"CUDA_VISIBLE_DEVICES": "1"}


def test_a_good_run_keeps_to_its_card_holds_its_lock_and_exits_0(lab):
    on_cuda(lab)
    assert "GPU: CUDA on Card A, driver 580.1" in lab.run()
    assert lab.row("experiments")["mode"] == "process"
    assert {row["verdict"] for row in lab.table("levels")} == {"dispatched"}
    nodes = [(row["backend"], row["op"], row["nodes"]) for row in lab.table("backends", arm="a")]
    assert nodes == [("CPU", "GET_ROWS", "1"), ("CUDA0", "MUL_MAT", "2")]


def test_a_build_for_two_back_ends_runs_on_the_card_that_both_know(lab):
    on_cuda(lab, dispatch=False)
    lab.write("bin/libggml-vulkan.so", "")
    tools(lab, vulkaninfo=SUMMARY.replace("ccc", "bbb"))
    assert "Vulkan on Card B" in lab.run()


def test_another_driver_measures_again(lab):
    on_cuda(lab, dispatch=False)
    lab.run()
    tools(lab, nvidia_smi=CARDS.replace("580.1", "590.2"))
    assert lab.jobs_during(lab.run) == ["measure e"]


def test_a_drivers_variables_and_its_cache_reach_the_arms_which_first_warm_up(lab):
    on_cuda(lab, dispatch=False)
    script = (lab.folder / "bin" / "llama-bench").read_text()
    told = f'echo "$HSA_OVERRIDE_GFX_VERSION|$CUDA_CACHE_PATH|$*" >> "{lab.folder}/seen"'
    lab.write("bin/llama-bench", script.replace("\n", f"\n{told}\n", 1))
    lab.env["HSA_OVERRIDE_GFX_VERSION"] = "11.0.0"
    lab.run()
    timed = [line for line in (lab.folder / "seen").read_text().splitlines() if " -r " in line]
    ((version, cache),) = {tuple(line.split("|")[:2]) for line in timed}
    assert (version, Path(cache).is_dir()) == ("11.0.0", True)
    assert all(" -r 2 " in line for line in timed)
    lab.env["HSA_OVERRIDE_GFX_VERSION"] = "10.3.0"
    assert lab.jobs_during(lab.run) == ["measure e"]


def test_a_warm_up_is_in_no_time():
    said = '{"n_prompt": 0, "n_gen": 4, "avg_ns": 5000, "samples_ns": [9000, 1000]}'
    assert bench.read_result(said, 0, 4).seconds == 1e-6


def test_a_gpu_build_that_ran_on_the_cpu_is_not_kept(lab):
    gate = {"metric": "throughput", "min_ratio": 0.5}
    on_cuda(lab, ACCOUNT.replace("CUDA0", "CPU"), gate=gate, rounds=6)
    assert "it is built for CUDA, and nothing ran on a GPU" in lab.run(code=3)


def test_another_nvcc_builds_again(lab, engine, monkeypatch):
    lab.study(sources={"e": engine}, builds={"b": {"cmake": {"GGML_CUDA": "ON"}}})
    keys = []
    for version in ("12.8", "13.0"):
        monkeypatch.setenv("PATH", tools(lab, nvcc=version)["PATH"])
        keys.append(lab.plan().built)
    assert keys[0] != keys[1]


def test_older_commits_name_their_gpu_otherwise():
    assert bench.uses_gpu({"cuda": "True"})
    assert bench.uses_gpu({"backends": "BLAS,MTL"})
    assert not bench.uses_gpu({"backends": "BLAS", "cuda": "False"})


def test_only_the_code_of_a_back_end_that_is_built_is_on_a_gpu():
    shader = "ggml/src/ggml-vulkan/vulkan-shaders/add.comp"
    assert backends.is_device_code(shader, ["Vulkan"])
    assert not backends.is_device_code(shader, ["CUDA"])
    assert not backends.is_device_code("ggml/src/ggml-vulkan/ggml-vulkan.cpp", ["Vulkan"])
    assert backends.is_device_code(shader.replace("add.comp", "vulkan-shaders-gen.cpp"), ["Vulkan"])
    assert backends.is_device_code("ggml/src/ggml-metal/kernels/common.h", ["Metal"])


@pytest.mark.parametrize("name", ["WebGPU", "CANN", "OpenVINO", "Hexagon"])
def test_every_accelerator_is_a_device(name):
    assert backends.of_options({f"GGML_{name.upper()}": "ON"}) == [name]


def test_the_planning_job_is_placed_as_the_others_are():
    resources = {"gpu": SimpleNamespace(raw=2), "gpu_model": SimpleNamespace(raw="'a100'")}
    site = Site.of(
        {"cluster": "slurm"}, resources, (), {"slurm_qos": "q", "slurm_reservation": "r"}
    )
    assert set(site.placing) == {"--gpus=a100:2", "--qos=q", "--reservation=r"}


def test_flags_for_cards_get_each_tools_separators():
    ours = ["-ot", "a=CPU;b=CPU", "-ts", "3/1", "-dev", "CUDA0/CUDA1", "-sm", "row", "-mg", "1"]
    theirs = [word.replace(";", ",").replace("/", ",") for word in ours]
    assert bench.for_other_tools(ours) == theirs
    assert spelling.spelled(ours, "--model -ot -ts -dev") == theirs
    assert spelling.spelled(ours, "--model --n-gen -ot -ts -dev") == ours
