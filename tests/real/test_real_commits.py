"""Every driver at commits back to November 2024, whose flags, logs and headers differ."""

import pytest

from llama_assay.llamacpp.commits import MIRRORS, PIN
from llama_assay.stages.measure.samples import SAMPLES, Measurement
from real_lab import BASE, QUICK

pytestmark = pytest.mark.commits
WITHOUT_THE_CPUS_LAYER, OLD_SERVERS = "74d73dc8", ("74d73dc8", "4227c9be")
WORK = {"prefill": {"prompt": 48}, "decode": {"generate": 16}}


@pytest.mark.parametrize("commit", [c for c in reversed(MIRRORS) if c != PIN], ids=lambda c: c[:8])
def test_timing_dispatch_and_output(real, commit):
    old = BASE["sources"]["llama"] | {"commit": commit, "mirrors": [MIRRORS[commit]]}
    attention = {word: {"args": ["-fa", word]} for word in ("off", "on")}
    common = {"build": "old", "model": "smol-q4_0", "threads": 1, "rounds": 1, "workloads": WORK}
    against = {"arms": {"pin": {"build": "pin"}, "old": {}}, "args": ["-fa", "off"], "reach": False}
    experiments = {
        "bench": common | {"arms": attention, "mode": "lockstep"},
        "against the pin": common | against | {"dispatch": False},
        "completion": common
        | {"driver": "completion", "arms": attention, "args": ["-tb", 2], "output": False}
        | {"expect": {"threads": 1, "batch_threads": 2}},
    }
    if commit[:8] in OLD_SERVERS:
        chat = {"chat": {"requests": 2, "prompt": 8, "generate": 8, "concurrency": 1}}
        experiments["server"] = common | {"driver": "server", "workloads": chat}
    real.run_study(
        sources=BASE["sources"] | {"old": old},
        builds={"pin": {"source": "llama"}, "old": {"source": "old", "cmake": QUICK}},
        experiments=experiments,
    )
    assert {row["output"] for row in real.table("comparisons", experiment="bench")} == {"same"}
    assert {row["output"] for row in real.table("outputs")} == {"same"}
    assert all(row["precision"] for row in real.table("outputs"))
    assert {row["outcome"] for row in real.table("expectations")} == {"pass"}
    assert {row["verdict"] for row in real.table("levels")} == {"dispatched"}
    assert real.row("experiments", experiment="bench")["turns"] == "steps"
    timed = real.table("operations", experiment="bench")
    assert bool(timed) == (commit[:8] != WITHOUT_THE_CPUS_LAYER)
    readings = Measurement.read(real.artifact("measure", "bench") / SAMPLES).of_run(0)[0].readings
    assert [each.settings["flash_attn"] in ("1", "True") for each in readings] == [False, True]
    for name, tokens in (("bench", 16), ("completion", 15)):
        where = {"experiment": name, "workload": "decode", "arm": "off"}
        hits = {row["symbol"]: int(row["hits"]) for row in real.table("dispatch", **where)}
        assert hits["ggml_vec_dot_q8_0_q8_0"] == 49_152 * tokens
    for request in real.table("requests"):
        assert (request["tokens"], request["cached"]) == ("8", "0")
        assert float(request["ttft"]) < 0.9 * float(request["e2e"])
