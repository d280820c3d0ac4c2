"""Studies on a GPU's back end, with a tiny random model."""

from pathlib import Path

MODELS = {"tiny": {"random": 0}, "q4_0": {"from": "tiny", "quantize": "Q4_0", "build": "stock"}}
WORK = {"decode": {"generate": 8}, "prefill": {"prompt": 16}}


class GpuLab:
    def __init__(self, real, cmake, patches):
        self.real, self.cmake, self.patches = real, cmake, Path(patches).parent

    def run(self, arms, code, patch=None, **more):
        builds = {"stock": {"cmake": self.cmake}}
        if patch:
            builds["mine"] = builds["stock"] | {"patches": [str(self.patches / f"{patch}.patch")]}
        usual = {"build": "stock", "model": "q4_0", "workloads": WORK}
        usual |= {"rounds": 6} if more.get("timed", True) else {}
        experiments = {"e": usual | {"arms": arms} | more}
        return self.real.run_study(code, builds=builds, models=MODELS, experiments=experiments)

    def compare(self, patch, code, **more):
        return self.run({"stock": {}, "mine": {"build": "mine"}}, code, patch, **more)

    def dispatches(self, name, **where):
        rows = self.real.table("dispatch", family="GPU", **where)
        return sum(int(row["hits"]) for row in rows if name in row["symbol"])
