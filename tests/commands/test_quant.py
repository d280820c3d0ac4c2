"""What `quant`, `fix` and `compare --contributing` refuse, and the studies that they write."""

import contextlib
from pathlib import Path

import yaml

from checkouts import slow_down
from lab import git
from llama_assay.study.drafts import changes, quant, saving


def test_an_unknown_type_is_refused_unless_the_edits_add_it(clone):
    words = ("quant", "Q4_NEW", "-m", "model.gguf")
    assert "no quantization type is named 'Q4_NEW'" in clone.assay(*words, code=2)
    clone.write("quantize.c", (clone.folder / "quantize.c").read_text() + '/* "Q4_NEW" */\n')
    assert "not a GGUF" in clone.assay(*words, code=2)
    assert "names Q4_NEW itself" in clone.assay(*words, "--beside", "q4_new", code=2)


def test_the_command_of_quant_brings_the_edits_to_another_checkout(clone):
    clone.write("quantize.c", (clone.folder / "quantize.c").read_text() + '/* "Q4_NEW" */\n')
    side = changes.read_working_side([], str(clone.folder), [])
    texts = dict.fromkeys(("calibration", "evaluation"))
    request = quant.Request(side, "Q4_NEW", {"path": "m"}, {}, texts, 4, None, "/far/m.gguf", ())
    with contextlib.chdir(clone.folder):
        quant.save_study(request, (), path := Path("quant.yaml"))
        needs, command = saving.command_for_others(path.read_text())
    assert "with m.gguf in the current folder" in needs
    git(clone.folder, "checkout", ".")
    assert "not a GGUF" in clone.shell(f"cp model.gguf m.gguf; {command}", code=2)


def test_contributing_scores_a_real_model_beside_a_stand_in(clone):
    def quality(*words):
        clone.assay("compare", "--contributing", "--dry-run", *words)
        study = yaml.safe_load((clone.folder / "compare.yaml").read_text())
        assert study["experiments"]["compare"]["test_backend_ops"]
        return study["quality"]

    slow_down(clone, 5)
    by_builds = {"build": "HEAD", "builds": ["uncommitted"]}
    assert quality("-m", "model.gguf") == {"model.gguf": {"reference": "model.gguf", **by_builds}}
    assert list(quality("-m", "like:gemma-3-4b")) == ["smol-q4_0"]
    assert "or --timing-only" in clone.assay("compare", "--contributing", "--timing-only", code=2)
