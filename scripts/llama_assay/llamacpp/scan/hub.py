"""Files on Hugging Face, and the models that a repository holds."""

import json
from contextlib import closing
from typing import NamedTuple
from urllib.parse import quote

from llama_assay.errors import InputError
from llama_assay.llamacpp.scan.references import HubPath, hub_endpoint, models_among
from llama_assay.llamacpp.scan.remote import RemoteStream

_MAX_LISTING_BYTES = 32 << 20


class Listed(NamedTuple):
    """What the hub tells of a file."""

    sha256: str | None
    size: int | None


class Listing(NamedTuple):
    commit: str
    files: dict[str, Listed]


def url_of(file: HubPath) -> str:
    revision = quote(file.revision, safe="")
    return f"{hub_endpoint()}/{file.repo}/resolve/{revision}/{quote(file.path)}"


def open_on_hub(file: HubPath) -> RemoteStream:
    return RemoteStream(url_of(file), token())


def listing(repository: str, revision: str) -> Listing:
    address = f"api/models/{repository}/revision/{quote(revision, safe='')}?blobs=true"
    said = bytearray()
    with closing(RemoteStream(f"{hub_endpoint()}/{address}", token(), ranged=False)) as stream:
        while len(said) < _MAX_LISTING_BYTES and (piece := stream.read()):
            said += piece
    try:
        facts = json.loads(said)
        files = {
            str(f["rfilename"]): Listed((f.get("lfs") or {}).get("sha256"), f.get("size"))
            for f in facts["siblings"]
        }
        return Listing(str(facts.get("sha", "")), files)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError("the server's answer is no list of files; check HF_ENDPOINT") from None


def hub_models(folder: HubPath) -> list[HubPath]:
    paths = listing(folder.repo, folder.revision).files
    prefix = folder.path.rstrip("/") + "/" if folder.path else ""
    models = models_among([path for path in paths if path.startswith(prefix)])
    if not models:
        raise InputError("no .gguf file there" if prefix else "the repository holds no .gguf file")
    return [folder.at(path) for path in models]


def token() -> str | None:
    from huggingface_hub import constants, get_token

    found = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else get_token()
    if found and not (found.isascii() and found.isprintable()):
        raise InputError("the Hugging Face token holds characters that no token has")
    return found
