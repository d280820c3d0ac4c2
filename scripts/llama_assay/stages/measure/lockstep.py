"""Turns by time: the arms of a round take short turns on the CPU, so that they share its drift."""

import contextlib
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

import psutil

from llama_assay.llamacpp.bench import RESULT_LINE, START_LINE
from llama_assay.system.native import os_side
from llama_assay.system.process import Child, Command, Finished

TURN_SECONDS = 0.025
_LOOKBACK = 4096
_WAKING_SECONDS = 0.0002
_ASLEEP = (psutil.STATUS_SLEEPING, psutil.STATUS_DISK_SLEEP)


@dataclass(frozen=True)
class Participant:
    command: Command
    expected_seconds: float
    cpus: tuple[int, ...] = ()
    """Where to move it once it is at its start line, with its threads already counted."""


class Dropout(Exception):
    """A process ended before its result, which spoils the round for all."""

    def __init__(self, position: int, finished: Finished) -> None:
        super().__init__(position)
        self.position = position
        self.finished = finished


class _LineSeen:
    """Whether a line has appeared in a growing output."""

    def __init__(self, line: re.Pattern[bytes], output: bytearray) -> None:
        self._line, self._output, self._searched, self._seen = line, output, 0, False

    def __call__(self) -> bool:
        if not self._seen and len(self._output) > self._searched:
            start = max(0, self._searched - _LOOKBACK)
            self._seen = self._line.search(self._output, start) is not None
            self._searched = len(self._output)
        return self._seen


class _Runner:
    def __init__(self, position: int, participant: Participant, child: Child) -> None:
        self._position, self._participant, self.child = position, participant, child
        self._at_result = _LineSeen(RESULT_LINE, child.stdout)
        self._began = 0.0
        self.seconds: float | None = None

    def come_to_start(self) -> None:
        if not self.child.watch(_LineSeen(START_LINE, self.child.stderr)):
            raise self._dropout("printed no start line, which lockstep needs; set mode: process")
        self._began = self.child.seconds
        self.child.pause()
        if self._participant.cpus and self.child.alive:
            os_side.pin(self.child.pid, self._participant.cpus)

    def take_turn(self, seconds: float) -> None:
        self.child.resume()
        self.child.watch(self._at_result, seconds)
        # A sleep would pass while it is stopped, and so cost it nothing.
        while self.child.alive and not self._at_result() and self._is_asleep():
            self.child.watch(self._at_result, _WAKING_SECONDS)
        # It stays stopped after its result too: its exit would run into another's turn.
        self.child.pause()
        if self._at_result():
            self.seconds = self.child.seconds - self._began
        elif not self.child.alive:
            raise self._dropout("exited 0 without a result")

    def _is_asleep(self) -> bool:
        """By its main thread. A prefix that waits for it is always so, and gets one long turn."""
        return psutil.Process(self.child.pid).status() in _ASLEEP

    def _dropout(self, fault: str) -> Dropout:
        finished = self.child.finish()
        return Dropout(self._position, replace(finished, fault=finished.fault or fault))


def run(
    participants: Sequence[Participant], turn_seconds: float = TURN_SECONDS
) -> list[tuple[Finished, float]]:
    """Each with the seconds that it ran. Turns follow the expected times, so all end together."""
    typical = statistics.geometric_mean(each.expected_seconds for each in participants)
    turns = [turn_seconds * each.expected_seconds / typical for each in participants]
    with contextlib.ExitStack() as children:
        runners = []
        for position, participant in enumerate(participants):
            child = children.enter_context(Child(participant.command))
            runners.append(_Runner(position, participant, child))
            runners[-1].come_to_start()
        while any(runner.seconds is None for runner in runners):
            for runner, turn in zip(runners, turns, strict=True):
                if runner.seconds is None:
                    runner.take_turn(turn)
        return [(runner.child.finish(), runner.seconds or 0.0) for runner in runners]
