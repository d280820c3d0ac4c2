"""Saving what a command wrote, and how such a study names files and models."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from llama_assay.llamacpp.scan.hub import Listing

_FOR_OTHERS, _TITLES = "# For others", "# The summary calls them "
_OF_A_TYPE, _USUAL_TYPE = re.compile(r"(?:hf:)?(\w[\w.-]*/\w[\w.-]*):([\w.-]*)"), "Q4_K_M"


def save_study(
    study: dict[str, object],
    path: Path,
    needs: str = "",
    command: str = "",
    runner: str = "run",
    titles: Mapping[str, str] | None = None,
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
    text = f"{_TITLES}{json.dumps(titles)}\n{text}" if titles else text
    saved = save(f"# Run it again with: llama-assay {runner} THIS_FILE\n{text}".encode(), path)
    tell(f"wrote {path}, the study: it says what to build and time")
    if names := naming.variables_in(text):
        tell(f"it holds no token; to run it later, set {', '.join(names)}")
    return parse_document(path, saved.decode())


def command_for_others(study: str) -> tuple[str, str] | None:
    """What `save_study` was given, unless the study has been edited since."""
    found = re.search(rf"^{_FOR_OTHERS}(.*):\n#   (.*)", _if_unedited(study), re.M)
    return found and (found[1], found[2])


def titles(study: str) -> dict[str, str]:
    """The same for the sides' names in a summary."""
    found = re.search(rf"^{_TITLES}(.*)", _if_unedited(study), re.M)
    return dict(json.loads(found[1])) if found else {}


def _if_unedited(study: str) -> str:
    first, _, body = study.partition("\n")
    return body if first.encode() == _first_line(body.encode()) else ""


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
        return _file_of_a_type(of_a_type[1], of_a_type[2], _listing(of_a_type[1], "main"))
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
    entry = {"hf": reference.repo, "revision": reference.revision}
    is_pinned = pins.is_hash(reference.revision)
    if reference.is_file:
        revision = (
            reference.revision if is_pinned else _listing(reference.repo, reference.revision).commit
        )
        return entry | {"revision": revision, "file": reference.path}
    # What is pinned and stored has to work without a network.
    if is_pinned and "gguf" not in reference.repo.lower():
        return entry
    listing = _listing(reference.repo, reference.revision)
    if any(name.endswith(".safetensors") and "/" not in name for name in listing.files):
        return entry | {"revision": reference.revision if is_pinned else listing.commit}
    return _file_of_a_type(reference.repo, "", listing)


def quantized_types(entry: Mapping[str, str], text: str) -> str:
    """Of the model that `model_entry` has made this entry of."""
    from llama_assay.llamacpp.scan.model import scan_model

    if "hf" in entry and "file" not in entry:
        return ""
    file = "hf:{hf}@{revision}/{file}".format(**entry) if "hf" in entry else text
    return ", ".join(scan_model(file).quantized_types)


def corpora(
    texts: Mapping[str, Path | None], chunks: int, study: Path
) -> tuple[dict[str, object], dict[str, dict[str, object]]]:
    """A study's section if it needs one, and for each text the keys of what reads it."""
    own = {name: {"path": path_entry(path, study)} for name, path in texts.items() if path}
    keys = {n: {"chunks": chunks, **({"corpus": n} if n in own else {})} for n in texts}
    return {"corpora": own} if own else {}, keys


def _listing(repository: str, revision: str) -> "Listing":
    from llama_assay.llamacpp.scan import hub

    try:
        return hub.listing(repository, revision)
    except InputError as error:
        raise InputError(f"cannot look {repository} up on Hugging Face: {error}") from None


def _file_of_a_type(repository: str, kind: str, listing: "Listing") -> dict[str, str]:
    """As llama.cpp's -hf chooses. Without a type, that is Q4_K_M, or the only model there is."""
    models = [name for name in models_among(list(listing.files)) if "mmproj" not in name.lower()]
    named = re.compile(rf"(^|[-./]){re.escape(kind or _USUAL_TYPE)}[-./]", re.I)
    found = [name for name in models if named.search(name)] or ([] if kind else models)
    plainest = [name for name in found if len(name) == min(map(len, found))]
    if not found or plainest[1:] or (found[1:] and not named.search(found[0])):
        has = f"it has {some_of(found or models, 8)}" if models else "it has no GGUF"
        raise InputError(f"{repository} has no one file of {kind or _USUAL_TYPE}; {has}")
    return {"hf": repository, "revision": listing.commit, "file": plainest[0]}
