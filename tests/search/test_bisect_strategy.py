"""The strategy of a bisection, on simulated histories with the real interval."""

import itertools
import random

import pytest

from llama_assay.search.bisect.strategy import Bisection, Broken, Loss
from llama_assay.verdicts.totals import ratio_of_totals

LAST = 100


class Simulated:
    def __init__(
        self, steps, seed, noise=0.03, broken=(), changes_code=range(LAST + 1), reverted=()
    ):
        self.reverted = dict(reverted)
        self.steps, self.noise, self.broken, self.changes_code = steps, noise, broken, changes_code
        self.chance, self.built, self.timed = random.Random(seed), set(), []

    def identical(self, older, newer):
        self.built |= {older, newer}
        for place in (place for place in (older, newer) if place in self.broken):
            raise Broken(place, "it does not build")
        return not any(older < place <= newer for place in self.changes_code)

    def reverts(self, later, earlier):
        return self.reverted.get(earlier) == later

    def losses(self, trial):
        if trial.effort > 3:
            return None
        self.timed.append(trial)
        rounds, times = 8 * 3**trial.effort, []
        for place in trial.places:
            level = 1
            for where, step in self.steps.items():
                level *= 1 + step * (where <= place)
            times.append([level * self.chance.lognormvariate(0, self.noise) for _ in range(rounds)])
        found = (ratio_of_totals(b, a, 0.05) for a, b in itertools.pairwise(times))
        return [Loss(each.value, each.low, each.high) for each in found]

    def search(self):
        bisection = Bisection(self, 0.02, set())
        ends, found = bisection.search(LAST)
        self.levels = bisection.levels
        return [(each.older, each.newer, each.status) for each in found or [ends]]


def test_a_step_is_named_exactly_with_few_builds():
    places = [random.Random(seed).randint(1, LAST) for seed in range(200)]
    histories = [Simulated({place: 0.05}, seed) for seed, place in enumerate(places)]
    right = [
        h.search() == [(p - 1, p, "confirmed")] for h, p in zip(histories, places, strict=True)
    ]
    assert sum(right) >= 196
    assert sum(len(history.built) for history in histories) < 10 * 200


def test_no_step_yields_no_culprit():
    found = [Simulated({}, seed).search() for seed in range(300)]
    assert not [each for each in found if each[0][2] == "confirmed"]
    assert found.count([(0, LAST, "no change")]) >= 294


@pytest.mark.parametrize("seed", range(10))
def test_a_small_culprit_is_found_beside_a_large_one_and_a_gain(seed):
    found = Simulated({10: 0.05, 40: -0.01, 70: 0.3, 71: 0.06}, seed).search()
    assert found == [(9, 10, "confirmed"), (69, 70, "confirmed"), (70, 71, "confirmed")]


@pytest.mark.parametrize("seed", range(10))
def test_a_drift_blames_no_commit_and_hides_no_step(seed):
    drift = dict.fromkeys(range(1, LAST + 1), 0.001)
    assert Simulated(drift, seed).search() == [(0, LAST, "drift")]
    found = Simulated(drift | {90: 0.06}, seed).search()
    assert [each for each in found if each[2] != "drift"] == [(89, 90, "confirmed")]


def test_a_drift_is_not_claimed_where_one_commit_would_fit():
    class Recorded(Simulated):
        def losses(self, trial):
            halves = [Loss(1, 0.993, 1.007), Loss(1.019, 1.012, 1.026)]
            if trial.effort < 4:
                return halves if trial.places[2:] else [Loss(1.028, 1.019, 1.037)]
            return None

    assert Recorded({}, 0).search() == [(0, LAST, "unresolved")]


def test_a_late_crash_costs_no_other_culprit():
    class Crashing(Simulated):
        def losses(self, trial):
            if trial.fresh and 70 in trial.places:
                raise Broken(70, "it timed out")
            return super().losses(trial)

    found = Crashing({10: 0.1, 70: 0.1}, 0).search()
    assert found == [(9, 10, "confirmed"), (69, 70, "unconfirmed")]


def test_broken_commits_are_skipped_and_a_hidden_culprit_is_a_range():
    beside = Simulated({80: 0.1}, 0, broken=range(30, 70))
    assert beside.search() == [(79, 80, "confirmed")]
    assert len(beside.built) < 14
    assert Simulated({50: 0.1}, 0, broken=range(49, 53)).search() == [(48, 53, "range")]


def test_identical_programs_are_never_timed():
    history = Simulated({37: 0.1}, 0, changes_code=[37])
    assert history.search() == [(36, 37, "confirmed")]
    assert {trial.places for trial in history.timed} == {(0, LAST), (36, 37)}
    assert history.timed[-1].fresh
    assert history.levels[36].value == 1
    assert history.levels[LAST].value == pytest.approx(1.1, abs=0.03)


def test_noise_that_hides_the_ends_is_no_answer():
    found = [Simulated({50: 0.02}, seed, noise=0.25).search() for seed in range(40)]
    assert found.count([(0, LAST, "unconfirmed")]) >= 32


def test_an_undone_loss_is_called_undone_and_the_lasting_one_is_named():
    named = 0
    for seed in range(200):
        chance = random.Random(seed)
        lasting, *pairs = chance.sample(range(1, LAST + 1), 5)
        steps, reverted = {lasting: chance.uniform(0.05, 0.12)}, {}
        # A revert that does not say so shows only by its size.
        says_so = seed % 4 < 2
        for loss, gain in (sorted(pairs[:2]), sorted(pairs[2:]))[: 1 + seed % 2]:
            steps[loss] = chance.uniform(0.05 if says_so else 0.17, 0.4)
            steps[gain], reverted[loss] = 1 / (1 + steps[loss]) - 1, gain
        found = Simulated(steps, seed, reverted=reverted if says_so else {}).search()
        confirmed = {newer for _, newer, status in found if status == "confirmed"}
        assert not (confirmed and confirmed <= reverted.keys()), (seed, steps, found)
        named += lasting in confirmed
    print(named)
    assert named >= 190


def test_a_revert_that_says_so_settles_which_of_two_equal_losses_is_undone():
    history = Simulated({20: 0.2, 40: 0.2, 70: 1 / 1.2 - 1}, 0, reverted={20: 70})
    assert history.search() == [(19, 20, "undone"), (39, 40, "confirmed")]
