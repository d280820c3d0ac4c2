"""The stand_in stage. The build's own programs choose the types and quantize the values."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from llama_assay.errors import MachineFault, StageError
from llama_assay.llamacpp import building
from llama_assay.llamacpp.scan.header import SIZES
from llama_assay.llamacpp.scan.model import scan_model
from llama_assay.llamacpp.shapes import MODELS
from llama_assay.llamacpp.stand_ins import weights
from llama_assay.llamacpp.stand_ins.blueprint import OUTPUT, Blueprint, Weights
from llama_assay.llamacpp.stand_ins.built_in import blueprint_of, miniature
from llama_assay.llamacpp.stand_ins.layers import Cut, Layers
from llama_assay.llamacpp.stand_ins.writing import write_flat_imatrix, write_gguf
from llama_assay.plan.context import Context
from llama_assay.stages.model import ABOUT, MODEL, StandIn, StandInRecipe, originals
from llama_assay.system import environment
from llama_assay.system.native import os_side
from llama_assay.system.process import Command, Finished

_NEEDS_AN_IMATRIX = re.compile(r"IQ[123]_|Q2_K_S")
_OF_A_DRAW = (256, 128)
_SLIDING = re.compile(r"layer +\d+ assigned to device .*, is_swa = (\d)")
_LOAD_ERROR = re.compile(r"error loading model[^:]*: (.*)")


def make(recipe: StandInRecipe, context: Context) -> None:
    whole = originals.blueprint(recipe.reference)
    if recipe.header and originals.digest_of(whole) != recipe.header:
        raise MachineFault(f"{recipe.name} changed while the study was running; run it again")
    maker, path = Maker(context.programs(recipe.build), context), context.draft.folder / MODEL
    cut = maker.write(path, whole, recipe.name, recipe.type, recipe.cold_bytes)
    about = StandIn(name=recipe.name, type=recipe.type, layers=whole.layers, counts=cut.counts)
    about.write(context.draft.folder / ABOUT)


class Maker:
    def __init__(self, programs: Path, context: Context) -> None:
        self._programs, self._context, self._folder = programs, context, context.empty_folder()

    def write(self, path: Path, whole: Blueprint, name: str, kind: str, cold_bytes: int) -> Cut:
        """Without a `kind` of quantization, it has the blueprint's types."""
        thin, problem = self._thin(whole), ""
        # It tells of the layers before it finds that the weights are too small.
        sliding = _sliding(self._load(thin))
        if kind:
            whole = whole.with_types(self._types(thin, kind))
        for cut in Layers(whole, sliding).cuts(cold_bytes):
            if why := originals.too_large(cut.blueprint.bytes, os_side.memory().total):
                raise StageError(f"{problem}. With more layers, {why}" if problem else why)
            self._fill(path, cut.blueprint, name)
            if (loaded := self._load(path)).fault:
                cause = _LOAD_ERROR.search(loaded.stderr)
                problem = f"this build cannot run it: {cause[1] if cause else loaded.last_words()}"
            elif _sliding(loaded)[: len(cut.counts)] not in (cut.sliding, ()):
                problem = "this build gives other layers a sliding window than the header does"
            else:
                return cut
            self._context.log.note(f"with {len(cut.counts)} layers, {problem}")
            if "unknown model architecture" in problem:
                break
        raise StageError(problem)

    def write_miniature(self, path: Path, name: str, kind: str) -> None:
        self.write(path, blueprint_of(miniature(MODELS[name])), name, kind or MODELS[name].type, 0)

    def _fill(self, path: Path, model: Blueprint, name: str) -> None:
        # Unlike numpy's newer generators, this one never changes its stream.
        chance, by_type = np.random.RandomState(0), defaultdict(list)
        for draw in sorted(set(map(weights.draw_of, model.tensors))):
            by_type[draw.type].append(draw)
        blocks = {
            draw: own
            for kind, draws in by_type.items()
            if not re.fullmatch(r"I\d+", kind)
            for draw, own in zip(draws, self._blocks(draws, chance), strict=True)
        }
        write_gguf(
            path,
            model,
            f"a stand-in for {name}, with random weights",
            lambda tensor: weights.contents(tensor, model, blocks, chance),
        )

    def _blocks(
        self, draws: Sequence[weights.Draw], chance: np.random.RandomState
    ) -> Iterator[NDArray[np.uint8]]:
        """For draws of one type."""
        kind, size = draws[0].type, SIZES[draws[0].type]
        drawn = [chance.normal(each.mean, each.spread, _OF_A_DRAW[::-1]) for each in draws]
        values = np.concatenate(drawn).astype(np.float32)
        if kind in ("F32", "F16", "BF16"):
            packed = gguf.quants.quantize(values, gguf.GGMLQuantizationType[kind]).tobytes()
        else:
            tensor = Weights(name=OUTPUT, shape=values.shape[::-1])
            model = blueprint_of(MODELS["llama-3.1-8b"]).model_copy(update={"tensors": (tensor,)})
            write_gguf(plain := self._folder / "values.gguf", model, "", lambda _: [values])
            made = self._quantize(plain, "Q8_0", kind, "--output-tensor-type", kind)
            if (found := scan_model(made).tensors[0]).type != kind:
                raise StageError(f"{building.QUANTIZE} of this build cannot make {kind}")
            packed = made.read_bytes()[-found.bytes :]
        yield from np.frombuffer(packed, np.uint8).reshape(len(draws), -1, size.bytes)

    def _thin(self, whole: Blueprint) -> Path:
        """All its tensors, each with two rows of zeros."""
        tensors = tuple(
            Weights(
                name=each.name,
                shape=(each.shape[0], *(min(side, 2) for side in each.shape[1:])),
                type=each.type if re.fullmatch(r"I\d+", each.type) else "F32",
            )
            for each in whole.tensors
        )
        model, path = whole.model_copy(update={"tensors": tensors}), self._folder / "thin.gguf"
        write_gguf(path, model, "", lambda tensor: [np.zeros(tensor.bytes, np.uint8)])
        return path

    def _types(self, thin: Path, kind: str) -> dict[str, str]:
        found = scan_model(self._quantize(thin, kind, kind)).tensors
        if unknown := next((each for each in found if not each.known_type), None):
            raise StageError(f"{kind} gives a type that we do not know, {unknown.type}")
        return {each.name: each.type for each in found}

    def _quantize(self, model: Path, mixture: str, kind: str, *options: str) -> Path:
        if _NEEDS_AN_IMATRIX.match(kind):
            shapes = {each.name: each.shape for each in scan_model(model).tensors}
            write_flat_imatrix(imatrix := self._folder / "imatrix.gguf", shapes)
            options += ("--imatrix", str(imatrix))
        made = self._folder / "quantized.gguf"
        words = (*options, str(model), str(made), mixture, str(self._context.threads))
        if (finished := self._ask(building.QUANTIZE, *words)).fault:
            raise StageError(finished.describe(f"for {kind}, {building.QUANTIZE}"))
        return made

    def _load(self, model: Path) -> Finished:
        one_token = ("-m", str(model), "-p", "0", "-n", "1", "-r", "1")
        return self._ask(building.BENCH, *one_token, "-t", "1", "-v")

    def _ask(self, program: str, *args: str) -> Finished:
        """Each prints a line for every tensor, which is of no use in the log."""
        env = environment.for_arm(self._folder) | {"GGML_NO_BACKTRACE": "1"}
        command = Command((str(self._programs / program), *args), env, self._folder)
        self._context.log.command(command)
        return self._context.ask(command)


def _sliding(loaded: Finished) -> tuple[bool, ...]:
    return tuple(each == "1" for each in _SLIDING.findall(loaded.stderr))
