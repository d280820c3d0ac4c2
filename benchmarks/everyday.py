"""What a day's work waits for. Usage: everyday.py edit | idle

`edit` needs sqlite3 and ccache, and builds llama.cpp once more to warm the latter.
"""

import csv
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

import bed
from llama_assay.llamacpp import commits

ASSAY = [sys.executable, "-m", "llama_assay"]
SNAKEMAKE = [sys.executable, "-m", "snakemake", "--cores", "all"]
DEFAULT = bed.ROOT / "config" / "config.yaml"
PATCH = bed.ROOT / "config" / "patches" / "tinyblas-single-token.patch"
SAME_SHAPES = ["-b", "CPU", "-o", "MUL_MAT", "-p", "type_a=q8_0,type_b=f32,m=4096,n=(1|8|512),"]
DECODE = ["-p", "0", "-n", "32"]


def timed(command, folder, env=None):
    began = time.perf_counter()
    env = os.environ | {"LLAMA_ASSAY_STORE": str(bed.ROOT / "results")} | (env or {})
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - began, done.stderr + done.stdout


def show(times):
    """Each against the first."""
    first = statistics.median(next(iter(times.values())))
    for name, seconds in times.items():
        middle, spread = statistics.median(seconds), f"{min(seconds):.2f} to {max(seconds):.2f}"
        print(f"{name}: {middle:.2f} s ({spread}), {middle / first:.2f} times")


def edit(folder):
    """Each contender gets an edit that no cache has seen. The first turn only warms the caches."""
    tables = bed.measure({"ready": {"rounds": 1}})
    model = bed.artifact(tables, "quantize", "smol-q4_0") / "model.gguf"
    source = bed.artifact(tables, "source", "llama") / "repository.git"
    checkout, packages = folder / "llama.cpp", folder / "packages"
    timed(["git", "clone", source, checkout], folder)
    pip = [sys.executable, "-m", "pip", "install", "--target", packages, "GitPython", "tabulate"]
    timed(pip, folder)
    env = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(packages),
        "CMAKE_OPTS": "-DLLAMA_BUILD_UI=OFF -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_OPENSSL=OFF",
        "CCACHE_BASEDIR": str(checkout),
        "CCACHE_NOHASHDIR": "1",
    }
    git = ["git", "-c", "user.name=llama-assay", "-c", "user.email=benchmarks@example.invalid"]

    def theirs(*tool):
        timed([*git, "checkout", "--detach", commits.PIN], checkout)
        timed([*git, "apply", folder / "mine.patch"], checkout)
        timed([*git, "commit", "-am", "Mine"], checkout)
        head = timed([*git, "rev-parse", "HEAD"], checkout)[1].strip()
        script = ["bash", "scripts/compare-commits.sh", commits.PIN, head, *tool]
        seconds, said = timed(script, checkout, env)
        return seconds, said.strip().splitlines()[-1]

    def ours(table, *words):
        seconds, said = timed([*ASSAY, *words, "mine.patch"], folder)
        with (folder / "results" / "tables" / f"{table}.tsv").open() as file:
            row = next(csv.DictReader(file, delimiter="\t"))
        found = (row[name][:12] for name in ("rounds", "ratio", "low", "high", "verdict"))
        return seconds, " ".join((*found, *re.findall(r"roughly .*", said)))

    contenders = {
        "compare-commits.sh": lambda: theirs("llama-bench", "-m", model, *DECODE),
        "compare-commits.sh test-backend-ops": lambda: theirs("test-backend-ops", *SAME_SHAPES),
        "ops": lambda: ours("operations", "ops"),
        "compare": lambda: ours("comparisons", "compare", "-m", model, *DECODE),
    }
    times = {name: [] for name in contenders}
    for turn in range(3):
        for name, contender in contenders.items():
            edited = PATCH.read_text().replace("(n < 1)", f"(n < 1 + 0 * {time.time_ns()})")
            (folder / "mine.patch").write_text(edited)
            seconds, said = contender()
            print(f"{name}, {seconds:.1f} s: {said}", file=sys.stderr)
            times[name] += [seconds] * bool(turn)
    show(times)


def tenfold(study, folder):
    """The builds, experiments and arms of ten default studies, each as cheap to make as can be."""
    builds, experiments = {}, {}
    for n in range(10):
        for name in study["builds"]:
            new_file = f"--- /dev/null\n+++ b/{name}{n}.md\n@@ -0,0 +1 @@\n+text\n"
            (folder / f"{name}{n}.patch").write_text(new_file)
            builds[f"{name}{n}"] = {"patches": [f"{name}{n}.patch"]}
        for name, each in study["experiments"].items():
            arms = {
                title: arm | {"build": f"{arm.get('build', 'stock')}{n}"}
                for title, arm in each["arms"].items()
            }
            work = {"decode": {"generate": 2}, "prefill": {"prompt": 4}}
            experiment = {"arms": arms, "workloads": work, "rounds": 1, "mode": "process"}
            experiments[f"{name}{n}"] = experiment | {"model": "smol-q4_0", "warmup": 0}
    models = study["models"] | {"smol": {"random": 0}}
    return study | {"builds": builds, "experiments": experiments, "models": models}


def idle(folder):
    study = yaml.safe_load(DEFAULT.read_text())
    patched = study["builds"]["prefetch"]
    patched["patches"] = [str(DEFAULT.parent / name) for name in patched["patches"]]
    with (folder / "large.gguf").open("wb") as file:
        file.truncate(10**10)
    studies = {
        "the default study": study,
        "with a 10 GB model": study | {"models": study["models"] | {"x": {"path": "large.gguf"}}},
        "ten times the builds and experiments": tenfold(study, folder),
    }
    (folder / "Snakefile").write_text("rule all:\n    input: 'Snakefile'\n")
    commands = {"an empty Snakefile": SNAKEMAKE}
    for n, (name, content) in enumerate(studies.items()):
        (path := folder / f"{n}.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
        place = ["--directory", str(n), "--configfile", path]
        commands[name] = [*SNAKEMAKE, "-s", bed.ROOT / "Snakefile", *place]
    commands["the default study, by llama-assay run"] = [*ASSAY, "run", "0.yaml"]
    for command in commands.values():
        timed(command, folder)
    times = {name: [] for name in commands}
    for _ in range(15):
        for name, command in commands.items():
            seconds, said = timed(command, folder)
            assert "to measure" not in said, said
            times[name].append(seconds)
    show(times)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"edit": edit, "idle": idle}[sys.argv[1]](Path(scratch))
