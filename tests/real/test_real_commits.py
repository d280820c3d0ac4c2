"""The drivers at three commits whose flags and logs differ. Cold, this builds for long."""

import pytest

from lab import ROOT
from llama_assay.llamacpp.commits import MIRRORS, PIN
from real_lab import BASE

pytestmark = pytest.mark.commits

OLDER = {commit: mirror for commit, mirror in MIRRORS.items() if commit != PIN}
QUICK = {
    "CMAKE_CXX_FLAGS_RELEASE": "-O0 -DNDEBUG",
    "CMAKE_PROJECT_ggml_INCLUDE": str(ROOT / "config" / "studies" / "quick-build.cmake"),
}


def test_every_driver_at_every_commit(real):
    sources = dict(BASE["sources"])
    for commit, mirror in OLDER.items():
        sources[commit[:8]] = sources["llama"] | {"commit": commit, "mirrors": [mirror]}
    common = {
        "model": "smol-q4_0",
        "threads": 1,
        "rounds": 1,
        "arms": {name: {"build": name} for name in sources},
    }
    common |= {"workloads": {"prefill": {"prompt": 48}, "decode": {"generate": 16}}}
    completion = common | {
        "driver": "completion",
        "args": ["-tb", 2],
        "expect": {"threads": 1, "batch_threads": 2},
    }
    real.run_study(
        sources=sources,
        builds={name: {"source": name, "cmake": QUICK} for name in sources},
        experiments={
            "bench": common | {"mode": "lockstep"},
            "completion": completion,
            "cli": completion | {"program": "llama-cli"},
        },
    )
    assert len(real.table("cells", metric="throughput")) == 3 * 3 * 2
    assert [row["outcome"] for row in real.table("expectations")] == ["pass"] * 12
    assert {row["output"] for row in real.table("comparisons")} == {"same"}
    assert {row["verdict"] for row in real.table("levels")} == {"dispatched"}
    for name in ("bench", "completion", "cli"):
        rows = real.table("dispatch", experiment=name, workload="decode", family="repack")
        assert [int(row["hits"]) for row in rows] == [210 * (16 if name == "bench" else 15)] * 3
