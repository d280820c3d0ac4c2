"""The models of a study that a command writes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from llama_assay.errors import InputError
from llama_assay.llamacpp import backends, commits
from llama_assay.llamacpp.fastpaths_cpu import is_on
from llama_assay.llamacpp.scan.references import HubPath, is_remote, parse_reference
from llama_assay.llamacpp.shapes import MODELS, STAND_IN, TINY, USUAL
from llama_assay.study import pins
from llama_assay.study.drafts import saving
from llama_assay.study.drafts.changes import Side
from llama_assay.study.drafts.repository import Folder
from llama_assay.text import suggestion

_SMALL, _USUAL_TYPE = "smol", "Q4_0"
_SEEN_BY_THE_HOOK = "ggml_cpu_extra_compute_forward"

Models = tuple[dict[str, object], list[str]]
"""A study's section, and the names of those that are timed."""


def named(texts: Sequence[str], types: Sequence[str], build: str, study: Path) -> Models:
    """With a build of its own, the quantizer would cost a third one."""
    entries: dict[str, dict[str, str]] = {}
    for text in texts:
        entry = _entry(text, study)
        kinds = types if "like" in entry else ()
        for own in [entry | {"quantize": kind} for kind in kinds] or [entry]:
            name = name_of(own)
            entries[name + (f" ({len(entries) + 1})" if name in entries else "")] = own
    return _quantized(entries, types, build)


def small_and_real(sources: dict[str, Any], build: str, types: Sequence[str] = ()) -> Models:
    """`sources` may get one more."""
    default = saving.default_section("models")[_SMALL]
    assert isinstance(default, dict)
    entry = {key: str(value) for key, value in default.items()}
    if next(iter(sources.values()))["commit"] != commits.PIN:
        # Another commit's converter may need other packages, and has nothing to add here.
        sources["pinned"] = saving.default_section("sources")["llama"]
        entry["source"] = "pinned"
    return _quantized({_SMALL: entry}, types, build)


def usual_stand_in(sides: Sequence[Side], cmake: Mapping[str, str]) -> list[str]:
    """Nothing where the hook could not time its layers apart, and so weight them."""
    options = {name.partition(":")[0]: value for name, value in cmake.items()}
    is_split = backends.of_options(options) or is_on(options, "GGML_BLAS", default=False)
    is_seen = is_on(options, "BUILD_SHARED_LIBS", default=True) and all(
        side.repository.mentions(side.commit, _SEEN_BY_THE_HOOK, "ggml/src")
        for side in sides
        if isinstance(side.repository, Folder)
    )
    return [STAND_IN + USUAL[0]] if is_seen and not is_split else []


def name_of(entry: Mapping[str, str]) -> str:
    if "tiny" in entry:
        return f"tiny-{entry['tiny']}"
    name = Path(next(entry[key] for key in ("like", "path", "file", "hf") if key in entry)).name
    return name + (f"-{entry['quantize'].lower()}" if "quantize" in entry else "")


def _quantized(entries: Mapping[str, dict[str, str]], types: Sequence[str], build: str) -> Models:
    models, timed = dict[str, object](), []
    for name, entry in entries.items():
        models[name] = entry | {"build": build} if entry.keys() & {"like", "tiny"} else entry
        is_safetensors = "hf" in entry and "file" not in entry
        kinds = [] if "like" in entry else types or ([_USUAL_TYPE] if is_safetensors else [])
        made = {f"{name}-{k.lower()}": {"from": name, "quantize": k, "build": build} for k in kinds}
        models |= made
        timed += list(made) or [name]
    return models, timed


def _entry(text: str, study: Path) -> dict[str, str]:
    if text.startswith(TINY):
        return {"tiny": text.removeprefix(TINY)}
    if not text.startswith(STAND_IN):
        return saving.model_entry(text, study)
    if (name := text.removeprefix(STAND_IN)).lower() in MODELS:
        return {"like": name.lower()}
    reference = parse_reference(name)
    if isinstance(reference, HubPath):
        if not pins.is_hash(reference.revision):
            commit = pins.hub_revision(reference.repo, reference.revision)
            reference = replace(reference, revision=commit)
        return {"like": str(reference)}
    if is_remote(name):
        raise InputError(f"{STAND_IN} takes a built-in name, a path, or hf:owner/repo/file.gguf")
    if not Path(reference.path).exists():
        raise InputError(f"'{name}' is no file and no built-in name; {suggestion(name, MODELS)}")
    path = saving.path_entry(Path(reference.path), study)
    return {"like": f"./{path}" if path.lower() in MODELS else path}
