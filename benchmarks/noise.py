"""How far timing verdicts can be trusted on this machine. Usage: noise.py PART [NUMBER]

Each part measures real llama.cpp through the workflow. "A then B" is what
compare-commits.sh does: llama-bench's mean of five for each arm.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import pandas as pd

import bed

SAME = {"a": {}, "b": {}}
DECODE, PREFILL = {"decode": {"generate": 32}}, {"prefill": {"prompt": 128}}
COSTS = {
    "steady": ("steady", "operation"),
    "every eighth token": ("periodic", "operation"),
    "at random": ("random", "operation"),
    "asleep": ("asleep", "operation"),
    "at a barrier": ("steady", "barrier"),
    "between graphs": ("steady", "between"),
}
SHOWN = ["experiment", "workload", "arm", "rounds", "ratio", "low", "high", "noise_floor"]


def _planted(kind, place, seconds):
    return {"env": {"PLANTED": kind, "PLANTED_AT": place, "PLANTED_SECONDS": seconds}}


def _token_seconds(tables):
    """The baseline's, in each experiment."""
    samples = tables["samples"].query("arm == 'a'")
    return (1 / samples.value).groupby(samples.experiment).mean()


def _cost_of(share):
    pilot = {"arms": SAME, "workloads": DECODE, "rounds": 6}
    return share * _token_seconds(bed.measure({"pilot": pilot})).item()


def _against_truth(tables, cost):
    """The machine's speed drifts, and with it the share that a fixed cost has."""
    found = tables["comparisons"]
    token = found.experiment.map(_token_seconds(tables))
    truth = (token / (token + cost)).where(found.arm != "none", 1)
    return found.assign(truth=truth, inside=(found.low <= truth) & (truth <= found.high))


def _bare():
    """A build that comes without its source has its steps end at batches, and not at nodes."""
    programs = bed.artifact(bed.measure({"ready": {"rounds": 1}}), "build", "stock") / "bin"
    return {"bare": {"path": str(programs)}}


def _floors(seconds, neighbour=contextlib.nullcontext):
    experiments = {
        f"{name}, {build}": {"arms": SAME, "build": build, "workloads": work}
        | {"budget": seconds, "margin": "0%"}
        for build in ("stock", "bare")
        for name, work in (("decode", DECODE), ("prefill", PREFILL))
    }
    builds = _bare()
    with neighbour():
        tables = bed.measure(experiments, builds)
        print("A then B:", *(f"{bed.a_then_b(tables, ['stock'] * 2, 32):.3f}" for _ in range(4)))
    return tables["comparisons"][SHOWN]


def idle(seconds=30):
    """The interval of identical arms after a given time."""
    return _floors(seconds)


def bursty(seconds=60):
    return _floors(seconds, bed.bursty_neighbour)


def planted(tries=20):
    """A cost of 1% in one operation, with 30 s to find it."""
    cost = _cost_of(0.01)
    arms = {"a": {}, "b": _planted("steady", "operation", cost)}
    experiment = {"build": "planted", "arms": arms, "workloads": DECODE}
    tables = bed.measure(
        {f"try {n}": experiment | {"budget": 30, "margin": "0.3%"} for n in range(tries)}
    )
    leaders = tables["operations"].groupby("experiment").first()[["op", "verdict"]]
    found = _against_truth(tables, cost).set_index("experiment")
    found = found[[*SHOWN[3:], "truth", "inside", "verdict"]]
    return found.join(leaders, rsuffix=" of the first operation").reset_index()


def costs(tries=20):
    """Whether the interval holds a cost of 5%, however it comes, and 1 for identical arms."""
    cost = _cost_of(0.05)
    arms = {"a": {}, "none": {}} | {name: _planted(*how, cost) for name, how in COSTS.items()}
    experiment = {"build": "planted", "arms": arms, "workloads": DECODE, "rounds": 6, "warmup": 0}
    found = _against_truth(bed.measure({f"try {n}": experiment for n in range(tries)}), cost)
    wanted = {"truth": "mean", "ratio": "mean", "noise_floor": "median", "inside": "sum"}
    return found.groupby("arm", sort=False).agg(wanted).assign(tries=tries).reset_index()


def false_verdicts(tries=25, build="stock", neighbour=contextlib.nullcontext):
    """Four comparisons in each try, with no margin to hide behind."""
    experiment = {
        "arms": {name: {} for name in "abcde"},
        "workloads": DECODE,
        "rounds": 6,
        "margin": "0%",
        "build": build,
    }
    builds = _bare()
    with neighbour():
        found = bed.measure({f"try {n}": experiment for n in range(tries)}, builds)["comparisons"]
    missed = (found.low > 1) | (found.high < 1)
    verdicts = found.verdict.isin(["better", "worse"])
    return pd.DataFrame(
        [{"comparisons": len(found), "1 is outside": missed.sum(), "verdicts": verdicts.sum()}]
    )


def disturbed(tries=15):
    """False verdicts where they are likeliest: the coarser steps, beside the neighbour."""
    return false_verdicts(tries, "bare", bed.bursty_neighbour)


def layout(seconds=150):
    """Builds of the same code, whose CPU kernels are moved by some bytes."""
    with tempfile.TemporaryDirectory() as folder:
        builds = bed.shifted_builds(Path(folder))
        arms = {"a": {}, "the same": {}} | {name: {"build": name} for name in builds}
        experiment = {"arms": arms, "workloads": DECODE | PREFILL, "margin": "0%"}
        tables = bed.measure({"layout": experiment | {"budget": seconds}}, builds)
    rows = tables["operations"].query("share > 0.01")
    by_operation = rows.pivot_table("ratio", ["workload", "op", "shape"], "arm")
    print(by_operation.to_string(float_format="{:.3f}".format))
    return tables["comparisons"][SHOWN]


def bias(blocks=24):
    """Turns by steps against whole processes, on pairs that really differ.

    The two are measured in many short sets, since a real effect drifts with the machine.
    """
    pairs = {
        "repack off": {"args": ["--repack", "0"]},
        "Q8_0": {"model": "smol-q8_0"},
    }
    experiment = {"arms": {"a": {}} | pairs, "workloads": DECODE, "warmup": 0}
    modes = ["lockstep", "process"]
    sets = {
        f"{mode} {block}": experiment | {"mode": mode, "rounds": 6}
        for block in range(blocks)
        for mode in modes
    }
    samples = bed.measure(sets)["samples"]
    samples[["experiment", "block"]] = samples.experiment.str.split(expand=True)
    times = samples.assign(time=1 / samples.value).pivot_table(
        "time", ["experiment", "block"], "arm"
    )
    ratios = times.rdiv(times.a, axis=0).assign(a=1 / times.a).rename(columns={"a": "tokens/s"})
    steps, whole = ratios.loc["lockstep"], ratios.loc["process"]
    apart = steps / whole
    found = {"steps": steps.mean(), "processes": whole.mean(), "steps / processes": apart.mean()}
    return pd.DataFrame(found | {"standard error": apart.sem()}).reset_index()


def advice(tries=6):
    """The rounds that 6 rounds say will settle a tie, and what a set of so many then says."""
    experiment = {"arms": SAME, "workloads": DECODE, "margin": "0.8%"}
    first = bed.measure({f"try {n}": experiment | {"rounds": 6} for n in range(tries)})
    advised = first["comparisons"].set_index("experiment").rounds_needed.dropna()
    then = bed.measure({name: experiment | {"rounds": int(n)} for name, n in advised.items()})
    return then["comparisons"][[*SHOWN[3:], "verdict"]]


if __name__ == "__main__":
    every = (idle, bursty, planted, costs, false_verdicts, disturbed, layout, bias, advice)
    parts = {part.__name__: part for part in every}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(f"{__doc__}\nThe parts: {', '.join(parts)}")
    found = parts[sys.argv[1]](*map(int, sys.argv[2:]))
    print(found.to_string(index=False, float_format="{:.4f}".format))
