"""Which cases the counters lead to, and which instruction sets a change calls for."""

from collections import Counter

import pytest

from llama_assay.llamacpp import instruction_sets
from llama_assay.stages.cases.case import Case
from llama_assay.stages.cases.choosing import Chooser, Request
from llama_assay.stages.cases.upstream import UpstreamCases

SHARES = {"MUL_MAT": 400, "RMS_NORM": 10, "RMS_NORM+MUL": 10, "ROPE": 10}
CPU = "ggml/src/ggml-cpu"


@pytest.fixture
def chooser(tmp_path):
    return Chooser(SHARES, UpstreamCases(tmp_path), (), seed=1)


def drawn(chooser):
    return [request.case for _ in range(100) for request in chooser.next(16)]


def most_drawn(chooser):
    return Counter(case.op for case in drawn(chooser)).most_common(1)[0][0]


def test_callers_lead_the_way_until_a_case_enters_the_change(chooser):
    assert most_drawn(chooser) == "MUL_MAT"
    chooser.note(Request(Case("ROPE")), [-1])
    assert (most_drawn(chooser), chooser.telling) == ("ROPE", [])
    chooser.note(Request(Case("RMS_NORM")), [-1, 2])
    assert (most_drawn(chooser), chooser.telling) == ("RMS_NORM", [Case("RMS_NORM")])
    assert "MUL_MAT" in {case.op for case in drawn(chooser)}


def test_a_way_that_few_cases_go_gets_more_of_them(chooser):
    usual, rare = Case("ROPE", {"width": "2"}), Case("ROPE", {"width": "6"})
    for _ in range(200):
        chooser.note(Request(usual), [1])
    chooser.note(Request(rare), [1, 2])
    cases = drawn(chooser)
    assert cases.count(rare) > 10 * cases.count(usual) > 0


def test_an_operation_that_has_failed_enough_leaves_its_time_to_the_others(chooser):
    chooser.note(Request(Case("ROPE")), [1])
    chooser.retire("ROPE")
    assert {case.op for case in drawn(chooser)} == set(SHARES) - {"ROPE"}


def test_a_named_operation_brings_its_fusions(tmp_path):
    chooser = Chooser(SHARES, UpstreamCases(tmp_path), ["RMS_NORM"], seed=1)
    assert {each.case.op for each in chooser.first(1)} == {"RMS_NORM", "RMS_NORM+MUL"}


def test_shrinking_tries_the_boldest_step_first_and_keeps_the_seed():
    case = Case("ROPE", {"width": "64", "seed": "7"})
    widths = [each.parameters.get("width") for each in case.simpler("width")]
    assert widths == [None, "2", "3", "4", "16", "32", "48", "60", "63"]
    assert not list(case.simpler("seed"))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ([f"{CPU}/arch/arm/quants.c", "README.md"], ["neon", "i8mm", "sve128", "sve256"]),
        ([f"{CPU}/kleidiai/kernels.cpp"], ["sme2"]),
        ([f"{CPU}/arch/arm/quants.c", f"{CPU}/ops.cpp"], []),
        (["ggml/src/ggml-cuda/norm.cu"], []),
    ],
)
def test_a_change_for_arm_alone_names_its_instruction_sets(files, expected):
    assert instruction_sets.only_for(files) == expected


def test_all_leaves_out_the_level_that_this_cpu_runs_anyway():
    assert instruction_sets.beside({"sse4_2", "avx", "avx2"})[:3] == ["sse4.2", "avx", "neon"]
