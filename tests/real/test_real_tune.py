"""`tune` on a real model at full precision. Nothing here asserts a speed."""

import re

import pytest

from real_lab import BASE

pytestmark = [pytest.mark.real, pytest.mark.slow]


def test_the_fastest_quantization_is_ruined_and_the_winners_line_serves(away):
    smol = BASE["models"]["smol"]
    words = (
        "--quantize",
        "Q8_0,Q4_0,Q2_0,Q1_0",
        "--max-kl",
        "0.02",
        "--chunks",
        "1",
        "--for",
        "decode",
    )
    print(
        said := away.assay("tune", f"hf:{smol['hf']}@{smol['revision']}", *words, "--budget", "3m")
    )
    winner = away.row("tuning", role="winner")
    assert winner["model"] == "Q8_0"
    assert float(winner["kl_divergence"]) < 0.02
    assert {row["model"] for row in away.table("tuning", role="ruled out")} & {"Q2_0", "Q4_0"}
    # Its blocks do not divide this model's rows.
    assert "llama-quantize exited" in away.row("tuning", model="Q1_0")["reason"]
    model, flags = re.search(r"^llama-server -m (\S+)(.*)", said, re.M).groups()
    requests = {"requests": 2, "concurrency": 1, "prompt": 8, "generate": 32}
    experiment = {"driver": "server", "build": "stock", "workloads": {"w": requests}, "rounds": 6}
    arms = {"defaults": {"model": "smol"}, "tuned": {"model": "tuned", "args": flags}}
    away.study(
        sources=BASE["sources"],
        builds={"stock": {}},
        models={"smol": smol, "tuned": {"path": model}},
        experiments={"e": experiment | {"arms": arms, "dispatch": False, "output": False}},
    )
    print(away.run())
    assert {row["fault"] for row in away.table("requests")} == {""}
