"""Pick out a model's matmul weights, and offer each to the back end as the loader does."""

from collections.abc import Iterator

from llama_assay.llamacpp.fastpaths import Backend, Placement
from llama_assay.llamacpp.fastpaths_tensors import (
    EMBEDDING,
    OUTPUT_STAYS_PLAIN,
    has_tied_output,
    is_experts,
    is_multiplied,
    rank,
)
from llama_assay.llamacpp.scan.header import Tensor
from llama_assay.llamacpp.scan.model import ScannedModel


def is_language_model(scanned: ScannedModel) -> bool:
    return scanned.architecture != "clip" and scanned.kind not in ("adapter", "imatrix", "mmproj")


def place_weights(scanned: ScannedModel, backend: Backend) -> Iterator[tuple[Tensor, Placement]]:
    tied = has_tied_output(scanned.architecture, {tensor.name for tensor in scanned.tensors})
    for tensor in scanned.tensors:
        output = tied and tensor.name == EMBEDDING and rank(tensor.shape) > 1
        if not (output or is_multiplied(tensor.name, tensor.shape)):
            continue
        if not is_language_model(scanned):
            yield tensor, Placement("unknown")
        elif output and scanned.architecture in OUTPUT_STAYS_PLAIN:
            yield tensor, Placement("neither", "used in place as the output")
        else:
            yield tensor, backend.place(tensor.type, tensor.shape, experts=is_experts(tensor.name))
