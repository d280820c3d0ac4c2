"""Searches of synthetic histories. Usage: bisection.py ours | git | asv [HISTORIES]

Each history has 100 commits of a small C program, whose reported time has 3% of noise. In half of
the histories one commit adds 5%. Every search starts cold, and two run at a time.
"""

import json
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd

COMMITS, STEP = 100, 0.05
PROJECT = {
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(work C)\n"
    "add_executable(work work.c cost.c)\n",
    "work.c": r"""
#include <stdio.h>
#include <sys/random.h>
extern const double cost;
int main(void) {
    unsigned short draws[12];
    double normal = -6;
    if (getrandom(draws, sizeof draws, 0) < 0) return 1;
    for (int n = 0; n < 12; n++) normal += draws[n] / 65536.0;
    printf("%f\n", cost * (1 + 0.03 * normal));
}
""",
}
BUILD = "cmake -G Ninja -B out . >/dev/null && ninja -C out >/dev/null"
# The mean of five, as llama-bench takes it, against a threshold halfway up the step.
MEAN_OF_FIVE = "for n in 1 2 3 4 5; do out/work; done | awk '{sum += $1} END {print sum / 5}'"
ASV_BENCHMARK = """
import subprocess, sys

def track_time():
    return sum(float(subprocess.check_output(sys.prefix + "/work")) for _ in range(5)) / 5
"""


def call(folder, *command, env=None):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "LLAMA_ASSAY_LOCK_DIR": str(folder)} | (env or {})
    env.pop("LLAMA_ASSAY_STORE", None)
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    return done.stdout + done.stderr


def write_history(folder, culprit):
    """Returns its commits. Each changes the program, so that none can go untimed."""
    stream = ""
    for place in range(COMMITS + 1):
        cost = 1 + STEP * bool(culprit and place >= culprit)
        files = PROJECT | {"cost.c": f"const double cost = {cost};\nconst int place = {place};\n"}
        stream += (
            f"commit refs/heads/main\ncommitter llama-assay <a@example.invalid> {place} +0000\n"
        )
        stream += "data 7\nChange.\n"
        stream += "".join(f"M 644 inline {n}\ndata {len(t)}\n{t}\n" for n, t in files.items())
    call(folder, "git", "init", "--initial-branch=main")
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=stream.encode(), check=True)
    call(folder, "git", "reset", "--hard")
    return call(folder, "git", "rev-list", "--reverse", "main").split()


def ours(folder, commits):
    metrics = {"time": {"pattern": "(.+)", "better": "lower"}}
    experiment = {"driver": "command", "command": ["{build}/work"], "metrics": metrics}
    study = {"sources": {"s": {"git": ".", "commit": commits[-1]}}, "builds": {"b": {}}}
    study["experiments"] = {"e": experiment | {"build": "b"}}
    (folder / "study.yaml").write_text(json.dumps(study))
    call(folder, "llama-assay", "bisect", commits[0], commits[-1], "--study", "study.yaml")
    rows = pd.read_csv(folder / "results" / "tables" / "culprits.tsv", sep="\t", dtype=str)
    return set(rows.commit), len(list(folder.glob("results/store/build/*")))


def git(folder, commits):
    """The ends are compared first, by the same threshold."""
    ends = [
        float(call(folder, "sh", "-c", f"git checkout -q {commit} && {BUILD} && {MEAN_OF_FIVE}"))
        for commit in (commits[0], commits[-1])
    ]
    if ends[1] < (threshold := ends[0] * (1 + STEP / 2)):
        return set(), 2
    call(folder, "git", "bisect", "start", commits[-1], commits[0])
    test = f"{BUILD} && {MEAN_OF_FIVE} | awk '{{exit $1 > {threshold}}}'"
    said = call(folder, "git", "bisect", "run", "sh", "-c", test)
    return set(re.findall(r"(\w{40}) is the first bad", said)), 2 + said.count("running")


def asv(folder, commits):
    """It has to be installed, with virtualenv."""
    (folder / "benchmarks").mkdir()
    (folder / "benchmarks" / "__init__.py").write_text(ASV_BENCHMARK)
    settings = {"version": 1, "project": "work", "repo": ".", "branches": ["main"]}
    settings |= {"environment_type": "virtualenv", "uninstall_command": []}
    settings["build_command"] = [f"/bin/sh -c '{BUILD} && cp out/work {{build_cache_dir}}'"]
    settings["install_command"] = ["/bin/cp {build_cache_dir}/work {env_dir}"]
    (folder / "asv.conf.json").write_text(json.dumps(settings))
    home = {"HOME": str(folder)}
    call(folder, "asv", "machine", "--yes", env=home)
    said = call(folder, "asv", "find", f"{commits[0]}..{commits[-1]}", "track_time", env=home)
    assert "Testing" in said, said
    named = re.findall(r"Greatest regression found: (\w+)", said)
    return {c for c in commits for name in named if c.startswith(name)}, said.count("Testing")


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def search(tool, seed, has_step):
    culprit = random.Random(seed).randint(1, COMMITS) if has_step else None
    with tempfile.TemporaryDirectory() as scratch:
        commits = write_history(folder := Path(scratch), culprit)
        began = cpu_seconds()
        named, builds = tool(folder, commits)
        seconds = cpu_seconds() - began
    right = named == ({commits[culprit]} if culprit else set())
    return {"has a step": has_step, "right": right, "builds": builds, "CPU seconds": seconds}


if __name__ == "__main__":
    tool = {each.__name__: each for each in (ours, git, asv)}[sys.argv[1]]
    cases = [(tool, n, step) for step in (True, False) for n in range(int((*sys.argv, 20)[2]))]
    with ProcessPoolExecutor(2) as pool:
        found = pd.DataFrame(pool.map(search, *zip(*cases, strict=True)))
    wanted = {"right": ["sum", "count"], "builds": "mean", "CPU seconds": "mean"}
    print(found.groupby("has a step").agg(wanted).round(1))
