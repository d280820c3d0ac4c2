"""Perplexity by several builds, and the types of like size."""

import shutil

import pytest

import stand_ins
from llama_assay.errors import StageError
from llama_assay.llamacpp import perplexity, quantizations
from llama_assay.llamacpp.scan.header import Tensor


def scored_by_three_builds(lab):
    study = stand_ins.install(lab, m="100 0")
    for name, edit in (("same", "# the same"), ("lossy", "loss=500")):
        script = (lab.folder / "bin" / "llama-perplexity").read_text()
        script = script.replace("\napart=", f"\n{edit}\napart=")
        script = script.replace("$chunk 9.0", "$chunk 9.5") if name == "lossy" else script
        lab.write(f"{name}/llama-perplexity", script).chmod(0o755)
        shutil.copy(lab.folder / "bin" / "llama-bench", lab.folder / name)
        study["builds"][name] = {"path": name}
    entry = {"reference": "m", "build": "b", "builds": ["same", "lossy"], "chunks": 1}
    study["corpora"] = {"c": {"path": str(lab.write("c.txt", "words"))}}
    return study, entry


def test_an_arm_whose_build_scores_badly_is_not_kept(lab):
    study, entry = scored_by_three_builds(lab)
    arms = {name: {"build": name} for name in study["builds"]}
    experiment = stand_ins.TIMED | {"model": "m", "arms": arms, "output": False}
    experiment["gate"] = {"metric": "throughput", "min_ratio": 0.9}
    for limit, code, decision in ((None, 3, "UNDETERMINED"), (0.1, 1, "ROLLBACK_TO_BASELINE")):
        quality = {"q": entry | {"corpus": "c", "max_kl": limit}}
        lab.study(**study, quality=quality, experiments={"e": experiment})
        lab.run(code=code)
        decisions = {row["candidate"]: row["decision"] for row in lab.table("decisions")}
        assert decisions == {"same": "KEEP_CANDIDATE", "lossy": decision}


def test_each_build_scores_one_model(lab):
    study, entry = scored_by_three_builds(lab)
    lab.study(**study, quality={"q": entry | {"corpus": "c", "max_kl": 0.1}})
    assert "lossy is over max_kl" in lab.run(code=1)
    found = {r["model"]: (r["verdict"], r["difference"]) for r in lab.table("quality", against="b")}
    assert found == {
        "b": ("reference", ""),
        "same": ("same", "0"),
        "lossy": ("not resolved", "0.5"),
    }
    lab.study(**study, quality={"q": entry | {"corpus": "c"}})
    assert "Undetermined: the logits of lossy are far from the baseline's" in lab.run(code=3)


def test_a_lost_last_line_costs_only_the_error():
    log = "calculating perplexity over 2 chunks"
    score = perplexity.read_recorded("[1]9.0,[2]8.0,", log)
    assert (score.perplexity, score.perplexity_error) == (8.0, None)
    with pytest.raises(StageError, match="without its result"):
        perplexity.read_recorded("[1]9.0,", log)


def tensors(bits, *names):
    return [Tensor(name=name, type="TYPE_99", shape=(80, 10), bytes=bits * 100) for name in names]


@pytest.mark.parametrize(
    ("kind", "bits", "beside"),
    [
        ("NEW", 4, ["Q3_K_M", "IQ4_XS", "IQ3_S"]),
        ("NEW", 7, ["Q6_K", "Q5_K_M", "Q8_0"]),
        ("Q8_0", 9, ["Q6_K", "Q5_K_M", "Q5_K_S"]),
    ],
)
def test_types_of_like_size_go_by_the_layers(kind, bits, beside):
    model = [*tensors(bits, "blk.0.attn_q.weight"), *tensors(16, "token_embd.weight")]
    assert quantizations.of_like_size(kind, model) == beside


def test_output_is_the_output_matrix_alone():
    model = tensors(4, "output.weight", "blk.0.attn_output.weight")
    assert quantizations.named_by("output", model) == model[:1]
    assert quantizations.flags_for("output", "Q8_0") == ["--output-tensor-type", "q8_0"]
    assert quantizations.flags_for("attn_v", "Q8_0") == ["--tensor-type", "attn_v=q8_0"]
