"""Frida against gdb, counting the same entries of real llama.cpp. Usage: tracers.py [TOKENS]

Both times are of the whole command, with the tracer's start.
"""

import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import bed
from llama_assay.llamacpp import bench, graphs, kernels
from llama_assay.stages.dispatch.counts import Request, Timeline
from llama_assay.system import environment, locks, process
from llama_assay.system.process import Command


def with_frida(argv, folder):
    request = Request(argv=argv, env={}, symbols=kernels.KERNELS, marks=graphs.MARKS, folder=folder)
    request.write(asked := Path(folder, "request.json"))
    answer = Path(folder, "answer.json")
    tracer = (sys.executable, "-m", "llama_assay.stages.dispatch.tracer", str(asked), str(answer))
    with environment.for_frida() as env:
        seconds = process.run(Command(tracer, env)).seconds
    return sum((Counter(each.hits) for each in Timeline.read(answer).stretches), Counter()), seconds


def with_gdb(argv, symbols):
    """Breakpoints that are ignored, gdb's cheapest way to count, on the entered kernels alone."""
    steps = ["set displaced-stepping off", "tbreak llama_backend_init", "run"]
    for symbol in symbols:
        steps += [f"break *{symbol}", "ignore $bpnum 2000000000"]
    steps = ["set breakpoint pending on", *steps, "continue", "info breakpoints"]
    command = [
        "gdb",
        "-batch",
        *(word for step in steps for word in ("-ex", step)),
        "--args",
        *argv,
    ]
    began = time.perf_counter()
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    hits = map(int, re.findall(r"already hit (\d+) time", said))
    return Counter(dict(zip(symbols, hits, strict=True))), time.perf_counter() - began


def main(tokens=8):
    program, _, model = bed.llama_bench(bed.measure({"ready": {"rounds": 1}}), "stock")
    argv = (program, *bench.arguments(model, 0, int(tokens)), "-t", "1", "--no-warmup")
    with locks.hold_machine(print, alone=True), tempfile.TemporaryDirectory() as folder:
        ours, our_seconds = with_frida(argv, folder)
        theirs, their_seconds = with_gdb(argv, list(ours))
    print(f"Frida: {ours.total():,} entries in {our_seconds:.2f} s")
    print(f"gdb: {theirs.total():,} entries in {their_seconds:.1f} s")
    print(f"{their_seconds / our_seconds:.0f} times; the counts are equal: {ours == theirs}")


if __name__ == "__main__":
    main(*sys.argv[1:])
