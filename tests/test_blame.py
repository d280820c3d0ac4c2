"""Whose crash it is, when the arm's side of an output check ends early."""

import pytest

from llama_assay.stages.output.pairing import Events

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
