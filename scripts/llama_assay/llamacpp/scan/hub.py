"""Files on Hugging Face, and the models that a repository holds."""

import json
from contextlib import closing
from urllib.parse import quote

from llama_assay.errors import InputError
from llama_assay.llamacpp.scan.references import HubPath, hub_endpoint, models_among
from llama_assay.llamacpp.scan.remote import RemoteStream

_MAX_LISTING_BYTES = 32 << 20


def open_on_hub(file: HubPath) -> RemoteStream:
    revision = quote(file.revision, safe="")
    return _open(f"{file.repo}/resolve/{revision}/{quote(file.path)}")


def hub_models(folder: HubPath) -> list[HubPath]:
    # Not through HfApi, so that the listing has the same bounds and token rule as the files.
    address = f"api/models/{folder.repo}/revision/{quote(folder.revision, safe='')}"
    listing = bytearray()
    with closing(_open(address, ranged=False)) as stream:
        while len(listing) < _MAX_LISTING_BYTES and (piece := stream.read()):
            listing += piece
    try:
        paths = [str(file["rfilename"]) for file in json.loads(listing)["siblings"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError("the server's answer is no list of files; check HF_ENDPOINT") from None
    prefix = folder.path.rstrip("/") + "/" if folder.path else ""
    models = models_among([path for path in paths if path.startswith(prefix)])
    if not models:
        raise InputError("no .gguf file there" if prefix else "the repository holds no .gguf file")
    return [folder.at(path) for path in models]


def _open(path: str, *, ranged: bool = True) -> RemoteStream:
    from huggingface_hub import constants, get_token

    token = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else get_token()
    if token and not (token.isascii() and token.isprintable()):
        raise InputError("the Hugging Face token holds characters that no token has")
    return RemoteStream(f"{hub_endpoint()}/{path}", token, ranged=ranged)
