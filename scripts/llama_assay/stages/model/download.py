"""The download and hub stages. What has come of a file is kept, so that the next run resumes it."""

import io
import logging
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import httpx2
import tenacity
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.file_download import http_get
from huggingface_hub.utils.tqdm import disable_progress_bars

from llama_assay.errors import InputError, StageError
from llama_assay.llamacpp import building
from llama_assay.llamacpp.scan import hub
from llama_assay.llamacpp.scan.references import HubPath
from llama_assay.llamacpp.scan.remote import describe_status
from llama_assay.plan.context import Context
from llama_assay.stages.model import DownloadRecipe, HubRecipe
from llama_assay.store.digests import sha256_file
from llama_assay.system.progress import transferred
from llama_assay.text import redact

# Exports for other runtimes can be several times the model's size.
_OTHER_RUNTIMES = ("onnx/", "original/", "openvino/")
# The hub serves no more in one answer.
_LARGEST_RANGE = 50 * 10**9


def make_download(recipe: DownloadRecipe, context: Context) -> None:
    context.log.say(f"GET {recipe.url}")
    folder = context.results.downloads / recipe.key()
    try:
        _fetch(recipe.url, None, folder / recipe.name, hub.Listed(recipe.sha256, None), context)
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
            _fetch(hub.url_of(file), hub.token(), folder / target, files[path], context)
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


class _Partial(io.BufferedWriter):
    def __init__(self, path: Path, size: int | None, context: Context) -> None:
        super().__init__(io.FileIO(path, "a"))
        self._size, self._progress = size or 0, context.log.progress

    def write(self, data: Any, /) -> int:
        self._progress.show(transferred(self.tell() + len(data), self._size))
        return super().write(data)


def _fetch(url: str, token: str | None, target: Path, listed: hub.Listed, context: Context) -> None:
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{target.name}.partial")
    with _Partial(partial, listed.size, context) as file:
        if before := file.tell():
            context.log.say(f"resuming {target.name} after {before:,} bytes")
        _append(url, token, file, listed.size)
    if listed.sha256 and (found := sha256_file(partial)) != listed.sha256:
        partial.unlink()
        if not before:
            raise InputError(f"{target.name} has SHA-256 {found}, not the pinned {listed.sha256}")
        # The part that was kept may be what is wrong.
        _fetch(url, token, target, listed, context)
    else:
        partial.rename(target)


def _is_the_servers_fault(error: BaseException) -> bool:
    return isinstance(error, HfHubHTTPError) and error.response.is_server_error


@tenacity.retry(
    retry=tenacity.retry_if_exception(_is_the_servers_fault),
    stop=tenacity.stop_after_attempt(4),
    wait=tenacity.wait_exponential(0.25),
    reraise=True,
)
def _get(url: str, file: _Partial, headers: dict[str, str], size: int | None) -> None:
    """Its messages would quote the end of the URL, where a token may be."""
    start, name = min(file.tell(), size or file.tell()), Path(file.name).stem
    http_get(
        url, file, resume_size=start, headers=headers, expected_size=size, displayed_filename=name
    )


def _append(url: str, token: str | None, file: _Partial, size: int | None) -> None:
    """By http_get, since hf_hub_download throws away what an earlier run has fetched of a file."""
    disable_progress_bars()
    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)
    headers = {"Accept-Encoding": "identity"}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    try:
        for end in range(_LARGEST_RANGE, size or 0, _LARGEST_RANGE):
            _get(url, file, headers | {"Range": f"bytes=0-{end - 1}"}, end)
        _get(url, file, headers, size)
    except HfHubHTTPError as error:
        # With this status, an earlier run has fetched it all.
        if (status := error.response.status_code) != 416 or not file.tell():
            raise InputError(describe_status(status)) from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise InputError(f"{type(error).__name__}: {error}") from None
