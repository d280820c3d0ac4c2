"""The stages that bring a file in: local, download, hub and corpus."""

import contextlib
import hashlib
import shutil
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import requests
import tenacity

from llama_assay.errors import StageError
from llama_assay.llamacpp import building
from llama_assay.plan.context import Context
from llama_assay.stages.model import CORPUS, CorpusRecipe, DownloadRecipe, HubRecipe, LocalRecipe
from llama_assay.stages.source.git import checked_out
from llama_assay.system import environment
from llama_assay.system.process import Command
from llama_assay.system.progress import Step, transferred
from llama_assay.text import one_line, read_text, redact

_TIMEOUT = 60
_TRIES = 4


class _Transient(StageError):
    pass


def make_local(recipe: LocalRecipe, context: Context) -> None:
    """The file stays where it is. The artifact says what was there."""
    lines = [f"{file.sha256}  {context.user_file(file).name}\n" for file in recipe.files]
    context.log.write("".join(f"{file.sha256}  {file.path}\n" for file in recipe.files))
    (context.draft.folder / "SHA256SUMS").write_text("".join(lines))


def make_download(recipe: DownloadRecipe, context: Context) -> None:
    context.log.say(f"GET {recipe.url}")
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_Transient),
        stop=tenacity.stop_after_attempt(_TRIES),
        wait=tenacity.wait_exponential(0.25),
        reraise=True,
    )
    found = retrying(_download, recipe.url, context.draft.folder / recipe.name, context)
    if found != recipe.sha256:
        raise StageError(
            f"{redact(recipe.url)} has SHA-256 {found}, not the pinned {recipe.sha256}"
        )


def _download(url: str, target: Path, context: Context) -> str:
    digest = hashlib.sha256()
    try:
        with requests.get(url, stream=True, timeout=_TIMEOUT) as reply, target.open("wb") as file:
            if not reply.ok:
                kind = _Transient if reply.status_code in (429, 500, 502, 503, 504) else StageError
                raise kind(f"{redact(url)} answered {reply.status_code} {reply.reason}")
            size = reply.headers.get("Content-Length", "")
            total = int(size) if size.isdecimal() else 0
            for block in reply.iter_content(2**20):
                digest.update(block)
                file.write(block)
                context.log.progress.show(transferred(file.tell(), total))
    except requests.RequestException as error:
        context.log.note(f"the download broke: {error}")
        raise _Transient(f"downloading {redact(url)} broke off: {type(error).__name__}") from None
    return digest.hexdigest()


def make_hub(recipe: HubRecipe, context: Context) -> None:
    folder = context.empty_folder()
    wanted = building.split_shards(recipe.file) if recipe.file else building.CONVERTER_INPUTS
    # A process of its own: the library downloads in threads that an interrupt would not end.
    program = (sys.executable, "-m", "llama_assay.stages.model.hub")
    argv = (*program, recipe.repository, recipe.revision, str(folder), *wanted)
    env = environment.for_fetching() | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}

    def so_far(total: str) -> Step:
        with contextlib.suppress(OSError):
            done = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
            return transferred(done, int(total) if total.isdecimal() else 0)
        return Step("downloading")

    fetched = context.log.attempt(Command(argv, env), so_far)
    name = f"{recipe.repository} at {recipe.revision[:12]}"
    if fetched.fault:
        cause = one_line(fetched.stdout.lstrip("0123456789"))
        raise StageError(f"cannot fetch {name}: {cause or fetched.last_words()}")
    shutil.rmtree(folder / ".cache", ignore_errors=True)
    if recipe.file:
        for shard in wanted:
            if not (folder / shard).is_file():
                raise StageError(f"{name} has no file {shard}")
            (folder / shard).rename(context.draft.folder / Path(shard).name)
    elif any(folder.glob("*.safetensors")):
        folder.replace(context.draft.folder)
    else:
        raise StageError(f"{name} has no safetensors; for a GGUF there, name it with file")


def make_corpus(recipe: CorpusRecipe, context: Context) -> None:
    """One UTF-8 text, from a file or from files of a pinned source."""
    files = [context.file(recipe.file)] if recipe.file else _of_source(recipe, context)
    context.log.write("".join(f"{file}\n" for file in files))
    text = "\n\n".join(read_text(file, "corpus") for file in files)
    if "\0" in text or not text.strip():
        raise StageError(f"the corpus {files[0].name} is empty or is not text")
    (context.draft.folder / CORPUS).write_text(text, encoding="utf-8")


def _of_source(recipe: CorpusRecipe, context: Context) -> list[Path]:
    assert recipe.checkout
    root = checked_out(recipe.checkout, context)
    files = (path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    names = sorted(str(path.relative_to(root)) for path in files)
    chosen = [name for name in names if any(fnmatchcase(name, glob) for glob in recipe.globs)]
    if recipe.half is not None:
        chosen = chosen[recipe.half :: 2]
    if not chosen:
        raise StageError(f"the source has no files like {', '.join(recipe.globs)}; name a corpus")
    return [root / name for name in chosen]
