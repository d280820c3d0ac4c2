"""The study behind `llama-assay compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.llamacpp import commits
from llama_assay.study.drafts import saving
from llama_assay.study.drafts.changes import Side, read_change
from llama_assay.study.drafts.repository import Folder

_DEFAULT_MODEL, _DEFAULT_TYPE = "smol", "Q4_0"


@dataclass(frozen=True)
class Request:
    words: Sequence[str]
    repo: str | None
    model: str | None
    quantize: str | None
    cmake: Mapping[str, str]
    generate: int
    prompt: int
    limits: Mapping[str, object]
    settings: Mapping[str, object]
    """More keys of the experiment; None leaves one out."""


def save_study(request: Request, path: Path) -> None:
    if not (request.generate or request.prompt):
        raise InputError("--generate and --prompt are both 0, so there is nothing to time")
    saving.require_replaceable(path)
    patch_file = path.with_name(f"{path.stem}.uncommitted.patch")
    change = read_change(request.words, request.repo, [path, patch_file])
    models, patches = _models(request, path), list(change.patches)
    if change.uncommitted:
        saving.save(change.uncommitted, patch_file)
        patches.append(patch_file)
    first, second = change.baseline.name, change.candidate.name
    second += " again" * (first == second)
    sources = {"llama": _source(change.baseline, path)}
    if change.candidate.commit != change.baseline.commit:
        sources["changed"] = _source(change.candidate, path)
    work = {"decode": {"generate": request.generate}, "prefill": {"prompt": request.prompt}}
    builds = {
        first: {"source": "llama", "cmake": dict(request.cmake)},
        second: {
            "source": list(sources)[-1],
            "patches": [saving.path_entry(patch, path) for patch in patches],
            "cmake": dict(request.cmake),
        },
    }
    if len(models) > 1:
        # Or the options of --cmake would cost a third build, for the quantizer alone.
        models[list(models)[-1]]["build"] = first
    limits = _given(request.limits)
    experiment = {
        "model": list(models)[-1],
        "workloads": {name: size for name, size in work.items() if any(size.values())},
        "arms": {name: {"build": name} for name in builds},
        "gate": limits and [{"metric": "throughput", **limits}],
        **request.settings,
    }
    study: dict[str, object] = {
        "sources": sources,
        "builds": {name: _given(build) for name, build in builds.items()},
        "models": models,
        "experiments": {"compare": _given(experiment)},
    }
    saving.save_study(study, path)


def _given(entries: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in entries.items() if value not in (None, [], {})}


def _source(side: Side, study: Path) -> dict[str, object]:
    repository, commit = side.repository, side.commit
    if isinstance(repository, Folder):
        return {"git": saving.path_entry(repository.path, study), "commit": commit}
    mirrors = [commits.MIRRORS[commit]] if commit in commits.MIRRORS else []
    return _given({"git": repository.url, "commit": commit, "mirrors": mirrors})


def _models(request: Request, study: Path) -> dict[str, dict[str, str]]:
    """The one to run is the last."""
    if request.model is None:
        default = saving.default_section("models")[_DEFAULT_MODEL]
        assert isinstance(default, dict)
        name, entry = _DEFAULT_MODEL, {key: str(value) for key, value in default.items()}
    else:
        entry = saving.model_entry(request.model, study)
        name = Path(entry.get("path") or entry.get("file") or entry["hf"]).name
    is_safetensors = "hf" in entry and "file" not in entry
    if not (kind := request.quantize or (_DEFAULT_TYPE if is_safetensors else None)):
        return {name: entry}
    return {name: entry, f"{name}-{kind.lower()}": {"from": name, "quantize": kind}}
