"""From the differences between two builds' operations to a precision."""

import pytest

from llama_assay.verdicts.precision import Difference, EqualNodes, loosest, precision


def nodes(op, kind, errors, typical=None, **more):
    usual = {"line": 1, "name": "n", "shape": "576x3x1", "example": "", "position": 9}
    return [
        Difference(
            **usual | {"halves": False} | more,
            op=op,
            type=kind,
            layer=layer,
            error=error,
            typical=error if typical is None else typical,
        )
        for layer, error in enumerate(errors)
    ]


@pytest.mark.parametrize(
    ("found", "expected", "layer"),
    [
        (nodes("MUL_MAT", "q4_0", [0] * 30), "identical", None),
        (nodes("MUL_MAT", "q4_0", [1e-14, 2e-13, 0]), "rounding", 1),
        (nodes("MUL_MAT", "q4_0", [6e-5] * 30), "approximate", 0),
        (nodes("MUL_MAT", "q8_0", [4e-8] * 30), "approximate", 0),
        (nodes("MUL_MAT", "q4_0", [0, 0.01, 0, 3e13]), "wrong", 1),
        # One quantized value that tips is rounding. Nothing can tip in a norm.
        (nodes("MUL_MAT", "q4_0", [1e-14] * 29 + [1e-5], 1e-14), "rounding", 29),
        (nodes("RMS_NORM+MUL", "f32", [5e-7] + [1e-14] * 29), "approximate", 0),
        (nodes("FLASH_ATTN_EXT", "f16", [0] * 28 + [3e-5], 0), "approximate", 28),
        (nodes("FLASH_ATTN_EXT", "f16", [1e-6] * 30), "approximate", 0),
        (nodes("FLASH_ATTN_EXT", "f16", [1e-6] * 30, halves=True), "rounding", 0),
        (nodes("ADD+MUL_MAT", "q4_0", [1e-6] * 30), "rounding", 0),
        (nodes("ADD+MUL_MAT", "q4_0", [1e-6] * 30, after_unpaired=True), "approximate", 0),
        (nodes("MUL_MAT+RMS_NORM+MUL", "q4_0", [1e-14] * 29 + [1e-5], 1e-14), "rounding", 29),
        (nodes("MUL_MAT+RMS_NORM+MUL", "f16", [1e-6] * 30, halves=True), "rounding", 0),
        (nodes("MUL_MAT", "f32", [1e-14] * 29 + [2e-8], shape="1x1x1"), "rounding", 29),
        (nodes("MUL_MAT", "f32", [2e-8] * 30, shape="1x1x1"), "approximate", 0),
        (nodes("ROPE", "f32", [1e-8] * 30), "approximate", 0),
        (nodes("ROPE", "f32", [1e-8] * 30, position=4096), "rounding", 0),
    ],
)
def test_rounding_a_loss_and_a_fault_are_told_apart(found, expected, layer):
    word, node = precision(found)
    assert (word, node and node.layer) == (expected, layer)


def test_what_is_not_known_hides_no_loss_and_claims_no_match():
    assert loosest(["identical", "rounding"]) == "rounding"
    assert loosest(["identical", ""]) == loosest([]) == ""
    assert loosest(["", "approximate"]) == "approximate"


def test_a_few_tipped_nodes_are_held_against_all_of_their_kind():
    tipped = nodes("MUL_MAT", "q4_0", [1e-6] * 5)
    equal = EqualNodes(line=1, op="MUL_MAT", type="q4_0", shape="576x3x1", count=25)
    assert (precision(tipped)[0], precision(tipped, [equal])[0]) == ("approximate", "rounding")
