"""From what the two sides of an output check report to the rows of the table of outputs."""

import pytest

from llama_assay.plan.launch import Shape
from llama_assay.stages.output import ByLogits, OutputRow
from llama_assay.stages.output.by_logits import LogitRows
from llama_assay.stages.output.by_text import at_a_fixed_seed
from llama_assay.stages.output.pairing import _read, progress_of
from llama_assay.stages.output.script import script, with_own_depths
from llama_assay.stages.output.text import Generated
from llama_assay.store.keys import Ref
from llama_assay.system.process import Finished
from llama_assay.verdicts.outputs import (
    Failure,
    OutputEvidence,
    Pairing,
    Score,
    ScriptLine,
    assess,
    may_misread_the_depth,
)
from llama_assay.verdicts.precision import Difference

LINES = (
    ScriptLine(section="small", text="batch", what="a batch"),
    ScriptLine(section="deep", text="depth", loads_depth=True),
)
EQUAL = Score(scored=64, unlike=0, agreeing=64, divergence=0)
CLOSE = Score(scored=64, unlike=64, agreeing=64, divergence=64 * 0.004)
FAR = Score(scored=64, unlike=64, agreeing=2, divergence=64)
BLANK = OutputRow(experiment="e", arm="b", baseline="a", output="unchecked", cpu="")
PART = ByLogits(
    baseline=0,
    check=Ref(stage="output", key="k"),
    tolerance=0.02,
    granted=False,
    other_build=True,
    other_source=True,
    same_flags=True,
    text=None,
    beyond=(),
)


def pairing(score=EQUAL, **more):
    return Pairing(lines=LINES, scores={0: score, 1: score}, **more)


def off(error, line=0):
    where = {"op": "ADD", "name": "n", "layer": 0, "type": "f32", "shape": "576x3x1"}
    sizes = {"error": error, "typical": error, "position": 9}
    return pairing(differences=[Difference(line=line, example="", halves=False, **where, **sizes)])


def ending(kind):
    return pairing(failure=Failure(kind=kind, line=0, text="it was killed by SIGSEGV"))


def outputs(*attempts, stage_plan=PART, **more):
    check = assess(OutputEvidence(attempts=attempts, **more))
    return [row.output for row in LogitRows(BLANK, stage_plan, frozenset()).of_check(check, "")]


@pytest.mark.parametrize(
    ("attempt", "control", "expected"),
    [
        (off(1e-14), None, "same"),
        (off(1e-5), None, "approximate"),
        (off(9), pairing(), "wrong"),
        (off(9), off(9), "unchecked"),
        (pairing(CLOSE), pairing(), "wrong"),
        (pairing(CLOSE), pairing(CLOSE), "unchecked"),
        (ending("arm"), pairing(), "wrong"),
        (ending("arm"), ending("while paired"), "wrong"),
        (ending("arm"), ending("arm"), "unchecked"),
        (ending("arm"), ending("baseline"), "unchecked"),
        (ending("baseline"), None, "unchecked"),
    ],
)
def test_an_arm_is_wrong_only_where_the_baseline_agrees_with_itself(attempt, control, expected):
    assert outputs(attempt, control=control)[0] == expected


def test_a_clean_second_attempt_erases_a_fault_at_depth_only_for_another_form_of_cache():
    first = off(9, line=1)
    assert may_misread_the_depth(first)
    assert not may_misread_the_depth(off(9))
    assert "wrong" in outputs(first, pairing())
    assert outputs(first, pairing(other_state=True)) == ["same", "same"]
    assert outputs(ending("cannot load the depth"), pairing()) == ["same", "same"]


@pytest.mark.parametrize(
    ("score", "baseline_too", "changes", "expected"),
    [
        (EQUAL, False, {}, "unchecked"),
        (EQUAL, False, {"granted": True}, "unchecked"),
        (EQUAL, True, {}, "same"),
        (CLOSE, True, {}, "approximate"),
        (CLOSE, False, {"other_source": False}, "approximate"),
        (CLOSE, True, {"other_build": False, "other_source": False}, "same"),
        (FAR, True, {}, "wrong"),
    ],
)
def test_logits_alone_pass_a_build_only_if_they_are_equal(score, baseline_too, changes, expected):
    attempt = pairing(score, unwatched="hidden", baseline_unwatched=baseline_too)
    assert outputs(attempt, stage_plan=PART.model_copy(update=changes))[-1] == expected


@pytest.mark.parametrize(
    ("arm", "control", "scores", "changes", "expected"),
    [
        ("Paris", None, [CLOSE], {}, "same"),
        ("Paris", None, [FAR], {}, "wrong"),
        ("Rome", "Paris", [CLOSE], {}, "wrong"),
        ("Rome", "Lyon", [EQUAL], {}, "unchecked"),
        ("Rome", "Paris", [], {}, "unchecked"),
        ("Rome", "Paris", [EQUAL], {"same_flags": False}, "unchecked"),
        ("Rome", "Paris", [EQUAL], {"same_flags": False, "other_build": False}, "approximate"),
    ],
)
def test_the_logits_tell_a_samplers_fault_from_rounding(arm, control, scores, changes, expected):
    found = Generated(baseline=["Paris"], arm=[arm], control=control and [control], scores=scores)
    stage_plan = PART.model_copy(update=changes)
    assert (
        at_a_fixed_seed(BLANK, stage_plan, found, [], hashes=False, exact=False).output == expected
    )


@pytest.mark.parametrize(("other_build", "expected"), [(False, "same"), (True, "approximate")])
def test_other_batches_with_other_logits_are_never_bit_for_bit(other_build, expected):
    check = assess(OutputEvidence(attempts=[pairing(CLOSE, other_batches=True)]))
    rows = LogitRows(
        BLANK, PART.model_copy(update={"other_build": other_build}), frozenset()
    ).of_check(check, "")
    assert {row.output for row in rows} == {expected}
    assert "identical" not in {row.precision for row in rows}


def test_a_run_in_which_no_operation_was_seen_is_not_identical(tmp_path):
    for side in ("baseline", "arm"):
        (tmp_path / f"{side}.jsonl").write_text('{"line": 0}\n{"done": true}\n')
    ended = Finished("", "", 1, None, None)
    assert "saw no operation" in _read(tmp_path, LINES, ended, ended).unwatched


@pytest.mark.parametrize(
    ("error", "divergence", "control", "expected"),
    [
        (1e-14, 0.3, 0.1, "same"),
        (1e-14, 0.3, 0.01, "unchecked"),
        (1e-14, float("inf"), 0.1, "wrong"),
        (1e-5, 0.3, 0.1, "approximate"),
        (1e-5, 0.3, 0.01, "wrong"),
    ],
)
def test_logits_may_drift_as_far_as_rounding_takes_this_model(error, divergence, control, expected):
    ours, theirs = (
        Score(scored=64, unlike=64, agreeing=9, divergence=64 * each)
        for each in (divergence, control)
    )
    attempt = off(error).model_copy(update={"scores": {0: ours, 1: CLOSE}})
    assert outputs(attempt, rounded=pairing(theirs, unwatched="as always"))[0] == expected


def test_an_arm_computes_the_end_of_a_depth_itself_so_that_a_ring_wraps():
    def deep(lines):
        return [line.text for line in lines if "depth 1100" in line.section][:-2]

    lines = script([Shape(depth=1100, generate=3)], own=776)
    assert deep(lines) == ["depth 324", "batch 1 1 776"]
    assert deep(with_own_depths(lines)) == ["depth 0", "batch 1 1 324", "reload", "batch 1 1 776"]


def test_a_newcomer_joins_all_other_sequences():
    assert script([Shape(prompt=8, sequences=5)])[-1].text == "batch 1 2 3 1 1 1 1"


def test_progress_names_the_last_line_that_the_baseline_has_reported_whole(tmp_path):
    lines = script([Shape(prompt=128)])
    assert progress_of(tmp_path, lines).text == "step 1 of 31: small and odd batches"
    (tmp_path / "baseline.jsonl").write_text('{"line": 15}\n{"halves": 1}\n{"line": 16')
    assert progress_of(tmp_path, lines).text == "step 16 of 31: prefill of 128"
