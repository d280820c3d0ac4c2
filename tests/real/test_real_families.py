"""Stand-ins, tiny architectures, and the rows that `compare` chooses, on real llama.cpp."""

import re
from pathlib import Path

import gguf
import pytest

from llama_assay.llamacpp.scan.model import scan_model
from real_lab import BASE

HERE = Path(__file__).parent / "families"
pytestmark = pytest.mark.real


def test_a_stand_in_has_the_shapes_and_the_work_of_the_header_that_it_is_made_from(real, away):
    real.run_study(builds={"stock": {}})
    original = real.artifact("quantize", "smol-q4_0") / "model.gguf"
    with original.open("rb") as file:
        away.write("head.gguf", file.read(scan_model(original).header_bytes))
    models = {"same": {"like": "head.gguf"}, "gemma": {"like": "gemma-3-4b", "quantize": "Q8_0"}}
    experiment = {"matrix": {"model": list(models), "generate": 2}, "rounds": 1, "dispatch": False}
    experiment |= {"build": "stock", "arms": {"a": {}, "b": {}}, "output": False}
    sections = {"builds": {"stock": {}}, "models": models, "experiments": {"e": experiment}}
    away.study(sources=BASE["sources"], **sections)
    said = away.run()
    assert "Stand-in for gemma-3-4b as Q8_0: random weights, 3 of its 34 layers. Times are" in said
    assert "gemma (stand-in)" in said
    ours, theirs = away.artifact("stand_in", "same") / "model.gguf", original
    assert set(scan_model(ours).tensors) == set(scan_model(theirs).tensors)
    tensor = next(t for t in gguf.GGUFReader(ours).tensors if t.name == "blk.0.ffn_up.weight")
    spread = gguf.quants.dequantize(tensor.data, tensor.tensor_type).std()
    assert spread == pytest.approx(576**-0.5, rel=0.05)
    # The output layer holds a sixth of the model's bytes, and two thirds of the stand-in's.
    assert (
        float(away.row("operations", workload="decode gemma", shape="2560x262144x1")["share"]) < 0.4
    )


@pytest.mark.slow
def test_every_architecture_agrees_with_itself_and_with_an_honest_change(away):
    snapshots = [str(HERE / "snapshots.patch")]
    builds = {
        "a": {"patches": snapshots},
        "b": {"patches": [*snapshots, str(HERE / "honest.patch")]},
    }
    arms = {"stock": {"build": "a"}, "again": {"build": "a"}, "honest": {"build": "b"}}
    experiment = {"model": "m", "workloads": {"decode": {"generate": 2}}, "arms": arms}
    experiment |= dict.fromkeys(("timed", "dispatch", "reach"), False)
    experiments = {"e": experiment | {"output": {"architectures": "all"}}}
    models = {"m": {"random": 0}}
    away.study(sources=BASE["sources"], builds=builds, models=models, experiments=experiments)
    away.run()
    for arm, precisions in (("again", {"identical"}), ("honest", {"identical", "rounding"})):
        rows = [row for row in away.table("outputs", arm=arm) if row["phase"].startswith("a tiny")]
        # llama.cpp itself aborts on kimi-linear if it keeps snapshots.
        assert len({row["phase"].split()[2].strip(",") for row in rows} | {"kimi-linear"}) == 150
        assert {row["precision"] for row in rows} <= precisions


@pytest.mark.slow
def test_faults_in_operations_that_a_llama_lacks_are_named(away):
    away.assay("compare", HERE / "three-faults.patch", code=1)
    failed = {row["op"] for row in away.table("cases", finding="wrong")}
    assert failed >= {"MUL_MAT_ID", "SSM_SCAN", "GATED_DELTA_NET"}


@pytest.mark.slow
@pytest.mark.parametrize(("patch", "op"), [("scan", "SSM_SCAN"), ("delta", "GATED_DELTA_NET")])
def test_ops_times_a_recurrent_operation(away, patch, op):
    print(away.assay("ops", HERE / f"slow-{patch}.patch", "-o", f"{op},SSM_CONV"))
    rows = away.table("operations")
    assert sorted(row["op"] for row in rows) == sorted([op, "SSM_CONV"] * 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("patch", "model"), [("ring-fault", ""), ("olmo-fault", "olmo2"), ("gpt2-fault", "gpt2")]
)
def test_a_fault_of_some_architectures_is_found_on_one_of_them(away, patch, model):
    away.assay("compare", HERE / f"{patch}.patch", "--rounds", "1", code=1)
    wrong = away.table("outputs", output="wrong")
    assert any(re.match(f"(a )?tiny.{model}", row["reason"]) for row in wrong)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("patch", "model", "metric"),
    [
        ("slow-experts", "qwen3-30b-a3b", "throughput"),
        ("slow-scan", "nemotron-3-nano", "throughput"),
        ("slow-delta", "qwen3.6-27b", "throughput"),
        ("slow-window", "gpt-oss-20b", "throughput"),
        ("slow-sampler", "smol-q4_0", "sampling"),
        ("slow-tokenizer", "smol-q4_0", "ttft_p50"),
        ("olmo-reordered", "tiny-olmo2", "throughput"),
    ],
)
def test_with_no_flags_a_change_is_timed_where_it_runs(away, patch, model, metric):
    assert "Why these rows" in away.assay("compare", HERE / f"{patch}.patch", "--rounds", "1")
    assert {row["status"] for row in away.table("reach")} == {"ran"}
    assert away.table("comparisons", model=model, metric=metric)
    assert {row["output"] for row in away.table("outputs")} == {"same"}
