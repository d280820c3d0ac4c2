"""What reviewers ask for: perplexity and test-backend-ops, a type beside others, single tensors."""

import pytest

from lab import ROOT
from llama_assay.llamacpp.scan.model import scan_model
from real_lab import BASE, SMOL

pytestmark = [pytest.mark.real, pytest.mark.slow]
SHORT = ("-m", SMOL, "-p", "0", "-n", "8", "--rounds", "6")


def test_all_that_contributing_asks_for(away):
    away.assay("compare", ROOT / "benchmarks" / "norm-in-lanes.patch", *SHORT, "--contributing")
    print((away.results / "summary.md").read_text())
    expectation = away.row("expectations", expected="test-backend-ops to pass")
    assert expectation["outcome"] == "pass"
    assert "RMS_NORM" in expectation["found"]
    score = away.row("quality", model="norm-in-lanes", against="stock")
    assert score["chunks"] == "16"
    assert abs(float(score["difference"])) < 0.02 * float(score["perplexity"])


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
