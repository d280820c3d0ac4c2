"""Which of a model's layers a stand-in keeps, and how many each stands for. Pure.

The last layer is a kind of its own, since llama.cpp computes most of it only for the tokens whose
logits are asked for.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from llama_assay.llamacpp.scan.header import Setting
from llama_assay.llamacpp.stand_ins.blueprint import EMBEDDINGS, OUTPUT, Blueprint, Weights

# Some files give nearly every layer a mixture of types of its own.
_MOST_KINDS = 6
_NOT_BY_LAYER = ("rope.dimension_sections",)


@dataclass(frozen=True)
class Cut:
    blueprint: Blueprint
    counts: tuple[float, ...]
    """For each of its layers, the real ones that it stands for."""
    sliding: tuple[bool, ...]
    """Whether each should have a sliding window."""


class Layers:
    def __init__(self, whole: Blueprint, sliding: Sequence[bool] = ()) -> None:
        """`sliding` goes by layer. Most headers leave that to llama.cpp."""
        self._whole, self._all = whole, range(whole.layers)
        self._sliding = [n < len(sliding) and sliding[n] for n in self._all]
        self._by_layer = {
            key: setting.value
            for key, setting in whole.settings.items()
            if isinstance(setting.value, tuple)
            and len(setting.value) in (whole.layers, whole.number("block_count"))
            and key not in _NOT_BY_LAYER
        }
        self._tensors: list[list[Weights]] = [[] for _ in self._all]
        for each in sorted(whole.tensors, key=lambda each: each.name):
            if each.layer is not None and each.layer in self._all:
                self._tensors[each.layer].append(each.in_layer(0))
        self._forms = [
            (
                tuple((each.name, each.shape) for each in self._tensors[n]),
                tuple(values[n] for values in self._by_layer.values()),
                self._sliding[n],
            )
            for n in self._all
        ]

    def cuts(self, cold_bytes: int) -> list[Cut]:
        """The smallest first. The others are for a llama.cpp that fixes the order of the layers.

        A token reads at least `cold_bytes` of each, if it does of the whole model.
        """
        fewest, last = self._fewest(cold_bytes), self._all[-1]
        ends = (
            end
            for end in self._all[len(fewest) - 1 :]
            if set(self._forms[:end]) == set(self._forms[:last])
            and self._forms[end] == self._forms[last]
        )
        choices = [fewest, tuple(range(next(ends) + 1)), tuple(self._all)]
        # Such layers run with the weights of others.
        choices = choices if all(self._tensors) else choices[-1:]
        return [self._cut(kept) for kept in dict.fromkeys(choices)]

    def _fewest(self, cold_bytes: int) -> tuple[int, ...]:
        body = self._all[:-1]
        kinds = [(self._forms[n], tuple(each.type for each in self._tensors[n])) for n in body]
        firsts = [kinds.index(kind) for kind, _ in Counter(kinds).most_common()]
        kept = set({self._forms[n]: n for n in reversed(firsts)}.values())
        kept.update([n for n in firsts if n not in kept][: max(_MOST_KINDS - len(kept), 0)])
        while self._read_bytes([*kept, self._all[-1]]) < cold_bytes and len(kept) < len(body):
            counts = self._counts(sorted(kept))
            kept.add(max(set(body) - kept, key=lambda n: (counts[self._nearest(n, kept)[0]], -n)))
        return (*sorted(kept), self._all[-1])

    def _read_bytes(self, kept: Sequence[int]) -> float:
        whole = self._whole
        used = whole.number("expert_used_count") / (whole.number("expert_count") or 1)
        outer = {each.name: each.bytes for each in whole.tensors}
        tensors = (each for n in kept for each in self._tensors[n])
        within = sum(each.bytes * (used if "_exps" in each.name else 1) for each in tensors)
        return within + outer.get(OUTPUT, outer.get(EMBEDDINGS, 0))

    def _nearest(self, layer: int, kept: Sequence[int] | set[int]) -> list[int]:
        """Those of its form that have most of its bytes in the same types."""

        def apart(other: int) -> int:
            pairs = zip(self._tensors[layer], self._tensors[other], strict=True)
            return sum(ours.bytes for ours, theirs in pairs if ours.type != theirs.type)

        alike = {n: apart(n) for n in sorted(kept) if self._forms[n] == self._forms[layer]}
        least = min(alike.values())
        return [n for n, distance in alike.items() if distance == least]

    def _counts(self, kept: Sequence[int]) -> dict[int, float]:
        """Of all layers but the last."""
        counts = dict.fromkeys(kept, 0.0)
        for layer in self._all[:-1]:
            for each in (nearest := self._nearest(layer, kept)):
                counts[each] += 1 / len(nearest)
        return counts

    def _cut(self, kept: Sequence[int]) -> Cut:
        tensors = [each for each in self._whole.tensors if each.layer is None]
        tensors += (each.in_layer(new) for new, n in enumerate(kept) for each in self._tensors[n])
        update = {"settings": self._settings(kept), "tensors": tuple(tensors)}
        counts = (round(count, 6) for count in self._counts(kept[:-1]).values())
        sliding = tuple(self._sliding[n] for n in kept)
        return Cut(self._whole.model_copy(update=update), (*counts, 1.0), sliding)

    def _settings(self, kept: Sequence[int]) -> dict[str, Setting]:
        whole, settings = self._whole, dict(self._whole.settings)
        shared_from = whole.layers - whole.number("attention.shared_kv_layers")
        values = {
            "block_count": len(kept),
            "nextn_predict_layers": 0,
            "leading_dense_block_count": sum(
                n < whole.number("leading_dense_block_count") for n in kept
            ),
            "attention.shared_kv_layers": sum(n >= shared_from for n in kept),
            **{key: tuple(each[n] for n in kept) for key, each in self._by_layer.items()},
        }
        for key in values.keys() & settings.keys():
            settings[key] = settings[key].model_copy(update={"value": values[key]})
        if kept[-1] < len(kept):
            return settings
        if any(self._sliding):
            pattern = tuple(self._sliding[n] for n in kept)
            settings["attention.sliding_window_pattern"] = Setting.of(pattern)
        if "full_attention_interval" in settings:
            recurrent = (any(".ssm_" in each.name for each in self._tensors[n]) for n in kept)
            settings["attention.recurrent_layers"] = Setting.of(tuple(recurrent))
        return settings
