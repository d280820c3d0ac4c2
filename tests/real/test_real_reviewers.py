"""What reviewers ask for: perplexity and test-backend-ops, a type beside others, single tensors."""

import time

import pytest

from lab import ROOT
from llama_assay.llamacpp.scan.model import scan_model
from manual import PATCH
from real_lab import BASE, SMOL

pytestmark = [pytest.mark.real, pytest.mark.slow]
NORM = ROOT / "benchmarks" / "norm-in-lanes.patch"
SHORT = ("-m", SMOL, "-p", "0", "-n", "8", "--rounds", "6")


def test_all_that_contributing_asks_for(away):
    away.assay("compare", NORM, *SHORT, "--contributing")
    print((away.results / "summary.md").read_text())
    expectation = away.row("expectations", expected="test-backend-ops to pass")
    assert expectation["outcome"] == "pass"
    assert "RMS_NORM" in expectation["found"]
    score = away.row("quality", model="norm-in-lanes", against="stock")
    assert score["chunks"] == "16"
    assert abs(float(score["difference"])) < 0.02 * float(score["perplexity"])


def test_each_of_these_stages_can_be_killed(away):
    # Another number makes another build, so that no stage has a stored result.
    patch = away.write(
        "mine.patch", NORM.read_text().replace("= {};", f"= {{0 * {time.time()}f}};")
    )
    builds = {"stock": {}, "mine": {"patches": [str(patch)]}}
    experiment = {"arms": {name: {"build": name} for name in builds}, "driver": "ops"}
    experiment |= {"test_backend_ops": True, "cases": {"ops": ["RMS_NORM"]}, "tokens": [1]}
    models = {"like": {"like": "smollm2-135m", "quantize": "Q5_1", "build": "mine"}}
    quality = {"reference": "smol-q4_0", "build": "stock", "builds": ["mine"], "chunks": 1}
    study = {"builds": builds, "models": BASE["models"] | models, "quality": {"q": quality}}
    away.study(sources=BASE["sources"], experiments={"e": experiment}, **study)
    assert away.run_killing_every_stage() >= {"backend_ops", "quality", "cases", "timing"}
    assert away.row("expectations")["outcome"] == "pass"
    assert float(away.row("quality", model="mine")["kl_divergence"]) < 0.02
    assert away.table("operations", op="RMS_NORM+MUL")


def test_each_ranks_real_patches_and_sets_a_wrong_one_apart(away):
    patches = (NORM, ROOT / "tests" / "real" / "leftover-rows.patch", PATCH)
    words = ("--each", *patches, *SHORT, "--names", "master,norm,wrong,tinyblas")
    away.assay("compare", *words, code=1)
    print((away.results / "summary.md").read_text())
    ranks = {row["arm"]: row["rank"] for row in away.table("ranking")}
    assert {arm for arm, rank in ranks.items() if rank} == {"master", "norm", "tinyblas"}
    assert str(ROOT) not in (away.results / "summary.json").read_text()


def test_a_type_beside_those_of_like_size(away):
    away.assay("quant", "IQ4_NL", "-m", SMOL, "--chunks", "4")
    print((away.results / "summary.md").read_text())
    types = {row["model"] for row in away.table("models")}
    assert types == {"IQ4_NL", "Q4_0", "Q4_K_M", "IQ4_XS"}
    assert {row["arm"] for row in away.table("cells")} == types
    assert all(
        float(away.row("quality", model=t, against="original")["kl_divergence"]) for t in types
    )


def test_the_types_of_single_tensors(real):
    def run(code=0, **types):
        mixed = {"from": "smol", "quantize": "Q4_0", "tensor_types": types}
        return real.run_study(code, models=BASE["models"] | {"mixed": mixed})

    run(attn_v="Q8_0", token_embd="Q5_0")
    tensors = scan_model(real.artifact("quantize", "mixed") / "model.gguf").tensors
    types = {tensor.name.removesuffix(".weight"): tensor.type for tensor in tensors}
    assert [types[n] for n in ("token_embd", "blk.3.attn_v", "blk.3.attn_k")] == [
        "Q5_0",
        "Q8_0",
        "Q4_0",
    ]
    assert "no such tensor" in run(4, output="Q8_0")
