"""The manual's examples, cut down to a round of a few tokens.

Those of the tutorial, of Arm and of SLURM have tests of their own.
"""

import re
import shutil

import pytest

from lab import ASSAY, git
from llama_assay.errors import BAD_INPUT, BROKEN
from manual import blocks, completed, furnish

pytestmark = [pytest.mark.real, pytest.mark.slow]
OF_OPENINGS = {"Failed": 1, "Undetermined": 3}
SHORTER = {"compare": " -p 0 -n 4 --rounds 1", "fix": " --chunks 1"}
SHORTER |= {"tune": " -p 16 -n 4 --budget 20s"}


@pytest.fixture
def away(real, away):
    real.run_study(builds={"stock": {"targets": ["llama-bench"]}})
    git(away.folder, "clone", real.artifact("source", "llama") / "repository.git", ".")
    shutil.copytree(real.artifact("build", "stock") / "bin", away.folder / "bin", symlinks=True)
    for name, stage, made in (
        ("model", "quantize", "smol-q4_0"),
        ("model-bf16", "convert", "smol"),
    ):
        (away.folder / f"{name}.gguf").symlink_to(real.artifact(stage, made) / "model.gguf")
    furnish(away)
    return away


@pytest.mark.parametrize("name", [n for n, text in blocks("yaml").items() if "qemu" not in text])
def test_a_study(away, name):
    study = completed(blocks("yaml")[name])
    for experiment in study.get("experiments", {}).values():
        experiment |= {"rounds": 1, "warmup": 0}
        for workload in experiment.setdefault("workloads", {"decode": {"generate": 4}}).values():
            workload |= {k: 2 for k in ("requests", "prompt", "generate") if k in workload}
    for each in study.get("quality", {}).values():
        each["chunks"] = 1
        study["models"]["after"]["imatrix"] = {"chunks": 1}
    away.study(**study)
    code, said = away.attempt(*ASSAY, "run", "study.yaml")
    opening = (away.results / "summary.md").read_text().partition(":")[0]
    assert code == OF_OPENINGS.get(opening, 0), said
    assert {row["output"] for row in away.table("outputs")} <= {"same"}
    assert "fail" not in {row["outcome"] for row in away.table("expectations")}


def test_the_commands(away):
    away.write("README.md", "A later commit.")
    git(away.folder, "commit", "-am", "Shorten the README")
    away.write("README.md", "An uncommitted change.")
    away.env |= {"BASE": "origin/pinned", "MODEL": "model.gguf", "GOOD": "HEAD~1", "BAD": "HEAD"}
    texts = (text for name, text in blocks("sh").items() if not name.startswith("tutorial"))
    lines = dict.fromkeys(line.partition("  #")[0] for text in texts for line in text.split("\n"))
    lines = [line for line in lines if re.match("llama-assay (?!run)", line)]
    assert len(lines) > 10
    # `explain` asks about the last run, which its example takes to be a comparison.
    for line in sorted(lines, key=lambda line: line.split()[1] == "bisect"):
        code, said = away.attempt(*away.in_a_shell(line + SHORTER.get(line.split()[1], "")))
        assert code not in (BAD_INPUT, BROKEN), f"{line}\n{said}"
