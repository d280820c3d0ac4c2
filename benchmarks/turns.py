"""Tune lockstep: turn length, pinning and warm-up, on repack off against on, in decode.

Every setting gets one round in turn, so that all see the same machine. Usage: turns.py [ROUNDS]
"""

import os
import sys
from collections import defaultdict

import numpy as np

import bed
from llama_assay.llamacpp import bench
from llama_assay.stages.measure import lockstep
from llama_assay.system import locks, process
from llama_assay.system.process import Command

TOKENS = 64
ARMS = (["--repack", "0"], ["--repack", "1"])
# Threads, turn in seconds (None: whole processes), all on one CPU, llama-bench's own warm-up.
SETTINGS = [
    (1, None, False, True),
    (1, 0.025, False, True),
    (1, 0.010, True, True),
    (1, 0.025, True, True),
    (1, 0.025, True, False),
    (1, 0.100, True, True),
    (2, None, False, True),
    (2, 0.010, False, True),
    (2, 0.025, False, True),
    (2, 0.100, False, True),
]


def one_round(command, setting, expected, order):
    threads, turn, pinned, warm = setting
    flags = ["-t", str(threads), *([] if warm else ["--no-warmup"])]
    commands = [Command((*command, *flags, *ARMS[arm]), {}) for arm in order]
    if turn is None:
        results = (bench.read_result(process.run(each).stdout, 0, TOKENS) for each in commands)
        seconds = [result.seconds for result in results]
    else:
        cpus = (max(os.sched_getaffinity(0)),) if pinned else ()
        participants = [
            lockstep.Participant(command, expected[arm], cpus)
            for command, arm in zip(commands, order, strict=True)
        ]
        seconds = [ran for _, ran in lockstep.run(participants, turn)]
    return [seconds[order.index(arm)] for arm in range(2)]


def main(rounds=16):
    program, _, model = bed.llama_bench(bed.measure({"ready": {"rounds": 1}}), "stock")
    command = [program, *bench.arguments(model, 0, TOKENS)]
    times = defaultdict(list)
    with locks.hold_machine(print, alone=True):
        for number in range(int(rounds)):
            for setting in SETTINGS:
                expected = np.median(
                    times[setting] or times[setting[0], None, False, True] or [[1, 1]], axis=0
                )
                times[setting].append(
                    one_round(command, setting, expected, [number % 2, 1 - number % 2])
                )
    print("threads  turn     pinned  warm-up  ratio  spread  tokens/s")
    for (threads, turn, pinned, warm), seconds in times.items():
        off, on = np.array(seconds).T
        ratios, name = np.log(off / on), f"{turn * 1000:.0f} ms" if turn else "process"
        print(
            f"{threads:<8} {name:8} {pinned!s:7} {warm!s:8} {np.exp(np.median(ratios)):.3f}  "
            f"{ratios.std(ddof=1):6.1%}  {TOKENS / np.median(on):.1f}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
