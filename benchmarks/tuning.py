"""`tune` on real llama.cpp, against an exhaustive grid and under a server's load.

Usage: tuning.py 135M | 360M [BUDGET]
"""

import itertools
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import bed
from llama_assay.study import pins

PROMPT, GENERATE = 128, 32
AXES = {"-ub": ("32", "64", "512"), "-fa": ("on", "off"), "--repack": ("1", "0")}
DEFAULTS = {"-t": "2", "-tb": "2", "-ub": "512", "-fa": "on", "--repack": "1"}


def tune(model, budget, folder):
    """Returns the flags of the server's line."""
    request = ["-p", str(PROMPT), "-n", str(GENERATE), "-t", "1,2", "-ub", ",".join(AXES["-ub"])]
    command = [sys.executable, "-m", "llama_assay", "tune", model, *request, "--budget", budget]
    command += ["--store", bed.ROOT / "results", "--label", str(began := time.time())]
    print(said := subprocess.check_output(command, cwd=folder, text=True))
    print(f"By the clock it took {time.time() - began:.0f} s.")
    return shlex.split(next(line for line in said.splitlines() if "llama-server" in line))[3:]


def grid(models):
    """A request's seconds with every combination. Each phase and thread count is one set."""
    phases = {
        "prefill": ({"prompt": PROMPT}, AXES),
        "decode": ({"generate": GENERATE, "args": ["-d", PROMPT]}, AXES | {"-ub": ("512",)}),
    }
    experiments = {
        f"{phase} {threads}": {"model": "it", "threads": threads, "workloads": {phase: work}}
        | {"sweep": {"args": {flag: list(values) for flag, values in axes.items()}}}
        | {"rounds": 8 if threads == 2 else 2, "warmup": 0}
        for (phase, (work, axes)), threads in itertools.product(phases.items(), (1, 2))
    }
    samples = bed.measure(experiments, models=models)["samples"]
    samples = samples.assign(time=1 / samples.value)
    times = samples.groupby(["experiment", "arm"]).time.mean()
    seconds = {}
    for t, tb, *values in itertools.product("12", "12", *AXES.values()):
        point = dict(zip(AXES, values, strict=True))
        prefill, decode = (
            " ".join(f"{flag}={value}" for flag, value in each.items()).replace("-", "'-", 1)
            for each in (point, point | {"-ub": "512"})
        )
        total = PROMPT * times[f"prefill {tb}", prefill] + GENERATE * times[f"decode {t}", decode]
        seconds[t, tb, *values] = total
    return pd.Series(seconds).sort_values()


def served(flags, models):
    requests = {"requests": 4, "concurrency": 1, "prompt": PROMPT, "generate": GENERATE}
    arms = {"defaults": {}, "tuned": {"args": flags}}
    experiment = {"driver": "server", "model": "it", "arms": arms, "workloads": {"w": requests}}
    found = bed.measure({"served": experiment | {"rounds": 8, "warmup": 0}}, models=models)
    return found["comparisons"][["ratio", "low", "high", "verdict"]].to_string(index=False)


if __name__ == "__main__":
    name, budget = f"HuggingFaceTB/SmolLM2-{sys.argv[1]}-Instruct", (*sys.argv, "10m")[2]
    weights = {"hf": name, "revision": pins.hub_revision(name, "main")}
    models = {"weights": weights, "it": {"from": "weights", "quantize": "Q4_0"}}
    made = bed.measure({"ready": {"model": "it", "rounds": 1}}, models=models)
    with tempfile.TemporaryDirectory() as scratch:
        flags = tune(bed.artifact(made, "quantize", "it") / "model.gguf", budget, Path(scratch))
    words = " ".join(flags).replace("--no-repack", "--repack 0").split()
    choice = tuple((DEFAULTS | dict(zip(words[::2], words[1::2], strict=True))).values())
    seconds = grid(models)
    print(seconds.head(6).to_string(), f"The choice is {choice}.", sep="\n")
    print(f"In the grid it takes {seconds[choice] / seconds.min() - 1:.1%} longer than the best.")
    print(served(flags, models))
