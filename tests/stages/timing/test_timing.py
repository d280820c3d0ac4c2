"""Which shapes are timed, and what their turns say."""

import random

import numpy as np
import pytest

from llama_assay.stages.cases.evidence import Tally
from llama_assay.stages.cases.sides import Answer
from llama_assay.stages.timing import Wanted, shapes
from llama_assay.stages.timing.evidence import Timed, TimingEvidence, Turn
from llama_assay.stages.timing.turns import difference
from llama_assay.verdicts.verdict import differs


def tally(op, kind, **buffers):
    return Tally(op=op, type=kind, reaching=sum(buffers.values()), buffers=buffers)


def chosen(*tallies, **wanted):
    ops = shapes.touched_ops(tallies, (), counted=True)
    return [(each.model, str(each)) for each in shapes.choose(ops, tallies, Wanted(**wanted))]


def test_a_dense_model_and_a_mixture_of_experts_for_three_batches():
    tallies = (tally(op, "q4_0", usual=True, CPU_REPACK=True) for op in ("MUL_MAT_ID", "MUL_MAT"))
    assert chosen(*tallies, tally("ROPE", "f32", usual=False)) == [
        ("llama-3.1-8b", "MUL_MAT q4_0 4096x14336x1"),
        ("llama-3.1-8b", "MUL_MAT q4_0 4096x14336x8"),
        ("llama-3.1-8b", "MUL_MAT q4_0 4096x1024x512"),
        *(
            ("qwen3-30b-a3b", f"MUL_MAT_ID q4_0 2048x768x{n}, 8 of 128 experts")
            for n in (1, 8, 512)
        ),
    ]


def test_the_type_is_one_in_which_a_model_runs_the_change():
    unpacked = tally("MUL_MAT", "q4_0", usual=True, CPU_REPACK=False)
    others = (tally("MUL_MAT", kind, usual=True) for kind in ("iq2_xs", "q8_0"))
    assert chosen(unpacked, *others, tokens=[1])[0][1] == "MUL_MAT q8_0 4096x14336x1"
    assert chosen(unpacked, tokens=[1])[0][1] == "MUL_MAT q4_0 unpacked 4096x14336x1"
    assert chosen(unpacked, tokens=[1], types=["F16"])[0][1].startswith("MUL_MAT f16 ")


def test_a_type_whose_blocks_do_not_fit_a_models_width_is_not_taken():
    tallies = (tally("MUL_MAT", kind, usual=True) for kind in ("q4_K", "q5_0"))
    found = chosen(*tallies, tokens=[1], models=["smollm2-135m"])
    assert found == [("smollm2-135m", "MUL_MAT q5_0 576x1536x1")]


def test_attention_is_timed_at_several_depths_and_for_each_model_that_is_named():
    found = chosen(tally("FLASH_ATTN_EXT", "f16", usual=True), models=["gemma-3-4b", "gpt-oss-20b"])
    assert [text.split(", ")[1] for model, text in found if model == "gpt-oss-20b"] == [
        f"{keys} keys" for keys in (512, 4096, 16384, 4096, 512)
    ]
    assert len(found) == 10


def test_a_recurrent_operation_is_timed_for_the_model_that_has_it():
    tallies = [tally(op, "f32", usual=True) for op in ("SSM_CONV", "SSM_SCAN", "GATED_DELTA_NET")]
    assert chosen(*tallies, tokens=[8]) == [
        ("nemotron-3-nano", "SSM_SCAN f32 128x64x64x8"),
        ("qwen3.6-27b", "GATED_DELTA_NET f32 128x128x48x8"),
        ("qwen3.6-27b", "SSM_CONV f32 4x10240x8"),
    ]
    assert not chosen(*tallies, models=["llama-3.1-8b"])


def test_of_all_operations_the_usual_ones_are_timed():
    kept = set(shapes.OPS) - set(shapes.beyond_the_limit(shapes.OPS))
    assert len(kept) == 8
    assert kept > {"MUL_MAT", "FLASH_ATTN_EXT", "ROPE", "SWIGLU"}
    assert not shapes.beyond_the_limit(["SILU", "GELU", "ADD", "ARGSORT"])


def timed(ratio_of_round, lost=(0, 0)):
    chance = random.Random(1)
    shape = shapes.Shape(model="m", op="ADD", type="f32", size="1", tokens=1, parameters="")
    rounds = [
        [Turn(seconds=(1, ratio_of_round(n) * chance.gauss(1, 0.002)), lost=(0, 0))] * 4
        + [Turn(seconds=(1, 3), lost=lost)] * any(lost)
        for n in range(16)
    ]
    return Timed(shape=shape, rounds=rounds)


def test_luck_with_one_layout_is_no_win_and_a_gain_in_all_four_is():
    varied = TimingEvidence(layout="varied")
    assert not differs(varied.ratio(timed(lambda n: 1 if n % 4 else 0.8)))
    assert differs(varied.ratio(gain := timed(lambda n: 0.95)))
    assert not differs(TimingEvidence(layout="fixed").ratio(gain))


def test_a_turn_is_left_out_for_a_neighbour_and_never_for_being_slow():
    def ratio(lost):
        return TimingEvidence().ratio(timed(lambda n: 1, lost)).value

    assert ratio((0, 0.5)) == pytest.approx(1, abs=0.01)
    assert ratio((0, 0.01)) == pytest.approx(1.4, abs=0.01)


def test_work_that_is_skipped_at_a_large_shape_shows_and_rounding_does_not():
    values = np.random.default_rng(0).normal(size=4096).astype(np.float32)

    def against(other):
        return difference(Answer(floats=values.tobytes()), Answer(floats=other.tobytes()))

    assert not against(values * np.float32(1.01))
    assert "nan" in against(np.append(values[:-1], np.float32("nan")))
    assert against(np.where(np.arange(4096) < 2048, values, np.float32(0)))
