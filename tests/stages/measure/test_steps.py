"""From steps to a round's times, and from rounds to intervals. tests/real has the hook itself."""

import math
import random
import statistics

import numpy as np
import pytest
from scipy.stats import ttest_1samp, ttest_rel

from llama_assay.stages.measure.step_log import StepLog
from llama_assay.stages.measure.steps import cold_segments
from llama_assay.verdicts import stopping
from llama_assay.verdicts.segments import Step, quiet_times
from llama_assay.verdicts.totals import error_of_layouts, ratio_of_totals
from llama_assay.verdicts.verdict import rounds_needed, verdict

COSTS = {
    "steady": lambda token, chance: 0.05,
    "periodic": lambda token, chance: 0.4 * (token % 8 == 7),
    "random": lambda token, chance: 0.8 * (chance.random() < 1 / 16),
    "rare": lambda token, chance: 2.5 * (chance.random() < 1 / 50),
}


def arm(chance, cost=lambda token, chance: 0, busy=0.05):
    """32 tokens of about a second. The longer one takes, the likelier a neighbour's turn is."""
    segments = []
    for token in range(32):
        own = chance.gauss(1, 0.03) + cost(token, chance)
        lost = chance.expovariate(1) * (chance.random() < busy * own)
        segments.append([Step({"work": own + lost}, lost, lost)])
    return segments


def test_what_others_took_is_left_out_and_a_stall_of_its_own_is_not():
    def steps(*times):
        return [[Step({"work": seconds}, lost, lost)] for seconds, lost in times]

    steady = steps(*[(1, 0)] * 4)
    for other, expected, spoilt in (
        (steps((1, 0), (9, 8), (1, 0), (1, 0)), 4, False),
        (steps((1, 0), (9, 0), (1, 0), (1, 0)), 12, False),
        (steps((1, 0), (10, 1), (1, 0), (1, 0)), 12, False),
        # Where hardly a step is quiet, nothing is forgiven, and the round is run again.
        (steps(*[(2, 1)] * 4), 8, True),
    ):
        times, found = quiet_times([steady, other])
        assert ([each["work"] for each in times], found) == (pytest.approx([4, expected]), spoilt)


@pytest.mark.parametrize("cost", COSTS)
def test_a_cost_lies_inside_the_interval_however_it_comes(cost):
    chance, found = random.Random(1), []
    for _ in range(60):
        rounds = [
            quiet_times([arm(chance), arm(chance, COSTS[cost])], cold_segments(32, chance))[0]
            for _ in range(16)
        ]
        theirs, ours = ([times[n]["work"] for times in rounds] for n in (0, 1))
        found.append(ratio_of_totals(ours, theirs, 0.05))
    assert sum(each.low <= 1.05 <= each.high for each in found) >= 53
    assert statistics.fmean(each.value for each in found) == pytest.approx(1.05, abs=0.004)


@pytest.mark.parametrize("seed", range(6))
def test_cold_caches_are_in_no_ratio_and_the_first_token_counts_once(seed):
    cold = cold_segments(32, random.Random(seed))

    def tokens(first, chill):
        times = [first, *(1 + chill * (n in cold) for n in range(1, 32))]
        return [[Step({"work": seconds}, 0, 0)] for seconds in times]

    (theirs, ours), _ = quiet_times([tokens(1, 0), tokens(1.8, 0.11)], cold)
    assert (theirs["work"], ours["work"]) == pytest.approx((32, 32.8))


def test_the_advised_rounds_mostly_settle_it_and_a_quarter_of_them_mostly_do_not():
    chance, settled = random.Random(3), {1: [], 4: []}

    def measure(rounds):
        return ratio_of_totals([chance.gauss(1, 0.02) for _ in range(rounds)], [1] * rounds, 0.05)

    for first in (measure(8) for _ in range(300)):
        if verdict(first, 0.01, "lower") == "inconclusive":
            for part, found in settled.items():
                then = measure(min(rounds_needed(first, 0.01) // part, 1000))
                found.append(verdict(then, 0.01, "lower") == "tie")
    assert statistics.fmean(settled[1]) > 0.65 > 0.35 > statistics.fmean(settled[4])


def test_against_a_steady_baseline_the_interval_is_students():
    ours = [1.01, 0.99, 1.02, 1.0, 0.985, 1.005, 1.01]
    found = ratio_of_totals(ours, [1] * 7, 0.05)
    expected = ttest_1samp(ours, 1).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-4)
    assert ratio_of_totals(ours, [1] * 7, 0.05, bias=0.01).low < found.low - 0.005
    assert ratio_of_totals(ours[:5], [1] * 5, 0.05).low is None


def test_no_rounds_are_advised_where_the_allowance_for_bias_leaves_no_room():
    def advice(bias):
        return rounds_needed(ratio_of_totals([0.97, 1.03] * 3, [1] * 6, 0.05, bias), 0.02)

    assert (advice(0.001), advice(0.012)) == (41, None)


def test_a_paired_t_test_just_rules_out_each_end_of_the_interval():
    ours, theirs = np.random.default_rng(4).lognormal(0, 0.3, (2, 9))
    found = ratio_of_totals(ours, theirs, 0.03)
    for end in (found.low, found.high):
        assert ttest_rel(ours, end * theirs).pvalue == pytest.approx(0.03)


def test_two_rounds_in_which_both_arms_stall_give_no_verdict():
    """Milliseconds of the same operation, beside a busy process."""
    theirs = [1.5, 1.2, 1.24, 8.07, 9.13, 0.96, 0.79, 1.43, 0.66, 1.0]
    ours = [1.14, 1.16, 1.22, 33.35, 35.88, 0.88, 0.92, 1.21, 0.64, 1.1]
    assert verdict(ratio_of_totals(ours, theirs, 0.05), 0.02, "lower") == "inconclusive"
    unbounded = ratio_of_totals([1e6, *ours], [1, *theirs], 0.05)
    assert (unbounded.low, unbounded.high, unbounded.stalled) == (None, None, True)


def test_a_profile_leaves_out_what_others_took():
    quiet = [Step({"norm": 0.01, "product": 0.99}, 0, 0)]
    preempted = [Step({"norm": 4.01, "product": 0.99}, 4, 4)]
    (times,), spoilt = quiet_times([[quiet] * 7 + [preempted]])
    assert (times, spoilt) == (pytest.approx({"norm": 0.08, "product": 7.92}), False)


def test_stored_steps_come_back_as_they_were():
    arms = [
        [[Step({"a": 0.5}, 0, 0), Step({"a": 0.25, "b": 2}, 1, 1.5)], [Step({"b": 1}, 0, 0)]],
        [[Step({"c": 4}, 0, 0)], []],
    ]
    log = StepLog.of(arms, tokens=2, repeats=1, cold=(), alone=False)
    assert StepLog.model_validate_json(log.model_dump_json()).segments() == arms


def test_the_error_of_a_layout_is_measured_by_how_much_the_layouts_differ():
    chance, layouts = random.Random(6), [n % 4 for n in range(24)]

    def error(*effects):
        ours = [chance.gauss(effects[layout], 0.002) for layout in layouts]
        return error_of_layouts(ours, [1] * 24, layouts)

    assert error(0.95, 1.05, 0.95, 1.05) == pytest.approx(0.029, abs=0.002)
    assert statistics.median(error(1, 1, 1, 1) for _ in range(21)) == 0


@pytest.mark.parametrize("rounds", [6, 10, 30])
def test_stalls_that_hit_equal_arms_in_the_same_rounds_keep_the_error_rate(rounds):
    chance, false = np.random.default_rng(5), 0
    for _ in range(1000):
        stalls = (chance.random(rounds) < 0.15) * chance.lognormal(2.5, 1, (2, rounds))
        found = ratio_of_totals(*(chance.normal(1, 0.03, (2, rounds)) + stalls), 0.05)
        false += verdict(found, 0, "lower") != "inconclusive"
    assert false <= 50


def test_stopping_early_or_by_budget_holds_its_error_rate():
    """Up to 100 rounds, with no margin. 1,500 trials put 5% within 1.1 points."""
    chance, missed = random.Random(2), 0
    quantity = stopping.Quantity(run=0, value_name="speed", arm=1, baseline=0)
    for _ in range(1500):
        data = [[math.exp(chance.gauss(0, 0.02)) for _ in range(100)] for _ in range(2)]
        for rounds in (*(n for n in stopping.EARLY_STOPS if n < 100), 100):

            def values(run, value_name, arm, rounds=rounds, data=data):
                return data[arm][:rounds]

            error_rate = stopping.EARLY_STOPS.get(rounds, stopping.AT_THE_END)
            samples = stopping.Samples(values, lambda run, rate=error_rate: rate, ["speed"])
            if samples.is_settled(0, [quantity], 0):
                break
        missed += verdict(samples.estimate(quantity), 0, "higher") != "inconclusive"
    assert 0.015 < missed / 1500 < 0.055
