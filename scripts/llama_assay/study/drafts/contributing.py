"""What llama.cpp's CONTRIBUTING.md asks for beside the speed, as a study has it."""

from collections.abc import Mapping, Sequence
from typing import Any

from llama_assay.study.drafts import models as drafted


def add(study: dict[str, Any], types: Sequence[str]) -> None:
    """Perplexity by each build, and test-backend-ops."""
    for experiment in study["experiments"].values():
        experiment["test_backend_ops"] = True
        experiment.setdefault("cases", True)
    first, *others = study["builds"]
    models = study["models"]
    parents = {entry.get("from") for entry in models.values()}
    real = [name for name in models if name not in parents and _is_real(name, models)]
    if not real:
        more, real = drafted.small_and_real(study["sources"], first, types)
        models |= more
    limit = {"max_kl": output["tolerance"]} if (output := experiment.get("output")) else {}
    study["quality"] = {
        name: {"reference": name, "build": first, "builds": list(others), **limit} for name in real
    }


def _is_real(name: str, models: Mapping[str, Mapping[str, str]]) -> bool:
    entry = models[name]
    return (
        _is_real(entry["from"], models) if "from" in entry else not entry.keys() & {"like", "tiny"}
    )
