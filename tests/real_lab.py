"""Real llama.cpp and a real model, in the checkout's results folder, to share builds."""

import os

import pytest
import yaml

from lab import ASSAY, ROOT, Lab
from llama_assay.system.native import os_side

_FEATURES = os_side.cpu().features
HAS_AMX = "amx_int8" in _FEATURES
on_avx2_kernels = pytest.mark.skipif(
    "avx2" not in _FEATURES or HAS_AMX, reason="the weights go to other kernels on this CPU"
)
DEFAULT = yaml.safe_load((ROOT / "config" / "config.yaml").read_text())
BASE = {
    "sources": DEFAULT["sources"],
    "models": {name: DEFAULT["models"][name] for name in ("smol", "smol-q4_0")},
}
SMOL = "hf:{hf}@{revision}".format(**DEFAULT["models"]["smol"])
# Nothing is timed in earnest, and this compiles much sooner.
QUICK = {
    "CMAKE_CXX_FLAGS_RELEASE": "-O0 -DNDEBUG",
    "CMAKE_PROJECT_ggml_INCLUDE": str(ROOT / "config" / "studies" / "quick-build.cmake"),
}


class RealLab(Lab):
    def __init__(self, scratch):
        super().__init__(ROOT)
        self.env = os.environ | {"LLAMA_ASSAY_MIRRORS_ONLY": "1"}
        self.scratch = scratch

    def run_file(self, path, code=0):
        said = self.call(*ASSAY, "run", str(path), code=code)
        print(self.report())
        return said

    def run_to_a_decision(self, path):
        """The machine's speed decides its gates, and they decide the exit code."""
        code, said = self.attempt(*ASSAY, "run", str(path))
        outcomes = {
            row["outcome"] for name in ("gates", "expectations") for row in self.table(name)
        }
        decisions = {row["decision"] for row in self.table("decisions")}
        failed = "fail" in outcomes or "ROLLBACK_TO_BASELINE" in decisions
        in_doubt = "undetermined" in outcomes or "UNDETERMINED" in decisions
        assert code == (1 if failed else 3 if in_doubt else 0), said

    def run_study(self, code=0, **sections):
        path = self.scratch / "study.yaml"
        path.write_text(yaml.safe_dump(BASE | sections, sort_keys=False))
        return self.run_file(path, code)

    def throughput(self, **where):
        return self.row("comparisons", metric="throughput", **where)
