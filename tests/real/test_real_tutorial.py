"""docs/tutorial.md, step by step, in a clone of the pinned commit."""

import re

import pytest

from lab import git
from manual import blocks, example

pytestmark = [pytest.mark.real, pytest.mark.slow]
THE_LOOP = re.compile(r"(?<=explicit SIMD\?\n)( +)for .*?\}\n", re.S)


def test_the_tutorial(real, away):
    def follow(heading, code=0):
        print(said := away.shell(example("tutorial", heading), code))
        return said

    real.run_study(builds={"stock": {}})
    git(away.folder, "clone", real.artifact("source", "llama") / "repository.git", ".")

    (ours,) = blocks("cpp").values()
    kernels = away.folder / "ggml" / "src" / "ggml-cpu" / "ops.cpp"
    edited, count = THE_LOOP.subn(
        lambda loop: "".join(loop[1] + line for line in ours.splitlines(keepends=True)),
        kernels.read_text(),
    )
    assert count == 1
    kernels.write_text(edited)
    assert "+edits is wrong" in follow("3. Check the kernel", code=1)
    assert away.table("cases", op="RMS_NORM", finding="wrong")

    kernels.write_text(edited.replace("parts[k] =", "parts[k] +="))
    assert "your change ran: 1 of 1 hunk" in follow("4. Repair it")
    assert away.table("operations", op="RMS_NORM+MUL")
    assert "on a stand-in for llama-3.1-8b" in follow("5. Time a whole model")
    assert {row["output"] for row in away.table("outputs")} == {"same"}
