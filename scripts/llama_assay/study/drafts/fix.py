"""The study behind `llama-assay fix`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.llamacpp.building import fastest_options
from llama_assay.llamacpp.scan.references import label
from llama_assay.study.document import Document
from llama_assay.study.drafts import saving
from llama_assay.system.native import os_side
from llama_assay.text import suggestion


@dataclass(frozen=True)
class Request:
    model: str
    original: str | None
    type: str
    requantize: bool
    tensor_types: Mapping[str, str]
    texts: Mapping[str, Path | None]
    """For the calibration and the evaluation."""
    chunks: int


def save_study(request: Request, path: Path) -> Document:
    import gguf

    known = [kind.name for kind in gguf.GGMLQuantizationType]
    for kind in (kind for kind in request.tensor_types.values() if kind.upper() not in known):
        raise InputError(
            f"--tensor-type: no tensor has the type '{kind}'; {suggestion(kind, known)}"
        )
    return saving.save_study(_study(request, path), path)


def _study(request: Request, file: Path) -> dict[str, object]:
    corpora, on = saving.corpora(request.texts, request.chunks, file)
    start = "original" if request.original else "before"
    after = {
        "from": start,
        "build": "stock",
        "quantize": request.type,
        **({"tensor_types": dict(request.tensor_types)} if request.tensor_types else {}),
        "imatrix": on["calibration"],
        "requantize": request.requantize,
    }
    given = {"original": request.original} if request.original else {}
    given["before"] = request.model
    models = {name: saving.model_entry(text, file) for name, text in given.items()}
    # Now, and not after minutes of building.
    if not request.requantize and (types := saving.quantized_types(models[start], given[start])):
        raise InputError(
            f"{label(given[start])} is already quantized ({types}), and quantizing twice "
            "adds the errors up; name the original weights with --from, or pass --requantize"
        )
    arms = {name: {"model": name} for name in ("before", "after")}
    return {
        "sources": saving.default_section("sources"),
        "builds": {"stock": {"source": "llama", "cmake": fastest_options(os_side.cpu().machine)}},
        **corpora,
        "models": {**models, "after": after},
        "scan": {"models": list(arms), "build": "stock"},
        "quality": {
            "fix": {"reference": start, "models": list(arms), "build": "stock", **on["evaluation"]}
        },
        "experiments": {"fix": {"driver": "bench", "build": "stock", "arms": arms}},
    }
