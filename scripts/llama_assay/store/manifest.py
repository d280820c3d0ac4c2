"""An artifact's manifest: what it holds, and writing it."""

import hashlib
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import cast

from pydantic import JsonValue

from llama_assay import __version__
from llama_assay.records import Versioned, map_texts
from llama_assay.store.digests import sha256_file
from llama_assay.store.keys import Recipe, Ref, keyed
from llama_assay.text import redact

MANIFEST = "manifest.json"


class Manifest(Versioned):
    made_by: str
    made_at: str
    seconds: float
    stage: str
    key: str
    recipe_version: int
    recipe: dict[str, JsonValue]
    inputs: tuple[Ref, ...]
    outputs: dict[str, str]
    """The SHA-256 of every file."""
    warnings: tuple[str, ...]

    @property
    def ref(self) -> Ref:
        return Ref(stage=self.stage, key=self.key)

    @property
    def span(self) -> tuple[float, float]:
        """When its job began and ended, as timestamps, to the second and rounded outwards."""
        ended = datetime.fromisoformat(self.made_at).timestamp()
        return ended - self.seconds, ended + 1


@dataclass(frozen=True)
class Draft:
    folder: Path
    scratch: Path
    artifact: Path
    """Where the folder will lie once it is whole."""
    warnings: list[str]


def files_of(artifact: Path) -> dict[str, Path]:
    """By their names in the manifest."""
    paths = (path for path in sorted(artifact.rglob("*")) if path != artifact / MANIFEST)
    return {str(path.relative_to(artifact)): path for path in paths if path.is_file()}


def content_hash(manifest: Manifest) -> str:
    """The SHA-256 of an artifact's only file, or else of the list that sha256sum would print."""
    if len(manifest.outputs) == 1:
        return next(iter(manifest.outputs.values()))
    listing = "".join(f"{sha}  {name}\n" for name, sha in sorted(manifest.outputs.items()))
    return hashlib.sha256(listing.encode()).hexdigest()


def without_tokens(content: JsonValue) -> JsonValue:
    return cast(JsonValue, map_texts(content, redact))


def seal(draft: Draft, recipe: Recipe, inputs: tuple[Ref, ...], seconds: float) -> None:
    manifest = Manifest(
        made_by=f"llama-assay {__version__}",
        made_at=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        seconds=round(seconds, 2),
        stage=recipe.stage,
        key=draft.artifact.name,
        recipe_version=recipe.version,
        recipe=cast(dict[str, JsonValue], without_tokens(keyed(recipe))),
        inputs=inputs,
        outputs={name: sha256_file(path) for name, path in files_of(draft.folder).items()},
        warnings=tuple(map(redact, draft.warnings)),
    )
    manifest.write(draft.folder / MANIFEST)
