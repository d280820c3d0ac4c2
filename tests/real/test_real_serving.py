"""A short campaign on the real llama-server. Nothing here asserts a speed."""

from pathlib import Path

import pytest

from lab import ROOT
from llama_assay.stages.measure.samples import SAMPLES, Measurement
from real_lab import BASE

pytestmark = pytest.mark.real


def test_a_short_campaign(real):
    lengths = {"requests": 4, "prompt": {"min": 8, "max": 24}, "generate": 8, "shared_prefix": 16}
    common = {"driver": "server", "build": "stock", "model": "smol-q4_0", "rounds": 2, "warmup": 0}
    trace = str(ROOT / "config" / "studies" / "repetitive.jsonl")
    real.run_study(
        code=3,
        builds={"stock": {}},
        experiments={
            "campaign": common
            | {
                "workloads": {
                    "chat": lengths | {"concurrency": 2},
                    "paced": lengths | {"rate": "8/s"},
                }
            }
            | {
                "arms": {
                    "stock": {"threads": 1, "expect": {"threads": 1, "enters": "vec_dot"}},
                    "cached": {"prompt_cache": True},
                }
            }
            | {"gate": {"metric": "throughput", "workload": "chat", "min_ratio": 0.01}},
            "speculation": common
            | {
                "workloads": {"own": {"trace": trace, "concurrency": 1}},
                "rounds": 1,
                "dispatch": False,
            }
            | {"arms": {"ngram": {"args": ["--spec-type", "ngram-simple"]}}},
        },
    )
    requests = real.table("requests", experiment="campaign")
    assert [(row["tokens"], row["fault"]) for row in requests] == [("8", "")] * 2 * 2 * 2 * 4
    assert all(0 < float(row["ttft"]) < float(row["e2e"]) for row in requests)
    assert {row["arm"] for row in requests if row["cached"] != "0"} == {"cached"}
    assert {row["outcome"] for row in real.table("expectations")} == {"pass"}
    assert {row["verdict"] for row in real.table("levels")} == {"dispatched"}
    assert {"output": "undetermined", "patch_check": "pass"}.items() <= real.row(
        "decisions"
    ).items()
    assert {row["reason"] for row in real.table("outputs")} == {
        "the check cannot run with prompt_cache"
    }
    drafted, accepted = (real.row("cells", metric=f"{n}_tokens") for n in ("drafted", "accepted"))
    assert 0 < float(accepted["median"]) <= float(drafted["median"])


def test_a_public_trace_with_a_key_and_requests_that_do_not_fit(real):
    rows = "".join(
        f"2024-05-01 10:00:0{n}.0000000,{size},8\n" for n, size in enumerate((20, 252, 300))
    )
    (trace := real.scratch / "azure.csv").write_text(
        f"TIMESTAMP,ContextTokens,GeneratedTokens\n{rows}"
    )
    experiment = {
        "driver": "server",
        "build": "stock",
        "model": "smol-q4_0",
        "rounds": 1,
        "warmup": 0,
    }
    experiment |= {"workloads": {"w": {"trace": str(trace), "speedup": 10}}, "dispatch": False}
    experiment |= {"args": "-c 256 -np 1", "arms": {"a": {}, "b": {"args": "--api-key k -a mine"}}}
    said = real.run_study(builds={"stock": {}}, experiments={"e": experiment})
    assert "2 of 3 requests do not fit in a slot's context of 256 tokens: 1 ended early" in said
    found = [(row["prompt_tokens"], row["tokens"]) for row in real.table("requests", arm="b")]
    assert found == [("20", "8"), ("252", "4"), ("", "0")]
    assert {row["output"] for row in real.table("outputs")} == {"same"}
    measurement = Measurement.read(real.artifact("measure", "e") / SAMPLES)
    settings = measurement.of_run(0)[0].readings[0].settings
    assert {"n_threads", "n_slots", "n_ubatch"} <= settings.keys()


@pytest.mark.slow
def test_a_patch_that_garbles_the_replies_is_not_the_same(away):
    patch = Path(__file__).with_name("garbled-replies.patch")
    builds = {"stock": {}, "mine": {"patches": [str(patch)]}}
    chat = {"requests": 3, "prompt": 16, "generate": 8, "concurrency": 1}
    experiment = {"driver": "server", "model": "smol-q4_0", "workloads": {"chat": chat}}
    experiment |= {"arms": {name: {"build": name} for name in builds}, "rounds": 2}
    away.study(**BASE, builds=builds, experiments={"e": experiment | {"dispatch": False}})
    assert "with the same logits and seed, 4 of its 4 replies differ" in away.run(code=1)
