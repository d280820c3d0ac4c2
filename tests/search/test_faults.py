"""The search for a fault that may show in only some runs, on simulated histories."""

import random

import pytest

from llama_assay.search.bisect.faults import FailsAnyway, FaultSearch
from llama_assay.search.bisect.strategy import Broken

LAST = 100


def searched(first, rate, seed, tries=1, broken=()):
    chance, asked = random.Random(seed), []

    def fails(_, place, number):
        if place in broken:
            raise Broken(place, "unchecked")
        asked.append(place)
        return place >= first and chance.random() < rate

    return FaultSearch(fails, {}).search(LAST, tries), asked


@pytest.mark.parametrize(
    ("first", "ends"), [(1, (0, 1)), (77, (76, 77)), (64, (62, 64)), (LAST, (99, LAST))]
)
def test_a_steady_fault_takes_few_tries(first, ends):
    found, asked = searched(first, 1, 0, broken=(50, 63))
    assert (found.older, found.newer) == ends
    assert found.shown_in is not None
    assert len(asked) < 30


@pytest.mark.parametrize("rate", [0.25, 0.5, 0.8])
def test_a_fault_of_some_runs_is_laid_to_its_own_commit(rate):
    found = {seed: searched(1 + seed % LAST, rate, seed, tries=30)[0] for seed in range(300)}
    proven = {seed: each for seed, each in found.items() if each and each.shown_in is not None}
    right = sum(each.newer == 1 + seed % LAST for seed, each in proven.items())
    assert right >= 285
    assert len(proven) - right <= 6


def test_a_fault_that_the_good_commit_has_too_blames_none():
    for seed in range(100):
        with pytest.raises(FailsAnyway):
            searched(0, 0.5, seed, tries=30)
