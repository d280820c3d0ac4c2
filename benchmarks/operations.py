"""How well `ops` times. Usage: operations.py planted | identical | shifted | real [NUMBER...]"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

import bed

HERE = Path(__file__).parent
SHOWN = ["op", "type", "shape", "rounds", "ratio", "low", "high", "verdict"]
SOME_OPS = ["MUL_MAT", "RMS_NORM", "SWIGLU"]
# Each with a model that runs it, and that model's row for the same operation.
REAL = {
    bed.ROOT / "config/patches/prefetch-weights.patch": ("smol-q4_0", "MUL_MAT", "576x1536x1"),
    bed.ROOT / "config/patches/tinyblas-single-token.patch": ("smol-q8_0", "MUL_MAT", "576x1536x1"),
    HERE / "norm-in-lanes.patch": ("smol-q4_0", "RMS_NORM+MUL", "576x512"),
}


def timed(builds, experiments):
    own = {name: {"driver": "ops", "label": name} | each for name, each in experiments.items()}
    study = {"sources": bed.STUDY["sources"], "builds": builds, "experiments": own}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "study.yaml")).write_text(yaml.safe_dump(study, sort_keys=False))
        command = [sys.executable, "-m", "llama_assay", "run", path, "--label", str(time.time())]
        subprocess.run(command, cwd=bed.ROOT, stdout=sys.stderr, check=True)
    return bed.tables(bed.ROOT)["operations"]


def cases(*ops):
    return {"cases": {"ops": list(ops), "budget": 0.1}}


def planted(tries=20, tokens=1):
    """1% of one shape. The turns take 3 s of the budget, and preparing the weights the rest."""
    arms = {name: {"env": {"PLANTED_SHARE": n}} for name, n in (("a", "0.00"), ("b", "0.01"))}
    experiment = {
        "build": "b",
        "arms": arms,
        "budget": 5.5,
        "tokens": tokens,
        "margin": "0.3%",
    } | cases("MUL_MAT")
    builds = {"b": {"patches": [str(HERE / "planted-share.patch")]}}
    rows = timed(builds, {f"try {n}": experiment for n in range(tries)})
    rows = rows.assign(
        worse=rows.verdict == "worse", above_1=rows.low > 1, width=(rows.high - rows.low) / 2
    )
    summed = {
        "worse": "sum",
        "above_1": "sum",
        "ratio": "mean",
        "width": "median",
        "rounds": "median",
    }
    print(rows.groupby("shape").agg(summed))


def false_verdicts(rows):
    claims = rows[rows.verdict.isin(("better", "worse"))]
    print(claims[["experiment", *SHOWN]].to_string(), rows.verdict.value_counts(), sep="\n")
    print(
        f"{claims.experiment.nunique()} of {rows.experiment.nunique()} tables have a false verdict"
    )
    print(f"{((rows.low > 1) | (rows.high < 1)).sum()} of {len(rows)} intervals miss 1")


def identical(tries=20):
    experiment = {"build": "stock", "arms": {"a": {}, "b": {}}} | cases(*SOME_OPS)
    false_verdicts(timed({"stock": {}}, {f"try {n}": experiment for n in range(tries)}))


def shifted(tries=2):
    """The same code at other addresses."""
    with tempfile.TemporaryDirectory() as folder:
        builds = bed.shifted_builds(Path(folder))
        experiments = {
            f"{name} {n}": {"arms": {"a": {"build": "stock"}, "b": {"build": name}}}
            | cases(*SOME_OPS)
            for name in builds
            for n in range(tries)
        }
        false_verdicts(timed({"stock": {}, **builds}, experiments))


def real(seconds=20, threads=2):
    """An operation's speedup by itself, and in the model."""
    for patch, (model, op, shape) in REAL.items():
        builds = {"stock": {}, "mine": {"patches": [str(patch)]}}
        arms = {"arms": {name: {"build": name} for name in builds}, "margin": "0%"}
        own = {"shapes": ["smollm2-135m"], "budget": seconds / 2, "cases": {"budget": 2}}
        own["cases"] |= {"threads": threads}
        own["types"] = model.removeprefix("smol-")
        own["tokens"] = 1 if shape.endswith("x1") else 512
        alone = timed(builds, {"alone": arms | own})
        work = {"generate": 32} if shape.endswith("x1") else {"prompt": 512}
        experiment = {"model": model, "workloads": {"w": work}, "budget": seconds}
        experiment["threads"] = threads
        within = bed.measure({"within": arms | experiment}, builds)["operations"]
        print(patch.name)
        for rows in (alone, within):
            rows = rows[(rows.op == op) & rows["shape"].str.startswith(shape)]
            speedups = rows.assign(speedup=1 / rows.ratio, low=1 / rows.high, high=1 / rows.low)
            print(
                speedups[
                    ["type", "shape", "baseline_ms", "ms", "speedup", "low", "high"]
                ].to_string(header=False)
            )


if __name__ == "__main__":
    parts = {each.__name__: each for each in (planted, identical, shifted, real)}
    if sys.argv[1:2] == [] or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](*map(int, sys.argv[2:]))
