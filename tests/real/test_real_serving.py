"""A short campaign on the real llama-server. Nothing here asserts a speed."""

import pytest

from lab import ROOT

pytestmark = pytest.mark.real


def test_a_short_campaign(real):
    lengths = {"requests": 4, "prompt": {"min": 8, "max": 24}, "generate": 8, "shared_prefix": 16}
    common = {"driver": "server", "build": "stock", "model": "smol-q4_0", "rounds": 2, "warmup": 0}
    trace = str(ROOT / "config" / "studies" / "repetitive.jsonl")
    real.run_study(
        code=(1, 3),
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
            | {"gate": {"metric": "throughput", "workload": "chat", "uplift": "0%"}},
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
