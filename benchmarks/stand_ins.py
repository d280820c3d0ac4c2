"""How like a real model a stand-in is. Usage: stand_ins.py likeness [ROUNDS] | routing | names

`likeness` and `routing` download two models, 6 GB in all.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import bed
from llama_assay.llamacpp.shapes import TO_TRY

PREFETCH = bed.ROOT / "config" / "patches" / "prefetch-weights.patch"
BOTH = {"decode": {"generate": 16}, "prefill": {"prompt": 128}}
CHANGES = {
    "prefetching": {"build": "prefetch"},
    "no flash attention": {"args": ["-fa", "off"]},
    "micro-batches of 32": {"args": ["-ub", "32"]},
}


def with_its_stand_in(name):
    """As a study's models."""
    models = bed.LARGER[name]
    real = bed.artifact(bed.measure({}, models=models), "quantize", name) / "model.gguf"
    return models | {"stand-in": {"like": str(real)}}


def likeness(rounds=12):
    builds, found = {"prefetch": {"patches": [str(PREFETCH)]}}, {}
    for name in bed.LARGER:
        own = {"workloads": BOTH, "rounds": rounds, "arms": {"stock": {}, **CHANGES}}
        experiments = {model: own | {"model": model} for model in (name, "stand-in")}
        rows = bed.measure(experiments, builds, with_its_stand_in(name))["comparisons"]
        rows = rows.assign(noise=(rows.high - rows.low) / 2).set_index(["arm", "workload"])
        sides = {
            title: rows[rows.experiment == model][["baseline_value", "ratio", "noise"]]
            for title, model in (("real", name), ("stand-in", "stand-in"))
        }
        points = 100 * (sides["stand-in"].ratio - sides["real"].ratio)
        found[name] = pd.concat(sides | {"apart": points.to_frame("points")}, axis=1)
    print(pd.concat(found).to_string(float_format="{:.3f}".format))


def routing():
    """The tokens of each expert in a batch of 128, over their mean."""
    tables = bed.measure({}, models=with_its_stand_in("granite-1b-a400m"))
    programs = bed.artifact(tables, "build", "stock") / "bin"
    source = bed.artifact(tables, "source", "llama") / "repository.git"
    with tempfile.TemporaryDirectory() as folder:
        headers = ["git", "-C", source, "archive", bed.PIN, "include", "ggml/include"]
        subprocess.run(["tar", "x"], input=subprocess.check_output(headers), cwd=folder, check=True)
        words = [Path(__file__).with_name("routing.c"), "-Iinclude", "-Iggml/include", "-lllama"]
        linking = [f"-L{programs}", f"-Wl,-rpath,{programs}"]
        subprocess.run(["cc", "-w", *words, *linking], cwd=folder, check=True)
        for stage, name in (("quantize", "granite-1b-a400m"), ("stand_in", "stand-in")):
            command = [Path(folder, "a.out"), bed.artifact(tables, stage, name) / "model.gguf"]
            said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            layers = [list(map(int, line.split())) for line in said.splitlines() if line]
            loads = np.array([np.bincount(each, minlength=32) for each in layers])
            loads = loads / loads.mean()
            print(
                f"{name}: standard deviation {loads.std(axis=1).mean():.2f}, busiest "
                f"{loads.max(axis=1).mean():.1f}, unused {(loads == 0).mean():.0%}"
            )


def names(first=0):
    """A checked table for each built-in name, with the builds in the store."""
    for name in TO_TRY[first:]:
        with tempfile.TemporaryDirectory() as folder:
            began, most = time.monotonic(), 0
            flags = ["-m", f"like:{name}", "--label", str(time.time()), "--store", bed.STORE]
            command = [sys.executable, "-m", "llama_assay", "compare", PREFETCH, *flags]
            with psutil.Popen(command, cwd=folder, stdout=sys.stderr) as run:
                while run.poll() is None:
                    most = max(most, _memory(run))
                    time.sleep(2)
            tables = bed.tables(Path(folder))
        rows = tables["comparisons"].query("metric == 'throughput'")
        ratios = ", ".join(
            f"{r.ratio:.3f} ({r.low:.3f} to {r.high:.3f})" for r in rows.itertuples()
        )
        print(
            f"{name}: {time.monotonic() - began:.0f} s, {most / 1e9:.1f} GB, "
            f"exit {run.returncode}, output {', '.join(set(rows.output))}, {ratios}",
            flush=True,
        )


def _memory(run):
    """Of all its processes, with what they map counted once."""
    try:
        sizes = [each.memory_info() for each in (run, *run.children(recursive=True))]
    except psutil.Error:
        return 0
    return sum(each.rss - each.shared for each in sizes) + max(each.shared for each in sizes)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (likeness, routing, names)}
    if sys.argv[1:2] == [] or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](*map(int, sys.argv[2:]))
