"""Which operations of two arms are held against each other, and what is said of them."""

import pytest

from llama_assay.stages.speed import OperationRow
from llama_assay.stages.speed.operations import in_brief, matched


def row(op, shape, change, verdict="inconclusive", ratio=0.9):
    names = {"experiment": "e", "set": "s", "workload": "decode", "arm": "b", "baseline": "a"}
    found = {"ms": 1, "share": 0.3, "ratio": ratio, "change": change, "verdict": verdict}
    return OperationRow(**names, **found, op=op, type="q4_0", shape=shape)


def test_a_gain_that_is_spread_over_shapes_is_placed_but_not_claimed():
    rows = [row("ROPE", "1", 0.015), row("MUL_MAT", "1", -0.013), row("MUL_MAT", "2", -0.012)]
    differ = {("decode", "b", "a")}
    assert in_brief(rows, set()) == "no operation is clearly faster or slower"
    assert "no proof, is that MUL_MAT in decode saves 2.5%" in in_brief(rows, differ)
    assert in_brief([*rows, row("ADD", "3", -0.01, "better")], differ) == (
        "ADD q4_0 3 in decode saves 1.0% of the total time (it takes 0.90 times as long)"
    )


@pytest.mark.parametrize(
    ("theirs", "ours", "expected"),
    [
        ("NORM f32 8=3, MUL f32 8=1", "NORM+MUL f32 8=4", {"NORM+MUL instead of MUL/NORM": (4, 4)}),
        (
            "FLASH f16 8=5, MAT q4 8=9",
            "MAT f16 2=4, SOFT f32 2=2, MAT q4 8=9",
            {"MAT/SOFT instead of FLASH": (5, 6), "MAT q4 8": (9, 9)},
        ),
        (
            "MAT q4 8=8, MAT q4 1=2, ADD f32 8=1",
            "MAT q4 4=7, MAT q4 1=2, ADD f32 4=1",
            {"MAT with other shapes": (8, 7), "MAT q4 1": (2, 2), "ADD with other shapes": (1, 1)},
        ),
        ("MAT q4 8=3, MAT q8 8=1", "MAT q8 8=6", {"MAT q4/q8 to q8 8": (4, 6)}),
        ("MAT q4 8=3, CPY f32 8=1", "MAT q4 8=3", {"MAT q4 8": (3, 3), "CPY f32 8": (1, None)}),
    ],
)
def test_work_in_another_form_is_held_against_what_it_replaces(theirs, ours, expected):
    def times(text):
        pairs = (each.split("=") for each in text.split(", "))
        return {tuple(kind.split()): [int(ms)] for kind, ms in pairs}

    after, before = matched(times(ours), times(theirs))
    assert expected == {
        " ".join(filter(None, kind)): (*before.get(kind, [None]), *after.get(kind, [None]))
        for kind in before | after
    }


def test_what_only_came_or_went_is_not_called_a_saving():
    assert in_brief([row("CPY", "8", -0.01, "better", None)], set()) == (
        "CPY q4_0 8 in decode is gone; it took 1.0% of the total time"
    )
    assert "is new, and takes 1.0%" in in_brief([row("CPY", "8", 0.01, "worse", None)], set())
