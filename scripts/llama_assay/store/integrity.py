"""Holding every artifact against its manifest, by hashing all of it again."""

from llama_assay.errors import NewerFormat, StageError
from llama_assay.store.digests import sha256_file
from llama_assay.store.keys import Ref
from llama_assay.store.manifest import MANIFEST, files_of
from llama_assay.store.results import Results

# A stray file matters only where a program might load it.
_LOADED_FROM = ("build", "environment", "hub")


def damage(ref: Ref, results: Results) -> str | None:
    folder = results.artifact(ref)
    try:
        manifest = results.manifest(ref)
    except NewerFormat:
        raise
    except StageError:
        return f"{MANIFEST} is {'damaged' if (folder / MANIFEST).exists() else 'missing'}"
    if manifest.ref != ref:
        return f"it holds {manifest.stage}/{manifest.key}"
    present = files_of(folder)
    for name in sorted({*present, *manifest.outputs}):
        if name not in present:
            return f"{name} is missing"
        if name in manifest.outputs and sha256_file(present[name]) != manifest.outputs[name]:
            return f"{name} has changed"
        if name not in manifest.outputs and ref.stage in _LOADED_FROM:
            return f"{name} does not belong there"
    return None
