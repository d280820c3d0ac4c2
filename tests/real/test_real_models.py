import json
import re

import pytest

from lab import ASSAY, ROOT
from real_lab import BASE

pytestmark = pytest.mark.real


def test_a_patch_that_breaks_only_decode_is_wrong_and_fails_its_gate(real):
    arms = {"stock": {}, "rounding": {"args": ["--repack", "0"]}, "broken": {"build": "broken"}}
    experiment = {"build": "stock", "model": "smol-q4_0", "arms": arms, "rounds": 6}
    experiment |= {"workloads": {"decode": {"generate": 32}}}
    experiment |= {"gate": [{"metric": "throughput", "arms": ["broken"], "min_ratio": 0.1}]}
    builds = {
        "stock": {},
        "broken": {"patches": [str(ROOT / "tests" / "real" / "wrong-decode.patch")]},
    }
    real.run_study(code=1, builds=builds, experiments={"wrong": experiment})
    found = {(row["arm"], row["phase"]): row["output"] for row in real.table("outputs")}
    assert found["broken", "decode of 32"] == "wrong"
    assert {output for (arm, _), output in found.items() if arm == "rounding"} == {"same"}
    assert real.throughput(arm="rounding")["precision"] == "rounding"
    assert real.throughput(arm="broken")["verdict"] != "better"
    assert (real.row("gates")["outcome"], real.row("gates")["decision"]) == (
        "pass",
        "ROLLBACK_TO_BASELINE",
    )
    for table in ("samples", "cells", "comparisons", "dispatch", "gates"):
        assert {row["output"] for row in real.table(table, arm="broken")} == {"wrong"}


def test_tools_that_give_no_result_fail_their_rules(real):
    (real.scratch / "short.txt").write_text("Far too short.")
    models = BASE["models"] | {
        "twice": {"from": "smol-q4_0", "quantize": "Q4_1"},
        "no-such-type": {"from": "smol", "quantize": "Q9_9"},
    }
    quality = {"q": {"reference": "smol", "models": ["smol-q4_0"], "corpus": "short"}}
    real.run_study(code=4, corpora={"short": {"path": "short.txt"}}, models=models, quality=quality)
    reasons = {row["name"]: row["reason"] for row in real.table("failures")}
    assert "already quantized" in reasons["twice"]
    assert "Q9_9" in reasons["no-such-type"]
    assert "tokens in the corpus" in reasons["smol"]
    assert {row["verdict"] for row in real.table("quality")} == {"not measured"}


@pytest.mark.slow
def test_scan_and_fix(real):
    real.run_study(models=BASE["models"] | {"k": {"from": "smol", "quantize": "Q4_K_M"}})
    before, original = (
        real.artifact("quantize", "k") / "model.gguf",
        real.artifact("convert", "smol") / "model.gguf",
    )
    (scanned,) = json.loads(real.call(*ASSAY, "scan", "--json", str(before)))
    assert (scanned["tensors"], next(iter(scanned["bytes_by_type"]))) == (272, "Q5_0")

    fix = [*ASSAY, "fix", str(before), "--chunks", "4", "--save", str(real.scratch / "fix.yaml")]
    assert "already quantized" in real.call(*fix, code=2)
    said = real.call(*fix, "--from", str(original))
    print(said)
    assert re.search(
        r"arm +path +size +decode tokens/s +prefill tokens/s +perplexity +KL divergence", said
    )
    neither = {
        row["model"]: float(row["neither"]) for row in real.table("models", verified="confirmed")
    }
    assert neither["after"] < neither["before"]
    assert real.row("quality", model="after", against="before")["low"]
    header = (real.artifact("quantize", "after") / "model.gguf").read_bytes()[: 4 * 2**20]
    assert b"quantize.imatrix.file" in header
    assert bytes(ROOT) not in header
