"""The default study, and the counts and builds that are known in advance."""

import re
import shutil
import time
from collections import Counter

import pytest

from lab import ASSAY, SNAKEMAKE
from manual import PATCH
from real_lab import BASE, HAS_AMX, on_avx2_kernels

pytestmark = pytest.mark.real


def families(real, **where):
    found = Counter()
    for row in real.table("dispatch", **where):
        found[row["family"]] += int(row["hits"])
    return found


def test_the_default_study(real):
    real.call("make", "run")
    print(real.report())
    assert [row["status"] for row in real.table("experiments")] == ["ok"]
    comparisons = real.table("comparisons", metric="throughput")
    assert len(comparisons) == 2 * 2
    for row in comparisons:
        samples = real.table(
            "samples", metric="throughput", **{k: row[k] for k in ("experiment", "workload", "arm")}
        )
        assert sum(sample["counted"] == "True" for sample in samples) == int(row["rounds"])
        assert min(float(sample["value"]) for sample in samples) > 0
        assert row["output"] == "same"
        assert row["precision"] == "identical"
        # Far looser than the verdict, which may be wrong one time in twenty.
        if row["arm"] == "stock-again":
            assert float(row["low"]) < 1.1 and float(row["high"]) > 0.9
    assert re.match(r"prefetch .* stock in ", real.report())

    assert {row["status"] for row in real.table("dispatch")} == {"ok"}
    assert {row["verdict"] for row in real.table("levels")} == {"dispatched"}
    file = "amx/mmq.cpp" if HAS_AMX else "ggml-cpu.c"
    hunks = real.table("reach", file=f"ggml/src/ggml-cpu/{file}")
    assert [row["status"] for row in hunks] == ["ran", "ran"]
    assert real.table("operations", op="MUL_MAT")
    assert "Nothing to be done" in real.call(*SNAKEMAKE, "-n")


def test_the_second_build_compiles_the_patched_file_alone(away):
    for name in ("first", "second"):
        # No store has these builds, whatever has run before.
        line = f"(n < 1 + 0 * {time.time_ns()})"
        patch = away.write(f"{name}.patch", PATCH.read_text().replace("(n < 1)", line))
        away.study(sources=BASE["sources"], builds={name: {"patches": [patch.name]}})
        away.run()
    log = (away.folder / away.row("artifacts", stage="build")["log"]).read_text()
    assert re.findall(r"Building \w+ object \S+/(\S+)\.o", log) == ["sgemm.cpp"]


@on_avx2_kernels
def test_a_patch_that_moves_work_to_another_kernel_shows_in_the_counts(real):
    builds = {"stock": {}, "mine": {"patches": [str(PATCH)]}}
    experiment = {"model": "smol-q4_0", "workloads": {"decode": {"generate": 4}}, "timed": False}
    experiment |= {"arms": {b: {"build": b} for b in builds}, "output": False, "reach": False}
    real.run_study(builds=builds, experiments={"e": experiment})
    stock, patched = (families(real, arm=arm) for arm in builds)
    assert stock["tinyBLAS"] == 0 < patched["tinyBLAS"]
    assert patched["vec_dot"] < stock["vec_dot"]


@on_avx2_kernels
def test_the_closed_form_counts(real):
    arms = {"stock": {}, "plain": {"args": ["--repack", "0"]}, "two": {"threads": 2}}
    experiment = {"build": "stock", "model": "smol-q4_0", "threads": 1, "rounds": 1, "arms": arms}
    real.run_study(
        builds={"stock": {}},
        experiments={
            "counts": experiment | {"workloads": {"decode": {"generate": 8}}, "output": False}
        },
    )
    hits = {(row["arm"], row["symbol"]): int(row["hits"]) for row in real.table("dispatch")}
    assert hits["stock", "ggml_gemv_q4_0_8x8_q8_0"] == 210 * 8
    assert (
        hits["stock", "ggml_vec_dot_q8_0_q8_0"]
        == hits["two", "ggml_vec_dot_q8_0_q8_0"]
        == 49_152 * 8
    )
    assert hits["plain", "ggml_vec_dot_q4_0_q8_0"] == 1_244_160
    assert ("plain", "ggml_gemv_q4_0_8x8_q8_0") not in hits


@on_avx2_kernels
def test_phases_are_told_apart_and_loading_and_depth_are_neither(real):
    common = {"build": "stock", "model": "smol-q4_0", "threads": 1, "timed": False}
    common |= {"workloads": {"decode": {"generate": 8}, "prefill": {"prompt": 32}}}
    loading = {"symbols": ["^llama_model_load_from_file$", "^ggml_gemv_q4_0_8x8_q8_0$"]}
    real.run_study(
        builds={"stock": {}},
        experiments={
            "plain": common,
            "deep": common | {"args": ["-d", 32], "dispatch": loading},
            "completion": common | {"driver": "completion"},
        },
    )

    def hits(experiment, workload="decode", symbol="ggml_gemv_q4_0_8x8_q8_0"):
        return real.row("dispatch", experiment=experiment, workload=workload, symbol=symbol)["hits"]

    assert hits("plain") == hits("deep") == str(210 * 8)
    assert hits("plain", "prefill") == hits("deep", "prefill")
    assert hits("completion") == str(210 * 7)
    assert hits("deep", symbol="llama_model_load_from_file") == "0"
    assert {
        row["workload"] for row in real.table("dispatch", symbol="ggml_gemm_q4_0_8x8_q8_0")
    } == {"prefill"}
    assert not real.table("samples")


@on_avx2_kernels
def test_verify_on_programs_from_elsewhere(real):
    real.run_study(builds={"stock": {"targets": ["llama-bench"]}})
    programs = shutil.copytree(
        real.artifact("build", "stock") / "bin", real.scratch / "bin", symlinks=True
    )
    model = real.artifact("quantize", "smol-q4_0") / "model.gguf"

    def verdicts(*args, code):
        print(
            real.call(*ASSAY, "verify", str(programs / "llama-bench"), str(model), *args, code=code)
        )
        return {row["verdict"] for row in real.table("levels")}

    assert verdicts("--expect", "repack", code=0) == {"dispatched"}
    assert verdicts("--expect", "sme2", code=1) == {"not built"}
    assert verdicts("--expect", "repack", "--", "--repack", "0", code=1) == {"silent fallback"}
    real.call("strip", *(str(path) for path in programs.glob("libggml-cpu*")))
    assert verdicts("--forbid", "repack", code=3) == {"undetermined"}


def test_the_command_driver_on_llama_bench(real):
    command = [
        "{build}/llama-bench",
        "-m",
        "{model}",
        "-t",
        "{threads}",
        "-p",
        0,
        "-n",
        8,
        "-r",
        1,
        "-o",
        "jsonl",
    ]
    experiment = {
        "driver": "command",
        "command": command,
        "build": "stock",
        "model": "smol-q4_0",
        "rounds": 1,
    }
    experiment |= {"metrics": {"speed": {"pattern": r'"avg_ts": ([\d.]+)', "better": "higher"}}}
    experiment |= {
        "counters": {"threads": r'"n_threads": (\d+)'},
        "sweep": {"threads": [1, 2]},
        "prefix": ["nice"],
    }
    real.run_study(builds={"stock": {}}, experiments={"any": experiment})
    assert [row["median"] for row in real.table("cells", metric="threads")] == ["1", "2"]
