"""Reading the text files that users write, and showing their text safely."""

import codecs
import difflib
import re
from collections.abc import Iterable
from pathlib import Path

from llama_assay.errors import InputError

MAX_TEXT_BYTES = 64 * 2**20

_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_SECRET_QUERY = re.compile(r"(?i)([?&][\w-]*(?:token|signature|secret|key|sig)=)[^&\s'\"]+")
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f-\x9f]")


def read_bytes(path: Path, what: str) -> bytes:
    """A text file without its byte order mark, as UTF-8 if it was UTF-16."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the {what} {path}: {error.strerror}") from None
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"the {what} {path} is over the limit of {MAX_TEXT_BYTES >> 20} MiB")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        try:
            return data.decode("utf-16").encode()
        except UnicodeError:
            raise InputError(f"the {what} {path} is broken UTF-16; save it as UTF-8") from None
    return data.removeprefix(codecs.BOM_UTF8)


def read_text(path: Path, what: str) -> str:
    data = read_bytes(path, what)
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: the {what} is not UTF-8; save it as UTF-8") from None


def redact(text: str) -> str:
    """Hide the credentials that URLs carry."""
    return _SECRET_QUERY.sub(r"\1***", _CREDENTIALS.sub("***@", text))


def one_line(text: str) -> str:
    return " ".join(_CONTROL.sub("", text).split())


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(word, names, n=1, cutoff=0.5):
        return f"did you mean '{nearest[0]}'?"
    return f"known are: {', '.join(names[:20])}" if names else "none is defined"
