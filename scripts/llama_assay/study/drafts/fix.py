"""The study behind `llama-assay fix`."""

from dataclasses import dataclass
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.llamacpp.building import fastest_options
from llama_assay.llamacpp.scan.model import scan_model
from llama_assay.llamacpp.scan.references import HubPath, parse_reference
from llama_assay.study.document import Document
from llama_assay.study.drafts import saving
from llama_assay.system.native import os_side


@dataclass(frozen=True)
class Request:
    model: str
    original: str | None
    type: str
    requantize: bool
    calibration: Path | None
    evaluation: Path | None
    chunks: int


def save_study(request: Request, path: Path) -> Document:
    _require_original(request)
    return saving.save_study(_study(request, path), path)


def _require_original(request: Request) -> None:
    """Refuse now, not after minutes of building."""
    start = request.original or request.model
    reference = parse_reference(start)
    if request.requantize or (isinstance(reference, HubPath) and not reference.is_file):
        return
    if quantized := scan_model(start).quantized_types:
        raise InputError(
            f"{reference} is already quantized ({', '.join(quantized)}), and quantizing twice "
            "adds the errors up; name the original weights with --from, or pass --requantize"
        )


def _study(request: Request, file: Path) -> dict[str, object]:
    texts = {"calibration": request.calibration, "evaluation": request.evaluation}
    corpora = {
        name: {"path": saving.path_entry(path, file)} for name, path in texts.items() if path
    }

    def on(corpus: str) -> dict[str, object]:
        return {"chunks": request.chunks} | ({"corpus": corpus} if corpus in corpora else {})

    start = "original" if request.original else "before"
    after = {
        "from": start,
        "build": "stock",
        "quantize": request.type,
        "imatrix": on("calibration"),
        "requantize": request.requantize,
    }
    given = {"original": request.original} if request.original else {}
    given["before"] = request.model
    models = {name: saving.model_entry(text, file) for name, text in given.items()}
    arms = {name: {"model": name} for name in ("before", "after")}
    return {
        "sources": saving.default_section("sources"),
        "builds": {"stock": {"source": "llama", "cmake": fastest_options(os_side.cpu().machine)}},
        **({"corpora": corpora} if corpora else {}),
        "models": {**models, "after": after},
        "scan": {"models": list(arms), "build": "stock"},
        "quality": {
            "fix": {"reference": start, "models": list(arms), "build": "stock", **on("evaluation")}
        },
        "experiments": {"fix": {"driver": "bench", "build": "stock", "arms": arms}},
    }
