"""What the graph hook and reach make of real patches. Nothing here asserts a speed."""

import re
import sys
from pathlib import Path

import pytest

from lab import git
from llama_assay.llamacpp.commits import PIN
from manual import PATCH
from real_lab import BASE, SMOL, on_avx2_kernels

HERE = Path(__file__).parent
pytestmark = pytest.mark.real
BRIEF = ("-m", SMOL, "-p", "0", "-n", "8", "--rounds", "6", "--min-ratio", "0.1")


def by_the_model_alone(lab, patch, code):
    """Cases would find these faults first."""
    arms = {name: {"build": name} for name in ("stock", "mine")}
    experiment = {"model": "smol-q4_0", "arms": arms, "workloads": {"decode": {"generate": 8}}}
    experiment |= {"rounds": 6, "gate": {"metric": "throughput", "min_ratio": 0.1}}
    builds = {"stock": {}, "mine": {"patches": [str(HERE / patch)]}}
    lab.study(**BASE, builds=builds, experiments={"e": experiment | {"cases": False}})
    return lab.run(code=code)


@on_avx2_kernels
def test_a_fault_in_leftover_rows_is_named_and_can_be_seen_again(away):
    # What the cases of other tests find would stay against the very same build.
    own = re.sub(r"(?m)^\+ .*", r"\g<0> // no cases", (HERE / "leftover-rows.patch").read_text())
    by_the_model_alone(away, away.write("leftover-rows.patch", own), code=1)
    reason = away.row("decisions", decision="ROLLBACK_TO_BASELINE")["reason"]
    assert "MUL_MAT (Qcur-0 in layer 0, q4_0, 576x3x1) has a relative squared error" in reason
    again, script = re.search(r"again: (\S+ (\S+\.sh))", reason).groups()
    assert '"name": "Qcur-0"' in away.shell(again)

    # An arm that cannot tell what it finds must not end as if it had found nothing.
    lines = (away.folder / script).read_text().partition("\nwait\n")[0].splitlines()
    lines[-2] = "ln -s /dev/full arm.jsonl"
    assert "No space left on device" in away.shell("\n".join(lines))


def test_a_loss_of_precision_needs_a_tolerance(away):
    words = ("compare", HERE / "seven-bit-activations.patch", *BRIEF[:-2])
    assert "it loses more precision than rounding does" in away.assay(*words, code=3)
    row = away.row("comparisons", metric="throughput")
    assert (row["output"], row["precision"]) == ("approximate", "approximate")
    assert away.jobs_during(lambda: away.assay(*words, "--tolerance", "0.05")) == []


def test_a_kernel_that_never_ran_is_checked_on_a_model_that_reaches_it(away):
    assert "your change never ran: 0 of 1 hunk" in by_the_model_alone(
        away, "unreached-kernel.patch", 1
    )
    assert "q5_K" in away.row("decisions", decision="ROLLBACK_TO_BASELINE")["reason"]
    hunk = away.row("reach", status="never ran", reached_by="a stand-in for llama-3.1-8b as Q5_K")
    away.shell(f"{hunk['command']} --dry-run")
    assert "quantize: Q5_K" in (away.folder / "compare.yaml").read_text()


@pytest.mark.slow
def test_a_crash_that_the_baseline_does_not_have_is_the_arms(away):
    patch = (HERE / "wrong-decode.patch").read_text()
    away.write("crash.patch", patch.replace("> 1) ggml", "== 7) abort(); ggml"))
    said = away.assay("compare", "crash.patch", *BRIEF[:-2], code=1)
    assert "wrong. small and odd batches: with a batch of 7 tokens, it was killed by" in said


def test_faults_at_depth_and_with_several_sequences(away):
    file = "ggml/src/ggml-cpu/ggml-cpu.c"
    line = "        if (state->ith == 0 && cplan->abort_callback &&\n"
    fault = (
        'if (getenv("FAULT") && !state->ith && node->op == GGML_OP_FLASH_ATTN_EXT && '
        "(*getenv(\"FAULT\") == 'd' ? node->src[1]->ne[1] > 2048 : node->ne[3] > 1)) "
        "{ *(float *) node->data += 9; }"
    )
    patch = f"--- a/{file}\n+++ b/{file}\n@@ -3000,2 +3000,3 @@\n \n+{fault}\n {line}"
    away.write("fault.patch", patch)

    def arms(fault):
        return {"stock": {"build": "stock"}, fault: {"build": "mine", "env": {"FAULT": fault}}}

    common = {"model": "tiny-q8_0", "timed": False, "dispatch": False, "reach": False}
    requests = {"requests": 2, "prompt": 8, "generate": 4, "concurrency": 2}
    away.study(
        sources=BASE["sources"],
        models=BASE["models"]
        | {"tiny": {"random": 0}, "tiny-q8_0": {"from": "tiny", "quantize": "Q8_0"}},
        builds={"stock": {}, "mine": {"patches": ["fault.patch"]}},
        experiments={
            "deep": common | {"arms": arms("depth"), "matrix": {"generate": 2, "depth": 2100}},
            "served": common
            | {"arms": arms("sequences"), "driver": "server", "workloads": {"w": requests}}
            | {"model": "smol-q4_0"},
        },
    )
    away.run(code=1)
    flawed = {
        (row["arm"], row["phase"])
        for row in away.table("outputs")
        if row["precision"] != "identical" and row["operation"]
    }
    assert flawed == {("depth", "decode of 2 at depth 2100"), ("sequences", "several sequences")}


@on_avx2_kernels
def test_the_table_from_a_checkout(real, away):
    real.run_study(builds={"stock": {}})
    source = real.artifact("source", "llama") / "repository.git"
    git(away.folder, "clone", source, ".")
    git(away.folder, "apply", PATCH)
    away.assay("compare", "-m", SMOL, "-p", "32", "-n", "8", "-d", "0,64", "--rounds", "6")
    assert git(away.folder, "status", "--short").split() == [
        *("M", "ggml/src/ggml-cpu/llamafile/sgemm.cpp", "??", "compare.yaml")
    ]
    assert away.row("experiments")["turns"] == "steps"
    rows = away.table("comparisons", metric="throughput")
    assert [(row["test"], row["depth"], row["precision"]) for row in rows] == [
        (test, depth, "rounding") for depth in ("0", "64") for test in ("pp32", "tg8")
    ]
    assert [row["phase"] for row in away.table("outputs", precision="rounding")] == ["cases"]
    for row in rows:
        operations = away.table("operations", workload=row["workload"])
        assert sum(float(each["share"]) for each in operations) == pytest.approx(1)
        ours, theirs = (sum(float(o[side]) for o in operations) for side in ("ms", "baseline_ms"))
        assert theirs / ours == pytest.approx(float(row["ratio"]), rel=1e-4)
        assert {"between graphs", "RMS_NORM+MUL", "MUL_MAT"} <= {o["op"] for o in operations}

    script = (sys.executable, "scripts/compare-llama-bench.py", "-t", "llama-bench")
    table = away.call(
        *script, "-i", "results/exports/llama-bench.jsonl", "-b", "HEAD_______", "-c", "uncommitted"
    )
    assert re.findall(r"(?:pp|tg)\d+(?:@d\d+)?", table) == ["pp32", "pp32@d64", "tg8", "tg8@d64"]

    (command,) = re.findall(r"```sh\n(.*?)```", (away.results / "summary.md").read_text(), re.S)
    git(away.folder, "checkout", ".")
    assert away.jobs_during(lambda: away.shell(command)) == []


def test_a_fusion_is_held_against_what_it_replaces(away):
    arms = {"apart": {"env": {"GGML_CPU_DISABLE_FUSION": 1}}, "fused": {}}
    experiment = {"build": "stock", "model": "smol-q4_0", "arms": arms, "rounds": 6}
    experiment |= {"workloads": {"decode": {"generate": 8}}, "dispatch": False, "output": False}
    away.study(**BASE, builds={"stock": {}}, experiments={"e": experiment})
    away.run()
    assert away.row("operations", op="RMS_NORM+MUL instead of MUL/RMS_NORM")
    assert all(row["low"] for row in away.table("operations"))


@pytest.mark.parametrize(
    ("arm", "whole"),
    [({}, False), ({"args": ["--repack", "0"]}, True), ({"model": "smol"}, True)],
)
def test_arms_with_other_weights_in_memory_take_whole_turns(away, arm, whole):
    experiment = {"build": "stock", "model": "smol-q4_0", "arms": {"a": {}, "b": arm}, "rounds": 1}
    experiment |= {"workloads": {"decode": {"generate": 8}}, "dispatch": False, "output": False}
    away.study(**BASE, builds={"stock": {}}, experiments={"e": experiment})
    away.run()
    assert ("each turn is a whole process" in away.row("experiments")["mode_reason"]) == whole
    assert away.table("operations")


def test_a_profile(away):
    assert "Operations: profile, decode" in away.assay("profile", "-p", "0", "-n", "8")
    rows = away.table("operations")
    assert (rows[0]["op"], rows[0]["baseline_ms"]) == ("MUL_MAT", "")
    assert sum(float(row["share"]) for row in rows) == pytest.approx(1)


@on_avx2_kernels
def test_an_embedding_model_is_checked_too(away):
    weights = "hf:sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
    words = ("-m", weights, "-p", "16", "-n", "0", "--rounds", "1", "--args=-embd 1")
    away.assay("compare", PIN, PIN, *words)
    assert away.row("comparisons", metric="throughput")["precision"] == "identical"
    away.assay("compare", HERE / "leftover-rows.patch", *words, "--allow-unreached", code=1)
    assert {row["phase"] for row in away.table("outputs", output="wrong")} > {"cases"}
