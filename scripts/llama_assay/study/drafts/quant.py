"""The study behind `llama-assay quant`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from llama_assay.study.document import Document
from llama_assay.study.drafts import saving
from llama_assay.study.drafts.changes import Side
from llama_assay.study.drafts.sharing import of_one_side
from llama_assay.study.drafts.sides import builds_of

ORIGINAL = "original"


@dataclass(frozen=True)
class Request:
    side: Side
    type: str
    original: Mapping[str, str]
    """The model's entry."""
    cmake: Mapping[str, str]
    texts: Mapping[str, Path | None]
    """For the calibration and the evaluation."""
    chunks: int
    threads: int | None
    model: str
    flags: Sequence[str]
    """Those that another machine needs to do the same."""


def save_study(request: Request, beside: Sequence[str], path: Path) -> Document:
    """With no type beside it, this only makes the model, whose size then chooses those."""
    sources, builds = builds_of([request.side], request.cmake, path)
    (build,) = builds
    corpora, on = saving.corpora(request.texts, request.chunks, path)
    models: dict[str, object] = {ORIGINAL: dict(request.original)}
    for kind in (kinds := [request.type, *beside]):
        imatrix = dict(on["calibration"])
        models[kind] = {"from": ORIGINAL, "quantize": kind, "build": build, "imatrix": imatrix}
    study: dict[str, object] = {"sources": sources, "builds": builds, **corpora, "models": models}
    study["scan"] = {"models": list(kinds), "build": build, "verify": False}
    if beside:
        scores = {"reference": ORIGINAL, "models": list(kinds), "build": build, **on["evaluation"]}
        arms = {kind: {"model": kind} for kind in (beside[0], request.type, *beside[1:])}
        threads = {"threads": request.threads} if request.threads else {}
        study["quality"] = {"quant": scores}
        study["experiments"] = {
            "quant": {"build": build, "arms": arms, "dispatch": False, **threads}
        }
    command = of_one_side(("quant", request.type), request.side, [request.model], request.flags)
    return saving.save_study(study, path, *command)
