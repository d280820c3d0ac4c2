"""From the errors of two builds on one case to what it says of the arm."""

import pytest

from llama_assay.verdicts.cases import Errors, Trial, finding

RIGHT = Errors()
NOISY = Errors(worst=0.01, average=0.002)


@pytest.mark.parametrize(
    ("arm", "baseline", "more", "expected"),
    [
        (RIGHT, RIGHT, {}, "same"),
        (Errors(worst=1e-3), RIGHT, {}, "approximate"),
        (Errors(worst=1e-3), RIGHT, {"leeway": 2e-3}, "same"),
        (Errors(worst=0.2), RIGHT, {}, "wrong"),
        (Errors(worst=0.2), RIGHT, {"coarse": 0.1}, "approximate"),
        (Errors(worst=1e30), RIGHT, {"coarse": 0.1}, "wrong"),
        (Errors(fault="crash"), RIGHT, {}, "wrong"),
        (Errors(fault="overrun"), RIGHT, {"leeway": 0.05}, "wrong"),
        # Where the baseline quantizes, its own error is the yardstick.
        (Errors(worst=0.03, average=0.0021), NOISY, {}, "same"),
        (Errors(worst=0.05), NOISY, {}, "approximate"),
        (Errors(worst=0.02, average=0.004), NOISY, {}, "approximate"),
        (Errors(worst=0.02, average=0.004), NOISY, {"values": 100}, "same"),
        (Errors(worst=0.02, average=0.004), NOISY, {"runs": 400, "failed_runs": 1}, "same"),
        (Errors(worst=0.3), Errors(worst=0.3), {"is_quantized": True}, "same"),
        # A fix has to be right, and not only different.
        (RIGHT, Errors(worst=0.5), {}, "corrected"),
        (RIGHT, Errors(fault="crash"), {}, "corrected"),
        (Errors(worst=0.05), Errors(worst=0.5), {}, "undefined"),
        (RIGHT, Errors(fault="crash"), {"values": 0}, "undefined"),
        # A control comes before an accusation.
        (Errors(worst=1), RIGHT, {"runs": 90, "failed_runs": 3}, "wrong"),
        (Errors(worst=1), RIGHT, {"runs": 400, "failed_runs": 2}, "unrepeated"),
        (
            Errors(worst=1),
            RIGHT,
            {"runs": 3, "failed_runs": 3, "baseline_failed_runs": 1},
            "undefined",
        ),
    ],
)
def test_what_a_case_says(arm, baseline, more, expected):
    trial = Trial(arm=arm, baseline=baseline, **{"values": 5000, "is_exact": True} | more)
    assert finding(trial) == expected
