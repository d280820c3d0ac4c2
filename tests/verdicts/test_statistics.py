import itertools
import math
import random
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import quantile_test, ttest_1samp, ttest_rel

from llama_assay.verdicts import gate, order, stopping
from llama_assay.verdicts.interval import Estimate, fixed_rank, median
from llama_assay.verdicts.paired import mean_difference
from llama_assay.verdicts.totals import mean
from llama_assay.verdicts.verdict import corrected, rounds_needed, settled, verdict

LOOKS = (*(n for n in stopping.EARLY_STOPS if n < stopping.MOST_ROUNDS), stopping.MOST_ROUNDS)
RATIO = stopping.Quantity(run=0, value_name="speed", arm=1, baseline=0)


def at_a_look(values, look):
    """As `rounds: auto` has them."""
    error_rate = stopping.EARLY_STOPS.get(look, stopping.AT_THE_END)
    return stopping.Samples(values, lambda run: error_rate, ["speed"])


def fixed(*arms, rates=("speed",)):
    return stopping.Samples(lambda run, value_name, arm: arms[arm], lambda run: 0.05, rates)


@given(st.lists(st.floats(0.1, 10), min_size=6, max_size=80))
def test_the_interval_of_a_median_is_scipys(values):
    ours = median(values, fixed_rank(len(values), 0.05))
    assert (ours.low, ours.high) == tuple(quantile_test(values).confidence_interval(0.95))


def test_five_rounds_have_no_interval_and_no_verdict():
    ratio = fixed([1] * 5, [9] * 5).estimate(RATIO)
    assert (ratio.low, verdict(ratio, 0.02, "higher")) == (None, "inconclusive")


def test_a_ratio_is_of_total_times_whichever_way_the_metric_points():
    speeds = [[100] * 10, [110] * 9 + [5]]
    seconds = [[1 / speed for speed in arm] for arm in speeds]
    slower = sum(seconds[1]) / sum(seconds[0])
    assert fixed(*speeds).estimate(RATIO).value == pytest.approx(1 / slower)
    assert fixed(*seconds, rates=()).estimate(RATIO).value == pytest.approx(slower)
    assert verdict(fixed(*speeds).estimate(RATIO), 0.02, "higher") == "inconclusive"


def test_an_arms_own_level_counts_its_stalls_too():
    values = [3.1, 2.4, 2.9, 3.6, 2.2, 3.0]
    found = mean(values, 0.05, of_rates=False)
    expected = ttest_1samp(values, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected))
    stalling = mean([110] * 9 + [5], 0.05, of_rates=True)
    assert stalling.value == pytest.approx(10 / (9 / 110 + 1 / 5))
    assert gate.outcome(gate.Limit(kind="min", value=100), stalling) == "undetermined"


NOISES = {
    "normal": lambda chance: chance.gauss(0, 0.05),
    "stalls": lambda chance: (
        chance.gauss(0, 0.01) - (chance.random() < 0.2) * chance.expovariate(1)
    ),
}


def simulate(chance, noise, effect, margin, arms=2):
    """Verdicts of an experiment that stops as `rounds: auto` does."""
    data = [
        [math.exp(noise(chance)) * (effect if arm else 1) for _ in range(30)] for arm in range(arms)
    ]
    quantities = [
        stopping.Quantity(run=0, value_name="speed", arm=n, baseline=0, claims=arms - 1)
        for n in range(1, arms)
    ]
    for look in LOOKS:

        def values(run, value_name, arm, look=look):
            return data[arm][:look]

        if (samples := at_a_look(values, look)).is_settled(0, quantities, margin):
            break
    return [verdict(samples.estimate(q), margin, "higher") for q in quantities]


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("arms", [2, 5])
def test_the_stopping_rule_holds_its_error_rate(noise, arms):
    """With no margin to hide behind. 4,000 trials put 5% within 0.7 points."""
    chance = random.Random(1)
    trials = [simulate(chance, NOISES[noise], 1, 0, arms) for _ in range(4000)]
    assert 0 < sum(set(found) != {"inconclusive"} for found in trials) / 4000 < 0.055


@pytest.mark.parametrize(
    ("value", "reach", "expected"),
    [(1.03, 0.012, True), (1.03, 0.02, False), (1.019, 0.003, True), (1.015, 0.01, False)],
)
def test_an_effect_near_the_margin_is_settled_once_it_is_known_well(value, reach, expected):
    assert settled(Estimate(12, value, value - reach, value + reach), 0.02) == expected


@pytest.mark.parametrize("rounds", [6, "auto"])
def test_forty_identical_cells_show_a_difference_in_at_most_one_run_of_twenty(rounds):
    """Eight workloads and six arms, with no margin. Uncorrected, many runs show one."""
    chance, runs = random.Random(3), 400
    cells = [
        stopping.Quantity(run=run, value_name="speed", arm=arm, baseline=0)
        for run in range(8)
        for arm in range(1, 6)
    ]
    alone = together = 0
    for _ in range(runs):
        data = [
            [[chance.uniform(800, 1200) for _ in range(30)] for _ in range(6)] for _ in range(8)
        ]
        for look in LOOKS if rounds == "auto" else [rounds]:

            def values(run, value_name, arm, look=look, data=data):
                return data[run][arm][:look]

            samples = at_a_look(values, look)
            samples = samples if rounds == "auto" else replace(samples, error_rate=lambda run: 0.05)
            if all(samples.is_settled(run, cells, 0, cells) for run in range(8)):
                break
        found = {c: verdict(samples.estimate(c), 0, "higher") for c in cells}
        alone += set(found.values()) != {"inconclusive"}
        together += any(
            corrected(word, samples.jointly(cell, 40)) != "inconclusive"
            for cell, word in found.items()
            if word != "inconclusive"
        )
    print(f"{rounds} rounds: {alone} of {runs} runs by themselves, {together} corrected")
    assert alone / runs > 0.3
    assert together / runs <= 0.05


def test_a_real_slowdown_is_found_and_never_called_a_tie():
    chance = random.Random(2)
    found = {
        name: Counter(simulate(chance, noise, 0.94, 0.01)[0] for _ in range(500))
        for name, noise in NOISES.items()
    }
    assert found["normal"]["worse"] > 450
    assert found["normal"]["tie"] == found["stalls"]["tie"] == found["normal"]["better"] == 0


@pytest.mark.parametrize(
    ("median", "low", "high", "higher", "lower"),
    [
        (1.01, 1.005, 1.02, "tie", "tie"),
        (1.03, 1.001, 1.05, "better", "worse"),
        (0.97, 0.95, 0.999, "worse", "better"),
        (1.015, 1.001, 1.03, "inconclusive", "inconclusive"),
        (1.2, 0.99, 1.3, "inconclusive", "inconclusive"),
    ],
)
def test_verdicts(median, low, high, higher, lower):
    ratio = Estimate(10, median, low, high)
    assert (verdict(ratio, 0.02, "higher"), verdict(ratio, 0.02, "lower")) == (higher, lower)


def test_an_interval_twice_as_wide_takes_four_times_the_rounds():
    assert rounds_needed(Estimate(10, 1.0, 0.75, 1.25), 0.125) == 90
    assert rounds_needed(Estimate(10, 1.0, 0.5, 1.5), 0.125) == 360
    assert rounds_needed(Estimate(10, 1.25, 0.9375, 1.5625), 0.02) == 36


@pytest.mark.parametrize(
    ("kind", "value", "better", "found", "outcome"),
    [
        ("uplift", 0.05, "higher", (1.1, 1.06, 1.2), "pass"),
        ("uplift", 0.05, "higher", (1.1, 1.0, 1.2), "undetermined"),
        ("uplift", 0.05, "higher", (1.04, 1.0, 1.2), "fail"),
        ("uplift", 0.0, "higher", (1.0, 1.0, 1.0), "fail"),
        ("uplift", 0.0, "higher", (0.933, None, None), "fail"),
        ("uplift", 0.0, "higher", (2.0, None, None), "undetermined"),
        ("uplift", 0.05, "lower", (0.9, 0.85, 0.94), "pass"),
        ("min_ratio", 0.98, "higher", (0.97, 0.9, 0.99), "undetermined"),
        ("max_ratio", 1.1, "lower", (1.3, 1.2, 1.4), "fail"),
        ("min", 12, "higher", (13, 12, 14), "pass"),
    ],
)
def test_gate_outcomes(kind, value, better, found, outcome):
    assert (
        gate.outcome(gate.Limit(kind=kind, value=value, better=better), Estimate(8, *found))
        == outcome
    )


def test_a_ratio_that_misses_an_uplift_does_not_stop_early():
    quantity = stopping.Quantity(
        run=0, value_name="speed", arm=1, baseline=0, limit=gate.Limit(kind="uplift", value=0)
    )
    data = [[1] * 8, [0.99] * 5 + [1.01] * 3]
    assert not fixed(*data).is_settled(0, [quantity], 0.02)


@given(st.integers(2, 7), st.integers())
def test_orders_are_balanced(arms, seed):
    size = arms * (1 + arms % 2)
    rounds = list(itertools.islice(order.orders(arms, seed), size))
    places = Counter(item for row in rounds for item in enumerate(row))
    followers = Counter(pair for row in rounds for pair in itertools.pairwise(row))
    assert (len(places), set(places.values())) == (arms**2, {size // arms})
    assert (len(followers), set(followers.values())) == (arms * (arms - 1), {size // arms})
    assert rounds[1::2] == [row[::-1] for row in rounds[::2]]
    assert rounds == list(itertools.islice(order.orders(arms, seed), size))


def test_the_paired_interval_is_scipys():
    ours, theirs = [3.1, 2.4, 2.9, 3.6, 2.2], [3.0, 2.45, 2.7, 3.4, 2.1]
    mean, reach = mean_difference(ours, theirs)
    assert (mean - reach, mean + reach) == pytest.approx(
        tuple(ttest_rel(ours, theirs).confidence_interval())
    )
    assert mean_difference(ours[:3], theirs[:3])[1] is None
