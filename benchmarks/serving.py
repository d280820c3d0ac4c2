"""How well servers are timed in turns. Usage: serving.py identical | agreement [ROUNDS]

`identical` gives two equal servers 2 minutes. `agreement` times two real pairs in turns, and then
as whole processes for three times as many rounds.
"""

import sys

import bed

CHAT = {"requests": 6, "concurrency": 3, "prompt": 48, "generate": {"min": 16, "max": 32}}
USUAL = {"driver": "server", "workloads": {"chat": CHAT}, "threads": 2}
METRICS = ("throughput", "ttft_p50", "e2e_p50", "itl_p50")
SHOWN = ["experiment", "arm", "metric", "rounds", "ratio", "low", "high"]


def show(tables):
    print(tables["comparisons"][SHOWN].round(3))
    print(tables["experiments"][["experiment", "mode"]])


def identical():
    arms = {"a": {}, "b": {}}
    return {"identical": USUAL | {"arms": arms, "budget": "2min", "margin": "0.1%"}}


def agreement(rounds="12"):
    pairs = {"weights": {"args": ["--no-repack"]}, "attention": {"args": ["-fa", "off"]}}
    ways = {"lockstep": int(rounds), "process": 3 * int(rounds)}
    return {
        f"{name}, {mode}": USUAL | {"arms": {"a": {}, name: arm}, "mode": mode, "rounds": count}
        for name, arm in pairs.items()
        for mode, count in ways.items()
    }


if __name__ == "__main__":
    parts = {"identical": identical, "agreement": agreement}
    if not sys.argv[1:] or sys.argv[1] not in parts:
        sys.exit(__doc__)
    show(bed.measure(parts[sys.argv[1]](*sys.argv[2:]), metrics=METRICS))
