import pytest

from llama_assay.stages.backend_ops import OfOperation, Try
from llama_assay.stages.backend_ops.findings import judged

GOOD, NONE = Try(passed=9, total=9, fault=""), Try(passed=0, total=0, fault="")
BAD = Try(passed=8, total=9, fault="1 of 9 failed")


@pytest.mark.parametrize(
    ("tries", "baseline", "outcome", "text"),
    [
        ((GOOD,), None, "pass", "all 9 pass (ADD)"),
        ((NONE,), None, "undetermined", "it has no case of ADD"),
        ((BAD, BAD), GOOD, "fail", "ADD: 1 of 9 failed"),
        ((BAD, GOOD), GOOD, "undetermined", "ADD: 1 of 9 failed, and a second try passed"),
        ((BAD, BAD), BAD, "undetermined", "ADD: 1 of 9 failed, and the baseline fails too"),
    ],
)
def test_only_a_failure_that_repeats_and_is_the_arms_own_fails(tries, baseline, outcome, text):
    assert judged([OfOperation(op="ADD", tries=tries, baseline=baseline)]) == (outcome, text)


def test_a_changed_operation_without_a_case_is_named():
    tries = {"ADD": GOOD, "NEW": NONE, "fused ADD": NONE}
    found = judged([OfOperation(op=op, tries=(each,)) for op, each in tries.items()])
    assert found == ("pass", "all 9 pass (ADD), and it has no case of NEW")
