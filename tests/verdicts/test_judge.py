"""The judge, on evidence that is written out or drawn here."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llama_assay.report.reasons import explanation
from llama_assay.verdicts.evidence import Check, Evidence, LimitResult, Speed, UngatedRatio
from llama_assay.verdicts.gate import Limit
from llama_assay.verdicts.interval import Estimate
from llama_assay.verdicts.judge import answer, judge

KEEP, ROLLBACK, OPEN = "KEEP_CANDIDATE", "ROLLBACK_TO_BASELINE", "UNDETERMINED"
UPLIFT = Limit(kind="uplift", value=0.05)
ASPECTS = ("patch_check", "expectations", "dispatch", "output", "quality", "stability", "novel")
DECIDING = ("wrong_output", "unchecked_output", "unscored_model")


def around(ratio, width=0.01):
    return Estimate(8, ratio, ratio - width, ratio + width)


def sound(ratio=1.2, experiment="e", **changes):
    speed = Speed("microbenchmark", (LimitResult("decode", UPLIFT, around(ratio)),))
    evidence = Evidence(experiment, speed, (Check("output"),), frozenset({"output"}))
    return replace(evidence, **changes)


def with_speed(**changes):
    return sound(speed=replace(sound().speed, **changes))


def ungated(found):
    return with_speed(ungated=(UngatedRatio("prefill", "higher", 0.02, found),))


WRONG = (Check("output", "wrong_output", "its output is wrong"),)


@pytest.mark.parametrize(
    ("evidence", "decision", "reason"),
    [
        (sound(), KEEP, "every limit is met"),
        (sound(1.02), ROLLBACK, "decode, uplift 5%: the whole interval misses the limit"),
        (sound(1.055), OPEN, "the interval spans the limit; more rounds may decide it"),
        (sound(checks=WRONG), ROLLBACK, "its output is wrong"),
        (sound(checks=()), OPEN, "its output step gave no answer"),
        (with_speed(unmeasured="it crashed"), OPEN, "it was not timed: it crashed"),
        (with_speed(lost_requests=2), ROLLBACK, "2 of its requests were lost"),
        (ungated(around(0.5)), OPEN, "prefill is worse (0.500 times"),
        (ungated(around(1, 0.1)), KEEP, "every limit is met"),
        (ungated(Estimate(3, 1)), OPEN, "prefill has no interval"),
        (ungated(Estimate(8, 0.1, 0.1, 1.01)), OPEN, "it came out 10 times as bad"),
        (ungated(None), OPEN, "prefill has no interval"),
        (sound(0.5, baselines=(sound(checks=WRONG),)), OPEN, "its baseline has wrong output"),
        (sound(baselines=(sound(checks=()),)), OPEN, "its baseline has unchecked output"),
        (sound(baselines=(with_speed(lost_requests=1),)), OPEN, "its baseline lost requests"),
    ],
)
def test_decisions(evidence, decision, reason):
    judgement = judge([evidence])
    assert judgement.decision == decision
    assert reason in explanation(judgement)
    assert answer({"mine": judgement}, ()).exit_code == {KEEP: 0, ROLLBACK: 1, OPEN: 3}[decision]


@pytest.mark.parametrize(
    ("flaw", "waiver", "decision"),
    [
        ("approximate_build", "tolerance", KEEP),
        ("approximate_build", "allow_unreached", OPEN),
        ("unchecked_output", "tolerance", OPEN),
        ("partly_unreached", "tolerance", OPEN),
        ("partly_unreached", "allow_unreached", KEEP),
        ("unequal_work", "allow_unreached", OPEN),
        ("wrong_output", "tolerance", ROLLBACK),
    ],
)
def test_a_waiver_accepts_its_own_kind_of_flaw_alone(flaw, waiver, decision):
    evidence = sound(checks=(Check("output", flaw),), waivers=frozenset({waiver}))
    assert judge([evidence]).decision == decision


def test_every_reason_is_given_and_failures_come_first():
    crash = Check("stability", "crashed", "it crashed")
    said = explanation(judge([sound(1, "a", checks=(crash,)), sound(2, "b", checks=WRONG)]))
    assert [part.partition(":")[0] for part in said.split("; ")] == list("abaa")
    assert all(text in said for text in ("misses", "is wrong", "it crashed", "gave no answer"))


def test_an_arm_without_a_gate_gets_no_decision_and_its_faults_still_count():
    slower = replace(ungated(around(0.5)).speed, limits=())
    assert (judge([sound(speed=slower)]).decision, judge([sound(speed=slower)]).outcome) == (
        None,
        "pass",
    )
    assert judge([sound(speed=slower, checks=WRONG)]).outcome == "fail"
    assert judge([sound(speed=slower, experiment="other"), sound()]).decision == OPEN


def draw_evidence(chance, name, *, nested=False):
    """Mostly sound, so that many draws lie on either side of a yes."""

    def rarely(bad, good):
        return bad if chance.random() < 0.06 else good

    def found(good):
        return rarely(
            chance.choice([None, Estimate(3, good), around(0.8)]), around(good, rarely(0.3, 0.01))
        )

    steps = chance.sample(ASPECTS, chance.randint(0, 3))
    speed = Speed(
        chance.choice(["microbenchmark", "serving"]),
        tuple(LimitResult(f"m{n}", UPLIFT, found(1.2)) for n in range(chance.randint(0, 2))),
        tuple(UngatedRatio(f"u{n}", "higher", 0.02, found(1)) for n in range(chance.randint(0, 2))),
        rarely("broke", ""),
        rarely(1, 0),
    )
    checks = [Check(step, rarely(chance.choice(DECIDING), "")) for step in steps]
    baselines = () if nested else (draw_evidence(chance, name, nested=True),)
    return Evidence(name, speed, tuple(checks), frozenset(steps), baselines=baselines)


def spoilt(evidence):
    """Every way to take one piece away, or to make it worse."""
    speed = evidence.speed

    def each(items, change):
        for n, item in enumerate(items):
            for others in change(item):
                yield (*items[:n], *others, *items[n + 1 :])

    def estimates(item):
        yield [replace(item, found=None)]
        if (found := item.found) is not None:
            yield [replace(item, found=Estimate(1, found.value))]
            low, high = (bound and bound * 0.9 for bound in (found.low, found.high))
            yield [replace(item, found=Estimate(8, found.value * 0.9, low, high))]

    def checks(check):
        return [[], *([replace(check, flaw=flaw)] for flaw in DECIDING)]

    yield from (replace(evidence, checks=made) for made in each(evidence.checks, checks))
    yield replace(evidence, checks=(*evidence.checks, Check("stability", "crashed")))
    for field in ("limits", "ungated"):
        for made in each(getattr(speed, field), estimates):
            yield replace(evidence, speed=replace(speed, **{field: made}))
    yield replace(evidence, speed=replace(speed, unmeasured="broke", ungated=()))
    yield replace(evidence, speed=replace(speed, lost_requests=speed.lost_requests + 1))
    for made in each(evidence.baselines, lambda other: ([worse] for worse in spoilt(other))):
        yield replace(evidence, baselines=made)


def test_less_or_worse_evidence_never_turns_a_no_into_a_yes():
    chance, decisions = random.Random(0), []
    for _ in range(600):
        evidence = [draw_evidence(chance, name) for name in "ab"[: chance.randint(1, 2)]]
        decisions.append(judge(evidence).decision)
        if decisions[-1] == KEEP:
            continue
        for n, each in enumerate(evidence):
            for worse in spoilt(each):
                assert judge([*evidence[:n], worse, *evidence[n + 1 :]]).decision != KEEP, worse
    assert min(map(decisions.count, (KEEP, ROLLBACK, OPEN))) > 50


@settings(max_examples=200)
@given(st.integers(0, 2**32))
def test_the_order_of_the_evidence_changes_nothing(seed):
    chance = random.Random(seed)

    def shuffled(items):
        return tuple(chance.sample(items, len(items)))

    def reordered(each):
        speed = replace(
            each.speed, limits=shuffled(each.speed.limits), ungated=shuffled(each.speed.ungated)
        )
        return replace(each, speed=speed, checks=shuffled(each.checks))

    evidence = [draw_evidence(chance, name) for name in "abc"]
    assert judge(shuffled([reordered(each) for each in evidence])) == judge(evidence)
