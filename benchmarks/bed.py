"""What the noise benchmarks share: real llama.cpp through the workflow, in ./results."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import yaml

ROOT = Path(__file__).parents[1]
_EXAMPLE = yaml.safe_load((ROOT / "config" / "studies" / "quantizations.yaml").read_text())
STUDY = {"sources": _EXAMPLE["sources"], "models": _EXAMPLE["models"]}
PIN = STUDY["sources"]["llama"]["commit"]
STORE = ROOT / "results"
_PINS = {
    "smollm2-1.7b": (
        "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        "31b70e2e869a7173562077fd711b654946d38674",
    ),
    "granite-1b-a400m": (
        "ibm-granite/granite-3.1-1b-a400m-instruct",
        "0da7a48b0276d500ce5922fd2b33944091fc6c09",
    ),
}
# Each as a study's models. The second is a mixture of experts.
LARGER = {
    name: {"original": {"hf": hf, "revision": pin}, name: {"from": "original", "quantize": "Q4_0"}}
    for name, (hf, pin) in _PINS.items()
}
_NEIGHBOUR = """
import random, time
chance, end = random.Random(0), time.monotonic() + 3600
while time.monotonic() < end:
    time.sleep(chance.uniform(0.2, 2))
    until = time.monotonic() + chance.uniform(0.2, 2)
    while time.monotonic() < until:
        bytearray(2**24)
"""


def measure(
    experiments: dict[str, dict],
    builds: dict | None = None,
    models: dict | None = None,
    metrics: tuple = ("throughput",),
) -> dict[str, pd.DataFrame]:
    """Measure these experiments afresh, each a set of its own, and return the tables."""
    defaults = {
        "build": "stock",
        "model": "smol-q4_0",
        "dispatch": False,
        "output": False,
        "reach": False,
    }
    planted = {"patches": [str(Path(__file__).with_name("planted-costs.patch"))]}
    study = STUDY | {
        "builds": {"stock": {}, **(builds or {})}
        | ({"planted": planted} if "planted" in map(_build_of, experiments.values()) else {}),
        "models": models
        or {name: STUDY["models"][name] for name in ("smol", "smol-q4_0", "smol-q8_0")},
        "experiments": {name: defaults | {"label": name} | e for name, e in experiments.items()},
    }
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "study.yaml")).write_text(yaml.safe_dump(study, sort_keys=False))
        command = [sys.executable, "-m", "llama_assay", "run", path, "--label", str(time.time())]
        subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
    found = tables(ROOT)
    found["samples"] = found["samples"][found["samples"].counted.astype(bool)]
    for name in ("samples", "cells", "comparisons"):
        found[name] = found[name][found[name].metric.isin(metrics)]
    return found


def shifted_builds(folder: Path) -> dict[str, dict]:
    """The same code, with the CPU's kernels moved by some bytes."""
    file, builds = "ggml/src/ggml-cpu/ggml-cpu.c", {}
    for size in (16, 32, 48, 2064):
        (path := folder / f"{size}.patch").write_text(
            f'--- a/{file}\n+++ b/{file}\n@@ -1 +1,2 @@\n+__asm__(".text; .skip {size}");\n'
            ' #define _CRT_SECURE_NO_DEPRECATE // Disables "unsafe" warnings on Windows\n'
        )
        builds[f"{size} bytes"] = {"patches": [str(path)]}
    return builds


def _build_of(experiment: dict) -> str | None:
    return experiment.get("build")


def tables(folder: Path) -> dict[str, pd.DataFrame]:
    paths = (folder / "results" / "tables").glob("*.tsv")
    return {p.stem: pd.read_csv(p, sep="\t", dtype={"set": str, "key": str}) for p in paths}


def artifact(tables: dict[str, pd.DataFrame], stage: str, name: str, folder: Path = ROOT) -> Path:
    return folder / tables["artifacts"].set_index(["stage", "name"]).path[stage, name]


def llama_bench(tables: dict[str, pd.DataFrame], build: str) -> list[str]:
    model = artifact(tables, "quantize", "smol-q4_0") / "model.gguf"
    return [str(artifact(tables, "build", build) / "bin" / "llama-bench"), "-m", str(model)]


def a_then_b(tables: dict[str, pd.DataFrame], builds: list[str], tokens: int) -> float:
    """The usual way: llama-bench's mean of five for one build, and then for the other."""
    test = ["-p", "0", "-n", str(tokens), "-o", "json"]
    said = (subprocess.check_output([*llama_bench(tables, build), *test]) for build in builds)
    a, b = (json.loads(text)[0]["avg_ts"] for text in said)
    return b / a


@contextlib.contextmanager
def bursty_neighbour() -> Iterator[None]:
    """One process that clears memory for 0.2 to 2 s, rests as long, and ends within the hour."""
    with subprocess.Popen([sys.executable, "-c", _NEIGHBOUR]) as neighbour:
        try:
            yield
        finally:
            neighbour.kill()
