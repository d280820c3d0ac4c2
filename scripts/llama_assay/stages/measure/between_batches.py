"""Turns for servers, and for programs that time themselves. The arm that is behind is next."""

import contextlib
import os
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

from llama_assay.drivers.base import Reading
from llama_assay.drivers.turns import Turns
from llama_assay.stages.measure.pilots import Abilities
from llama_assay.stages.measure.starts import Starts

# In milliseconds. The first batch of a turn finds the caches cold, and more so after other weights.
TURN, BESIDE_OTHER_WEIGHTS = 40, 150


def _turns(
    starts: Starts, run: int, arm: int, number: int, orders: Mapping[str, object]
) -> Turns[Reading]:
    start = replace(starts.start(run, arm), rivals=starts.arm_count - 1)
    with starts.command(start, run, arm, number, {"batches": os.getpid(), **orders}) as command:
        finished = yield from starts.runner.driver.in_turns(command, start)
    return starts.read(finished, run, arm)


def try_turns(starts: Starts, run: int, able: Abilities) -> dict[int, Reading]:
    """Each arm by itself. `able` gets what is learned."""
    readings = {}
    for arm in range(starts.arm_count):
        turns, work = _turns(starts, run, arm, 0, {"turn": TURN, "pilot": 1}), 0
        with contextlib.closing(turns):
            while arm not in readings:
                try:
                    stop = next(turns)
                except StopIteration as end:
                    readings[arm] = end.value
                else:
                    work, able.device_shares[run, arm] = stop
        able.step_counts[run, arm] = work
        if not work:
            able.why_no_steps = (
                "the hook sees none of a program's batches, or it ends within one turn"
            )
    return readings


def run_in_turns(
    starts: Starts,
    run: int,
    order: Sequence[int],
    number: int,
    able: Abilities,
    orders: Mapping[str, object],
) -> dict[int, Reading]:
    """They start one after the other, so that each has the machine to itself while it loads."""
    readings, chance = dict[int, Reading](), random.Random()
    with contextlib.ExitStack() as running:
        turns = {
            arm: running.enter_context(contextlib.closing(_turns(starts, run, arm, number, orders)))
            for arm in order
        }
        done = {arm: float(place - len(order)) for place, arm in enumerate(order)}
        while done:
            arm = min(done, key=lambda each: (done[each], chance.random()))
            try:
                done[arm] = next(turns[arm]).work / able.step_counts[run, arm]
            except StopIteration as end:
                readings[arm] = end.value
                del done[arm]
    return readings
