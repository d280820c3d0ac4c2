"""Reading what the two sides of an output check report: how far they are, and whose crash it is."""

import pytest

from llama_assay.plan.launch import Shape
from llama_assay.stages.output.pairing import Events, progress_of
from llama_assay.stages.output.script import script

CRASH = Events(line=7, failure="it was killed by SIGSEGV")


@pytest.mark.parametrize(
    "control", [CRASH, Events(unchecked="the baseline fails: it was killed by SIGSEGV")]
)
def test_a_crash_that_the_baseline_has_too_leaves_the_output_unchecked(control):
    assert CRASH.blamed(control) == Events(
        line=7, unchecked="the baseline fails: it was killed by SIGSEGV"
    )


@pytest.mark.parametrize(
    "control", [Events(), Events(unchecked="only while its operations were compared, it hung")]
)
def test_any_other_crash_is_the_arms(control):
    assert CRASH.blamed(control) == CRASH


def test_progress_names_the_last_line_that_the_baseline_has_reported_whole(tmp_path):
    lines = script([Shape(prompt=128)], shared=True)
    assert progress_of(tmp_path, lines).text == "step 1 of 28: small and odd batches"
    (tmp_path / "baseline.jsonl").write_text('{"line": 15}\n{"halves": 1}\n{"line": 16')
    assert progress_of(tmp_path, lines).text == "step 16 of 28: prefill of 128"
