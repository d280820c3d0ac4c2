"""The row of an arm whose output is what a pattern matches, in an untimed run and in the timed."""

import itertools
from collections.abc import Sequence

from llama_assay.drivers.runner import KEPT_CHARACTERS, matches, shortened
from llama_assay.stages.measure.samples import Measurement
from llama_assay.stages.output import SAME, UNCHECKED, WRONG
from llama_assay.stages.probe.run import read_probe
from llama_assay.store.keys import Ref
from llama_assay.store.results import Results

Printed = list[Sequence[str]]
"""The matches, for each run."""


def printed(pattern: str, probe: Ref, results: Results) -> Printed:
    return [matches(pattern, run.output) for run in read_probe(probe, results).runs]


def under_timing(
    pattern: str, measurement: Measurement, arm: int, like: Printed | None = None
) -> list[set[tuple[str, ...]]] | None:
    """All that an arm has printed in each run. None if the set has not kept enough to tell.

    A set that was timed with another pattern has the end of each output, with standard error first.
    So matches that are those of `like` in another order count as those.
    """
    found = []
    for run in range(len(measurement.rounds[0].runs)):
        readings = [each.readings[arm] for each in measurement.tries_of_run(run)]
        if measurement.pattern == pattern:
            found.append({reading.printed or () for reading in readings})
        elif all(len(reading.said) < KEPT_CHARACTERS for reading in readings):
            usual = like[run] if like else ()
            said = (matches(pattern, reading.said) for reading in readings)
            found.append({shortened(usual if sorted(s) == sorted(usual) else s) for s in said})
        else:
            return None
    return found


def compare(
    pattern: str,
    ours: Printed,
    theirs: Printed,
    our_timed: Sequence[set[tuple[str, ...]]] = (),
    their_timed: Sequence[set[tuple[str, ...]]] = (),
) -> tuple[str, str]:
    """The output, and the reason for it."""
    if not all(any(matched) for matched in theirs):
        return UNCHECKED, f"the baseline prints nothing that matches {pattern}"
    for expected, timed in zip(map(shortened, theirs), their_timed, strict=False):
        for other in timed - {expected}:
            return UNCHECKED, f"the baseline differs from itself: it {_differs(other, expected)}"
    for found, matched in zip(ours, theirs, strict=True):
        if list(found) != list(matched):
            return WRONG, _differs(found, matched)
    for expected, timed in zip(map(shortened, theirs), our_timed, strict=False):
        for other in sorted(timed - {expected}):
            return WRONG, f"while it was timed, it {_differs(other, expected)}"
    return SAME, ""


def _differs(ours: Sequence[str], theirs: Sequence[str]) -> str:
    pairs = itertools.zip_longest(ours, theirs)
    found, expected = next(pair for pair in pairs if pair[0] != pair[1])
    return f"printed {found or 'nothing'}, not {expected or 'nothing'}"[:400]
