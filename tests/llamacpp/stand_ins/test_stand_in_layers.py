"""Which layers a stand-in keeps, and what it is filled with."""

import math
import random

import gguf
import numpy as np
import pytest

from llama_assay.llamacpp.scan.header import Setting
from llama_assay.llamacpp.shapes import MODELS
from llama_assay.llamacpp.stand_ins import weights
from llama_assay.llamacpp.stand_ins.blueprint import read_blueprint
from llama_assay.llamacpp.stand_ins.built_in import blueprint_of, miniature
from llama_assay.llamacpp.stand_ins.layers import Layers
from llama_assay.llamacpp.stand_ins.writing import write_gguf


def whole(name):
    return blueprint_of(MODELS[name])


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("llama-3.1-8b", 8.03),
        ("qwen3-30b-a3b", 30.53),
        ("gpt-oss-20b", 20.91),
        ("gemma-3-4b", 3.88),
        ("qwen3.6-27b", 26.90),
        ("nemotron-3-nano", 31.58),
    ],
)
def test_a_built_in_model_has_its_published_size(name, billions):
    assert round(whole(name).bytes / 4e9, 2) == billions


@pytest.mark.parametrize(
    ("name", "sliding", "counts"),
    [
        ("llama-3.1-8b", [], (31, 1)),
        ("gpt-oss-20b", [True, False] * 12, (12, 11, 1)),
        ("gemma-3-4b", [n % 6 < 5 for n in range(34)], (28, 5, 1)),
        ("qwen3.6-27b", [], (48, 15, 1)),
        ("nemotron-3-nano", [], (23, 22, 6, 1)),
    ],
)
def test_one_layer_of_each_kind_is_kept_and_the_last(name, sliding, counts):
    assert Layers(whole(name), sliding).cuts(0)[0].counts == counts


def test_the_header_tells_llama_cpp_which_layer_is_of_which_kind():
    def setting(name, key, sliding=()):
        return Layers(whole(name), sliding).cuts(0)[0].blueprint.settings[key].value

    assert setting("nemotron-3-nano", "attention.head_count_kv") == (0, 0, 2, 0)
    assert setting("qwen3.6-27b", "attention.recurrent_layers") == (True, False, False)
    sliding = [n % 6 < 5 for n in range(34)]
    assert setting("gemma-3-4b", "attention.sliding_window_pattern", sliding) == (True, False, True)
    # An older commit has every sixth layer see the whole context, whatever the header says.
    _, in_order, every = Layers(whole("gemma-3-4b"), sliding).cuts(0)
    assert in_order.sliding == tuple(sliding[:7])
    assert every.counts == (1,) * 34


@pytest.mark.parametrize("seed", range(10))
def test_every_layer_is_counted_once_however_the_types_are_mixed(seed):
    chance, model = random.Random(seed), whole(random.Random(seed).choice(list(MODELS)))
    matrices = (t for t in model.tensors if t.shape[1:] and not t.shape[0] % 32)
    model = model.with_types({t.name: chance.choice(("Q4_0", "Q8_0")) for t in matrices})
    cuts = Layers(model).cuts(0)
    assert len(cuts[0].counts) <= 7
    for cut in cuts:
        assert sum(cut.counts) == pytest.approx(model.layers)
        elements = [
            math.prod(t.shape) * (1 if t.layer is None else cut.counts[t.layer])
            for t in cut.blueprint.tensors
        ]
        assert sum(elements) == pytest.approx(sum(math.prod(t.shape) for t in model.tensors))


def test_a_layer_in_other_types_is_another_kind_and_one_that_drafts_is_none():
    model = whole("llama-3.1-8b")
    model = model.with_types({f"blk.{n}.ffn_down.weight": "Q6_K" for n in range(4)})
    settings = model.settings | {"nextn_predict_layers": Setting.of(2)}
    cut = Layers(model.model_copy(update={"settings": settings})).cuts(0)[0]
    assert cut.counts == (4, 25, 1)
    assert cut.blueprint.number("block_count") == cut.blueprint.layers == 3


def test_a_small_model_keeps_as_many_layers_as_overflow_the_cache():
    layers = Layers(whole("smollm2-135m"))
    assert [len(layers.cuts(mib << 20)[0].counts) for mib in (0, 200, 2000)] == [2, 7, 30]


def test_what_is_written_reads_back_and_has_no_two_rows_alike(tmp_path):
    model = Layers(blueprint_of(miniature(MODELS["nemotron-3-nano"]))).cuts(0)[0].blueprint
    chance = np.random.RandomState(0)
    blocks = {
        draw: chance.normal(draw.mean, draw.spread, (999, 1)).astype("f").view(np.uint8)
        for draw in map(weights.draw_of, model.tensors)
    }
    path = tmp_path / "model.gguf"
    write_gguf(path, model, "", lambda tensor: weights.contents(tensor, model, blocks, chance))
    again = read_blueprint(str(path))
    assert (again.tensors, again.settings.keys()) == (model.tensors, model.settings.keys())
    values = {each.name: each.data for each in gguf.GGUFReader(path).tensors}
    experts = values["blk.1.ffn_up_exps.weight"].reshape(-1, 288)
    assert len(np.unique(experts, axis=0)) == len(experts)
    assert np.linalg.norm(experts, axis=1).mean() == pytest.approx(1, abs=0.1)
    assert values["blk.0.ssm_a"].max() < 0
