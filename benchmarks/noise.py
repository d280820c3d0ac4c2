"""How far verdicts can be trusted on this machine. Usage: noise.py spread|idle|bursty|planted|bias

Each part measures real llama.cpp through the workflow, beside its baseline in the same run.
"""

import contextlib
import math
import sys

import numpy as np
import pandas as pd

import bed

SAME = {"a": {}, "b": {}}
REPACK = {"a": {"args": ["--repack", "0"]}, "b": {}}
TYPES = {"a": {"model": "smol-q8_0"}, "b": {}}
DECODE = {"decode": {"generate": 32}}
SHORT = {"decode": {"generate": 16}}
TRIES = 20


def log_ratios(tables, experiments, workload="decode"):
    samples = tables["samples"]
    chosen = samples[samples.experiment.isin(experiments) & (samples.workload == workload)]
    values = chosen.pivot(index=["experiment", "round"], columns="arm", values="value")
    return np.log(values.b / values.a)


def spread():
    """The deviation of a round's ratio, scaled to equal wall time, and the interval after 60 s."""
    pairs = {"identical, 1 thread": (SAME, 1), "identical, 2 threads": (SAME, 2)}
    pairs |= {"repack, 1 thread": (REPACK, 1), "repack, 2 threads": (REPACK, 2)}
    tables = bed.measure(
        {
            f"{name}, {mode}": {"arms": arms, "threads": threads, "mode": mode, "workloads": DECODE}
            | {"margin": "0%", "rounds": {1: 22, 2: 28}[threads]}
            for name, (arms, threads) in pairs.items()
            for mode in ("lockstep", "process")
        }
    )
    rows = []
    for name in pairs:
        row = {"arms": name}
        for mode in ("lockstep", "process"):
            experiment = f"{name}, {mode}"
            found = tables["comparisons"].set_index("experiment").loc[experiment]
            row[f"{mode} sd %"] = 100 * log_ratios(tables, [experiment]).std()
            row[f"{mode} s"] = bed.seconds(tables, experiment)
            row[f"{mode} interval"] = f"{found.low:.3f} to {found.high:.3f}"
        time = math.sqrt(row["lockstep s"] / row["process s"])
        rows.append(row | {"share": row["lockstep sd %"] / row["process sd %"] * time})
    return pd.DataFrame(rows)


def _tries(arms, margin, tokens, budget, neighbour=contextlib.nullcontext):
    """Separate comparisons with `rounds: auto`, and each again as all of A and then all of B."""
    experiment = {"arms": arms, "threads": 1, "margin": margin}
    experiment |= {"budget": budget, "workloads": {"decode": {"generate": tokens}}}
    bed.measure({"ready": {"rounds": 1}})
    with neighbour():
        tables = bed.measure({f"try {n}": experiment for n in range(TRIES)})
        builds = [arm.get("build", "stock") for arm in arms.values()]
        sequential = pd.Series([bed.a_then_b(tables, builds, tokens) for _ in range(TRIES)])
    found, limit = tables["comparisons"], float(margin.rstrip("%")) / 100
    counts = {v: (found.verdict == v).sum() for v in ("better", "worse", "tie", "inconclusive")}
    bare = {"better": (sequential > 1 + limit).sum(), "worse": (sequential < 1 - limit).sum()}
    bare |= {"tie": TRIES - sum(bare.values()), "inconclusive": 0}
    warned = tables["warnings"].warning.astype(str).str.startswith("contention: other").sum()
    print(f"median rounds {found.rounds.median():g}; {warned} warned of other processes")
    return pd.DataFrame(
        {
            "method": name,
            **verdicts,
            "lowest": ratios.min(),
            "median": ratios.median(),
            "highest": ratios.max(),
        }
        for name, verdicts, ratios in (
            ("llama-assay", counts, found.ratio),
            ("A then B", bare, sequential),
        )
    )


def idle():
    return _tries(SAME, "2%", 8, "16s")


def bursty():
    return _tries(SAME, "2%", 8, "20s", bed.bursty_neighbour)


def planted():
    return _tries({"a": {}, "b": {"build": "planted"}}, "1%", 16, "40s")


def bias(process_rounds=40):
    """Both modes on pairs that really differ."""
    rounds = {"lockstep": 16, "process": int(process_rounds)}
    workloads = SHORT | {"prefill": {"prompt": 24}}
    tables = bed.measure(
        {
            f"{name}, {mode}": {
                "arms": arms,
                "threads": 1,
                "mode": mode,
                "rounds": count,
                "workloads": workloads,
            }
            for name, arms in (("repack on/off", REPACK), ("Q4_0/Q8_0", TYPES))
            for mode, count in rounds.items()
        }
    )
    return tables["comparisons"][["experiment", "workload", "rounds", "ratio", "low", "high"]]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (spread, idle, bursty, planted, bias)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    print(parts[sys.argv[1]](*sys.argv[2:]).to_string(index=False, float_format="{:.3f}".format))
