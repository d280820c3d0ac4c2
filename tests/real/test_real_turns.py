"""Pasted lines of llama.cpp's other programs, which take turns between batches."""

import pytest

from real_lab import BASE, SMOL

pytestmark = pytest.mark.real
LINES = {
    "llama-server": "--host 0.0.0.0 --port 80 -np 2",
    "llama-cli": "-p 'Tell me of rivers.'",
    "llama-completion": "",
    "llama-batched-bench": "-npl 1,2",
}


@pytest.mark.parametrize("program", [pytest.param(each, marks=pytest.mark.slow) for each in LINES])
def test_a_pasted_line_is_checked_and_timed_in_turns(away, program):
    pin = BASE["sources"]["llama"]["commit"]
    line = f"./build/bin/{program} -m other.gguf -t 2 \\\n  {LINES[program]}"
    sizes = ("-p", "32", "-n", "16", "--rounds", "6")
    said = away.assay("compare", pin, pin, "--command", line, "-m", SMOL, *sizes)
    print(said)
    assert (away.row("experiments")["turns"], away.row("experiments")["mode"]) == (
        "batches",
        "lockstep",
    )
    assert {row["output"] for row in away.table("outputs")} == {"same"}
    assert all(name in said for name in ("ttft_p50", "itl_p50")) == (program == "llama-server")


@pytest.mark.slow
def test_speculation_with_a_draft_model_has_its_rate_of_acceptance(real, away):
    real.run_study(builds={"stock": {}})
    pin, model = BASE["sources"]["llama"]["commit"], real.artifact("quantize", "smol-q4_0")
    line = (
        f"llama-server -m {model}/model.gguf -md {model}/model.gguf --spec-type draft-simple -np 1"
    )
    said = away.assay(
        "compare", pin, pin, "--command", line, "-p", "32", "-n", "16", "--rounds", "6"
    )
    print(said)
    assert "accepted" in (away.results / "summary.md").read_text()
    assert all(float(row["median"]) for row in away.table("cells", metric="accepted_tokens"))


@pytest.mark.slow
def test_a_servers_line_can_be_profiled(away):
    away.assay("profile", "--command", "llama-server -np 2", "-m", SMOL, "-p", "32", "-n", "8")
    assert away.table("operations", op="MUL_MAT")
