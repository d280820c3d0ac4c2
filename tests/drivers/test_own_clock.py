"""A program that stops itself between batches, with a script in the place of the hook."""

import sys
import threading
import time

import pytest

from llama_assay.drivers.turns import OwnClock, Stopping
from llama_assay.errors import StageError
from llama_assay.llamacpp import batched
from llama_assay.system.process import Child, Command

STOPPING = """
import os, signal, time
for work in (3, 7):
    now = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
    os.write(2, f"before\\n@turn {work} {now} 0\\n".encode())
    os.kill(os.getpid(), signal.SIGSTOP)
"""


def test_its_clock_stands_still_while_it_does():
    with Child(Command((sys.executable, "-c", STOPPING), {})) as child:
        stopping, works = Stopping(child), []
        for stop in stopping.watch():
            before = stopping.clock.now()
            time.sleep(0.01)
            assert stopping.clock.now() == before
            works.append(stop.work)
        assert (works, child.finish().stderr) == ([3, 7], "before\nbefore\n")
    assert time.clock_gettime(time.CLOCK_MONOTONIC) - stopping.clock.now() >= 0.02


def test_no_request_falls_due_during_a_stop():
    clock = OwnClock()
    clock.stop(time.clock_gettime(time.CLOCK_MONOTONIC))
    waiting = threading.Thread(
        target=clock.wait_until, args=(clock.now() + 0.01, threading.Event())
    )
    waiting.start()
    waiting.join(0.2)
    assert waiting.is_alive()
    clock.resume()
    waiting.join()


def test_a_batched_row_that_did_not_fit_or_is_of_other_work_is_no_sample():
    row = '{"n_kv_max": 9, "pp": 4, "tg": 0, "pl": 2, "speed_pp": 8.0, "speed_tg": -nan}'
    assert batched.read_result(row, 4, 0, 2)["speed_pp"] == 8
    for output, sequences in (("", 2), (row, 3)):
        with pytest.raises(StageError):
            batched.read_result(output, 4, 0, sequences)
