"""Reading format 1, which releases 0.1 and 0.2 wrote.

Nothing stored is rewritten. Its files are read as today's records, and its keys stay in use.
"""

import contextlib
import functools
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from llama_assay.errors import StageError
from llama_assay.records import Versioned
from llama_assay.store.keys import Conditions, digest
from llama_assay.store.manifest import MANIFEST
from llama_assay.store.results import MEASURE, Results
from llama_assay.verdicts.interval import ERROR_RATE

# A build's key stands for these options unless it names others. Never change them.
PRESETS = {
    "GGML_METAL": "OFF",
    "GGML_BLAS": "OFF",
    "LLAMA_BUILD_UI": "OFF",
    "LLAMA_USE_PREBUILT_UI": "OFF",
    "LLAMA_OPENSSL": "OFF",
    "LLAMA_CURL": "OFF",
    "LLAMA_BUILD_NUMBER": "0",
    "CMAKE_BUILD_TYPE": "Release",
}
STAGES_WITH_OUTPUT = ("shapes",)
"""Those that checked output, and no longer exist."""

_OF_0_1 = b'"made_by": "llama-assay 0.1'
_EQUAL_LOOKS = 6


def measurement(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """From the samples.json of this folder."""
    method = content.get("turns", "time") if content["mode"] == "lockstep" else "process"
    return content | {
        "method": method,
        "method_reason": content["mode_reason"],
        "periods": content["holds"],
        "rounds": [{"period": each["hold"], "runs": each["heats"]} for each in content["rounds"]],
        "error_rate": None if content.get("by_budget") else _error_rate(folder),
    }


def _error_rate(folder: Path) -> float:
    """With `rounds: auto`, release 0.1 could stop at any of several looks."""
    recipe = _json(folder / MANIFEST)["recipe"] if (folder / MANIFEST).exists() else {}
    # That of one node's part of a set holds the whole set's.
    fixed = isinstance(recipe.get("whole", recipe).get("rounds"), int)
    return ERROR_RATE if fixed else ERROR_RATE / _EQUAL_LOOKS


def output_checks(artifact: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each with its folder. They kept their findings, and no evidence."""
    for file in sorted(artifact.glob("*/shapes.json")):
        yield file.parent, _json(file)
    for file in artifact.glob("output.json"):
        passes = _json(file)["passes"]
        sections = [{"name": p["phase"], "tokens": p["tokens"], **p["score"]} for p in passes]
        yield artifact, {"sections": sections}


class _FirstUse(Versioned):
    conditions: Conditions


class OlderKeys:
    """Format 1 left the conditions out of a key, such as the linker and the CPU's governor.

    Release 0.2 noted beside the key what they were. For a key of release 0.1 we take them to be
    those of the first run that asks for it, as far as its samples do not say otherwise.
    """

    def __init__(self, results: Results) -> None:
        self._results = results
        self.to_note: dict[str, Conditions] = {}

    def stands_for(self, key: str, now: Conditions) -> bool:
        """Whether the store has used a key without its conditions, and under these."""
        if (noted := self.to_note.get(key, _noted(key, self._results))) is not None:
            return noted == now
        if key not in self._of_0_1 or now | self._recorded(key) != now:
            return False
        self.to_note[key] = now
        return True

    @functools.cached_property
    def _of_0_1(self) -> set[str]:
        """Its measurements and the identities of its builds, also of those that gc has deleted."""
        # Most stores have none, and two stages are enough to tell.
        if not any(self._manifests_of_0_1("build")) and not any(self._manifests_of_0_1(MEASURE)):
            return set()
        return {key for manifest in self._manifests_of_0_1("*") for key in _keys(manifest)}

    def _manifests_of_0_1(self, stage: str) -> Iterator[dict[str, Any]]:
        for path in self._results.store.glob(f"{stage}/*/{MANIFEST}"):
            with contextlib.suppress(OSError, ValueError):
                if _OF_0_1 in path.read_bytes():
                    yield _json(path)

    def _recorded(self, key: str) -> Conditions:
        try:
            samples = _json(self._results.store / MEASURE / key / "samples.json")
        except (OSError, ValueError):
            return {}
        layout = samples["holds"][0]["host"]["layout"]
        return {"governors": " ".join(layout["governors"]), "cpu_limit": str(layout["cpu_limit"])}


def note(keys: Mapping[str, Conditions], results: Results) -> None:
    """The one change to a store of format 1. Call this under the store's lock."""
    for key, conditions in keys.items():
        if (noted := _noted(key, results)) is None:
            _FirstUse(conditions=conditions).write(_note(key, results))
        elif noted != conditions:
            raise StageError("another host used the store while this run waited; run it again")


def _keys(manifest: dict[str, Any]) -> Iterator[str]:
    recipe = manifest["recipe"]
    yield manifest["key"]
    yield from re.findall(r'"identity": "(\w+)"', json.dumps(recipe))
    if manifest["stage"] == "build":
        rest = {name: value for name, value in recipe.items() if name not in ("targets", "wishes")}
        yield digest([manifest["stage"], manifest["recipe_version"], rest])


def _noted(key: str, results: Results) -> Conditions | None:
    try:
        return _FirstUse.read(_note(key, results)).conditions
    except (OSError, ValidationError):
        return None


def _note(key: str, results: Results) -> Path:
    return results.notes / "conditions" / f"{key}.json"


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())
