"""A local folder or archive, laid out as CMake's FetchContent would have downloaded it."""

import shutil
import tarfile
import zipfile
from pathlib import Path

from llama_assay.errors import StageError


def supply(given: Path, target: Path) -> Path:
    """A copy, since a project may write into its sources. Its content is in the key."""
    if not target.is_dir():
        draft = target.with_name(f"{target.name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        if given.is_dir():
            shutil.copytree(given, draft)
            return draft.rename(target)
        _unpack(given, draft)
        entries = list(draft.iterdir())
        (entries[0] if len(entries) == 1 and entries[0].is_dir() else draft).rename(target)
    return target


def _unpack(archive: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    try:
        if tarfile.is_tarfile(archive):
            with tarfile.open(archive) as members:
                members.extractall(folder, filter="data")
        else:
            with zipfile.ZipFile(archive) as files:
                files.extractall(folder)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise StageError(f"{archive.name} cannot be unpacked as tar or zip: {error}") from None
