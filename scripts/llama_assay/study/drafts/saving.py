"""Saving what a command wrote, and how such a study names files and models."""

import hashlib
import os
import re
from pathlib import Path

import yaml

from llama_assay import workflow_files
from llama_assay.errors import InputError, unwritable
from llama_assay.llamacpp.scan.references import HubPath, LocalFile, models_among, parse_reference
from llama_assay.records import map_texts, write_whole
from llama_assay.secrets import finding, naming
from llama_assay.study import pins
from llama_assay.study.document import MAX_BYTES, Document, Value, parse_document, read_document
from llama_assay.study.schema import STUDY_VERSION
from llama_assay.system.progress import tell
from llama_assay.text import some_of

_FOR_OTHERS = "# For others"
_OF_A_TYPE, _USUAL_TYPE = re.compile(r"(?:hf:)?(\w[\w.-]*/\w[\w.-]*):([\w.-]*)"), "Q4_K_M"


def save_study(
    study: dict[str, object], path: Path, needs: str = "", command: str = "", runner: str = "run"
) -> Document:
    """Run what this returns, since another command in this folder may replace the file at once.

    `command` makes the same study elsewhere. `needs` ends the sentence that introduces it.
    """
    finding.learn(study)
    if any(
        finding.shows_one(name)
        for part in study.values()
        if isinstance(part, dict)
        for name in part
    ):
        raise InputError("the name of a branch, a patch or a model holds a token; rename it")
    content = map_texts({"version": STUDY_VERSION} | study, naming.named)
    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
    if command and f"{needs}{command}".isprintable():
        text = f"{_FOR_OTHERS}{needs}:\n#   {command}\n{text}"
    saved = save(f"# Run it again with: llama-assay {runner} THIS_FILE\n{text}".encode(), path)
    tell(f"wrote {path}, the study: it says what to build and time")
    if names := naming.variables_in(text):
        tell(f"it holds no token; to run it later, set {', '.join(names)}")
    return parse_document(path, saved.decode())


def command_for_others(study: str) -> tuple[str, str] | None:
    """What `save_study` was given, unless the study has been edited since."""
    first, _, body = study.partition("\n")
    found = re.search(rf"^{_FOR_OTHERS}(.*):\n#   (.*)", body, re.M)
    return (found[1], found[2]) if found and first.encode() == _first_line(body.encode()) else None


def save(body: bytes, path: Path) -> bytes:
    require_replaceable(path)
    try:
        write_whole(path, content := _first_line(body) + b"\n" + body)
    except OSError as error:
        raise unwritable(path, error, "name another place") from None
    return content


def require_replaceable(path: Path) -> None:
    if path.exists() and not is_ours(path):
        raise InputError(
            f"{path} has your own content, so it is not replaced; delete it, or choose "
            "another file with --save"
        )


def is_ours(path: Path) -> bool:
    """Whether we wrote this file, and nobody has edited it since."""
    readable = path.is_file() and os.access(path, os.R_OK) and path.stat().st_size <= MAX_BYTES
    first, _, body = (path.read_bytes() if readable else b"").partition(b"\n")
    return first == _first_line(body)


def _first_line(body: bytes) -> bytes:
    mark = hashlib.sha256(body).hexdigest()[:8]
    return f"# Written by llama-assay ({mark}), which may replace it until you edit it.".encode()


def default_section(name: str) -> dict[str, Value]:
    study = read_document(workflow_files.DEFAULT_STUDY).content
    assert isinstance(study, dict)
    section = study[name]
    assert isinstance(section, dict)
    return section


def path_entry(path: Path, study: Path) -> str:
    """Relative where it lies with the study, so that the two can be shared."""
    whole, folder = (Path(os.path.normpath(p.absolute())) for p in (path, study.parent))
    if not whole.is_relative_to(folder) or whole.resolve() != path.resolve():
        return str(path.absolute())
    text = str(whole.relative_to(folder))
    return f"./{text}" if text.startswith("~") or ":" in text else text


def model_entry(text: str, study: Path) -> dict[str, str]:
    if of_a_type := _OF_A_TYPE.fullmatch(text):
        return _file_of_a_type(of_a_type[1], of_a_type[2])
    reference = parse_reference(text)
    if isinstance(reference, LocalFile):
        if not Path(reference.path).is_file():
            hint = f"; for a repository on Hugging Face, write hf:{text}"
            raise InputError(
                f"there is no model file {reference.path}"
                + hint * bool(re.fullmatch(r"[\w-]+/[\w.-]+(?<!\.gguf)", text))
            )
        return {"path": path_entry(Path(reference.path), study)}
    if not isinstance(reference, HubPath):
        raise InputError(f"{reference} has no pin; download it and give its path")
    revision = reference.revision
    if not pins.is_hash(reference.revision):
        revision = pins.hub_revision(reference.repo, reference.revision)
    file = {"file": reference.path} if reference.is_file else {}
    return {"hf": reference.repo, "revision": revision, **file}


def _file_of_a_type(repository: str, kind: str) -> dict[str, str]:
    """As llama.cpp's -hf chooses. Without a type, that is Q4_K_M, or the only model there is."""
    from llama_assay.llamacpp.scan import hub

    try:
        listing = hub.listing(repository, "main")
    except InputError as error:
        raise InputError(f"cannot look {repository} up on Hugging Face: {error}") from None
    models = [name for name in models_among(list(listing.files)) if "mmproj" not in name.lower()]
    named = re.compile(rf"(^|[-./]){re.escape(kind or _USUAL_TYPE)}[-./]", re.I)
    found = [name for name in models if named.search(name)] or ([] if kind else models)
    plainest = [name for name in found if len(name) == min(map(len, found))]
    if not found or plainest[1:] or (found[1:] and not named.search(found[0])):
        has = f"it has {some_of(found or models, 8)}" if models else "it has no GGUF"
        raise InputError(f"{repository} has no one file of {kind or _USUAL_TYPE}; {has}")
    return {"hf": repository, "revision": listing.commit, "file": plainest[0]}
