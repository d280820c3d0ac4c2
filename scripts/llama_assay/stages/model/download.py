"""The download and hub stages. What has come of a file is kept, so that the next run resumes it."""

import functools
from collections.abc import Callable
from contextlib import closing
from fnmatch import fnmatch
from pathlib import Path

from llama_assay.errors import InputError, StageError
from llama_assay.llamacpp import building
from llama_assay.llamacpp.scan import hub
from llama_assay.llamacpp.scan.references import HubPath
from llama_assay.llamacpp.scan.remote import RemoteStream
from llama_assay.plan.context import Context
from llama_assay.stages.model import DownloadRecipe, HubRecipe
from llama_assay.store.digests import sha256_file
from llama_assay.system.progress import transferred
from llama_assay.text import redact

# Exports for other runtimes can be several times the model's size.
_OTHER_RUNTIMES = ("onnx/", "original/", "openvino/")


def make_download(recipe: DownloadRecipe, context: Context) -> None:
    context.log.say(f"GET {recipe.url}")
    folder = context.results.downloads / recipe.key()
    try:
        _fetch(
            lambda rest: RemoteStream(recipe.url, rest=rest),
            folder / recipe.name,
            recipe.sha256,
            context,
        )
    except InputError as error:
        raise StageError(f"cannot fetch {redact(recipe.url)}: {error}") from None
    folder.replace(context.draft.folder)


def make_hub(recipe: HubRecipe, context: Context) -> None:
    folder = context.results.downloads / recipe.key()
    name = f"{recipe.repository} at {recipe.revision[:12]}"
    try:
        files = hub.listing(recipe.repository, recipe.revision).files
        for path, target in _wanted(recipe, list(files)).items():
            context.log.note(f"GET {path} of {name}")
            file = HubPath(recipe.repository, recipe.revision, path, True)
            _fetch(functools.partial(hub.open_on_hub, file), folder / target, files[path], context)
    except InputError as error:
        raise StageError(f"cannot fetch {name}: {error}") from None
    folder.replace(context.draft.folder)


def _wanted(recipe: HubRecipe, files: list[str]) -> dict[str, str]:
    """Each with its name in the artifact."""
    if recipe.file:
        shards = building.split_shards(recipe.file)
        if absent := [shard for shard in shards if shard not in files]:
            raise InputError(f"it has no file {absent[0]}")
        return {shard: Path(shard).name for shard in shards}
    if not any(fnmatch(file, "*.safetensors") and "/" not in file for file in files):
        raise InputError("it has no safetensors; for a GGUF there, name it with file")
    return {
        file: file
        for file in files
        if any(fnmatch(file, pattern) for pattern in building.CONVERTER_INPUTS)
        and not file.startswith((*_OTHER_RUNTIMES, "/"))
        and ".." not in Path(file).parts
    }


def _fetch(
    open_from: Callable[[int], RemoteStream], target: Path, sha256: str | None, context: Context
) -> None:
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.partial")
    with partial.open("ab") as file, closing(open_from(before := file.tell())) as stream:
        if before:
            context.log.say(f"resuming {target.name} after {before:,} bytes")
        while piece := stream.read():
            file.write(piece)
            context.log.progress.show(transferred(file.tell(), stream.size or 0))
    if sha256 and (found := sha256_file(partial)) != sha256:
        partial.unlink()
        if not before:
            raise InputError(f"{target.name} has SHA-256 {found}, not the pinned {sha256}")
        # The part that was kept may be what is wrong.
        _fetch(open_from, target, sha256, context)
    else:
        partial.rename(target)
