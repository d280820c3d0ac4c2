"""Naming a stand-in, what is refused before any job, and the rows that a change gets."""

import pytest
import yaml

from checkouts import commit
from lab import git
from llama_assay.llamacpp.commits import PIN
from llama_assay.llamacpp.shapes import MODELS
from llama_assay.llamacpp.stand_ins.blueprint import Weights
from llama_assay.llamacpp.stand_ins.built_in import blueprint_of, miniature
from llama_assay.llamacpp.stand_ins.writing import write_gguf
from llama_assay.study.drafts import rows
from llama_assay.study.drafts.saving import command_for_others
from real_lab import BASE

SMALL = blueprint_of(miniature(MODELS["llama-3.1-8b"]))


def header(lab, name="head.gguf", **changes):
    """With no weights, as after a download that was cut short."""
    write_gguf(path := lab.folder / name, SMALL.model_copy(update=changes), "", lambda _: [])
    return path


def drafted(lab, *flags):
    lab.assay("compare", PIN, PIN, "--dry-run", *flags)
    return yaml.safe_load((lab.folder / "compare.yaml").read_text())


def test_a_stand_in_is_the_default_where_its_layers_can_be_timed(lab):
    assert drafted(lab)["models"] == {"llama-3.1-8b": {"like": "llama-3.1-8b", "build": PIN[:9]}}
    assert "smol-q4_0" in drafted(lab, "-D", "BUILD_SHARED_LIBS=OFF")["models"]


def test_each_type_is_a_stand_in_of_its_own_and_others_need_only_the_header(lab):
    path = header(lab, "my model.gguf")
    study = drafted(lab, "-m", f"like:{path},like:GPT-OSS-20b", "--quantize", "Q4_0,Q8_0")
    assert [(m["like"], m["quantize"]) for m in study["models"].values()] == [
        (like, kind) for like in ("my model.gguf", "gpt-oss-20b") for kind in ("Q4_0", "Q8_0")
    ]
    needs, command = command_for_others((lab.folder / "compare.yaml").read_text())
    assert needs == ", with my model.gguf in the current folder"
    assert "-m 'like:my model.gguf' -m like:GPT-OSS-20b" in command


def test_a_stand_in_goes_by_its_header_and_not_by_the_weights(lab):
    path = header(lab)
    lab.study(sources=BASE["sources"], models={"m": {"like": "head.gguf"}})
    before = lab.refs()
    path.write_bytes(path.read_bytes() + b"weights")
    assert lab.refs() == before
    header(lab, tensors=SMALL.tensors[:-1])
    assert lab.refs() != before


def cut_short(lab):
    header(lab).write_bytes(header(lab).read_bytes()[:900])


def enormous(lab):
    experts = Weights(name="blk.31.ffn_up_exps.weight", shape=(2**14, 2**14, 2**14), type="Q8_0")
    header(lab, tensors=(*SMALL.tensors, experts))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda lab: None, "'head.gguf' is no file and no built-in name"),
        (lambda lab: lab.write("head.gguf", "<html>"), "an HTML or XML page"),
        (cut_short, "the file ends inside its header"),
        (lambda lab: header(lab, settings={}), "no number of layers"),
        (lambda lab: header(lab, tensors=SMALL.tensors[:3]), "the weights of no layer"),
        (enormous, "too large for this machine"),
        (lambda lab: header(lab, architecture="llama9"), "architecture 'llama9', which commit"),
    ],
)
def test_a_header_that_cannot_serve_is_refused_before_any_job(clone, make, message):
    clone.write("src/llama-arch.cpp", '{ LLM_ARCH_LLAMA, "llama" },\n')
    git(clone.folder, "add", "src")
    commit(clone.folder, "Name an architecture")
    make(clone)
    assert message in clone.assay("compare", "HEAD~0", "HEAD", "-m", "like:head.gguf", code=2)
    assert not (clone.results / "store").exists()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"quality": {"q": {"reference": "m", "models": "m"}}}, "'m' is a stand-in"),
        ({"models": {"m": {"like": "lama-3.1-8b"}}}, "did you mean 'llama-3.1-8b'"),
        (
            {"models": {"m": {"like": "gemma-3-4b"}, "q": {"from": "m", "quantize": "Q4_0"}}},
            "write {like: gemma-3-4b, quantize: Q4_0}",
        ),
    ],
)
def test_a_study_that_misuses_a_stand_in(lab, more, message):
    lab.study(**{"sources": BASE["sources"], "models": {"m": {"like": "gemma-3-4b"}}} | more)
    assert message in lab.run(code=2)


EXPERTS = rows.Row(model={"like": "qwen3-30b-a3b"}, args=(), prompt=True, generate=True)
DEEP = rows.Row(model={"like": "gpt-oss-20b"}, args=("-d", "1100"), prompt=True, generate=True)


@pytest.mark.parametrize(
    ("choice", "timed", "gated"),
    [
        ({"rows": (EXPERTS,)}, ["decode", "prefill", "control"], 2),
        ({"rows": (DEEP,)}, ["decode", "control"], 1),
        (
            {"rows": (DEEP,), "keeps_the_usual": True},
            ["decode", "prefill", "decode gpt-oss-20b -d 1100"],
            3,
        ),
        ({"program": "llama-completion"}, ["control", "decode"], 1),
        ({"program": "llama-server"}, ["chat"], 1),
    ],
)
def test_the_chosen_rows_plan_and_no_gate_judges_the_control(lab, choice, timed, gated):
    study = drafted(lab, "--uplift", "3%")
    rows.apply(rows.Choice(why="it says so", **choice), study)
    lab.study(**study)
    (planned,) = lab.plan().timed
    assert (list(planned.workloads), len(planned.checks)) == (timed, gated)


def test_a_model_that_cannot_be_made_loses_no_other_models_rows(clone):
    models = {"good": {"path": "model.gguf"}, "missing": {"tiny": "llama"}}
    source = {"git": ".", "commit": commit(clone.folder, "A commit")}
    matrix = {"model": ["missing", "good"], "generate": [2]}
    experiment = {"matrix": matrix, "build": "b", "arms": {"a": {}, "b": {}}, "rounds": 1}
    experiment |= {"output": False, "dispatch": False}
    clone.study(
        sources={"s": source}, builds={"b": {}}, models=models, experiments={"e": experiment}
    )
    clone.run(code=4)
    assert {row["model"] for row in clone.table("comparisons")} == {"good"}
    assert (clone.results / "summary.md").read_text().count("has no test-llama-archs") == 1
