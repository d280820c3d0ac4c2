"""Reading the text files that users write, and showing their text safely."""

import contextlib
import difflib
import io
import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TextIO

import webencodings

from llama_assay.errors import InputError

MAX_TEXT_BYTES = 64 * 2**20

_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
_SECRET_QUERY = re.compile(r"(?i)([?&][\w-]*(?:token|signature|secret|key|sig)=)[^&\s'\"]+")
_TOKEN = re.compile(r"\b(?:hf_|gh[pousr]_|github_pat_|glpat-)[\w-]{20,}")
_SECRET_NAME = r"(?:[A-Z0-9]+_){0,8}(?:TOKEN|SECRET|PASSWORD|API_?KEY|ACCESS_KEY)"
_SECRET_FLAG = r"--(?:api-key|hf-token|token|password)|-hft"
_SHORTEST_SECRET = 8
_AFTER_ITS_NAME = re.compile(
    rf"((?<![\w-])(?:{_SECRET_NAME}=|(?:{_SECRET_FLAG})[= ]|Bearer ))"
    rf"[^\s'\"]{{{_SHORTEST_SECRET},}}"
)
_secrets: set[str] = set()
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f-\x9f]")


def read_text(path: Path, what: str, limit: int = MAX_TEXT_BYTES) -> str:
    return re.sub(r"\r\n?", "\n", read_verbatim(path, what, limit))


def read_verbatim(
    path: Path, what: str, limit: int = MAX_TEXT_BYTES, errors: str = "strict"
) -> str:
    """UTF-8, or what a byte order mark says, with the file's own line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise InputError(f"the {what} {path} is over the limit of {limit >> 20} MiB")
        text: str = webencodings.decode(data, "utf-8", errors)[0]
    except OSError as error:
        raise InputError(f"cannot read the {what} {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: the {what} is not UTF-8; save it as UTF-8") from None
    return text


@contextlib.contextmanager
def open_text(path: Path, what: str) -> Iterator[TextIO]:
    """The same for a file that is too large to hold."""
    try:
        with path.open("rb") as raw:
            name = webencodings.iter_decode([raw.peek(4)[:4]], "utf-8")[1].name
            yield io.TextIOWrapper(raw, "utf-8-sig" if name == "utf-8" else "utf-16")
    except OSError as error:
        raise InputError(f"cannot read the {what} {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: the {what} is not UTF-8; save it as UTF-8") from None


def hide_tokens_of(content: object) -> None:
    """From now on, redact the values that follow a secret's name in these lists and mappings."""
    words = list(_words(content))
    for name, value in itertools.pairwise(words):
        if len(value) >= _SHORTEST_SECRET and re.fullmatch(f"{_SECRET_NAME}|{_SECRET_FLAG}", name):
            _secrets.add(value)


def _words(content: object) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, Mapping | list | tuple):
        for item in content.items() if isinstance(content, Mapping) else content:
            yield from _words(item)


def redact(text: str) -> str:
    """Hide tokens: those that we know of, and those that their form or their place gives away."""
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    text = _SECRET_QUERY.sub(r"\1***", _CREDENTIALS.sub("***@", text))
    return _AFTER_ITS_NAME.sub(r"\1***", _TOKEN.sub("***", text))


def one_line(text: str) -> str:
    return " ".join(_CONTROL.sub("", text).split())


def as_seen(name: str) -> str:
    """The same for names that a reader cannot tell apart."""
    visible = (c for c in unicodedata.normalize("NFC", name) if unicodedata.category(c) != "Cf")
    return one_line("".join(visible))


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(word, names, n=1, cutoff=0.5):
        return f"did you mean '{nearest[0]}'?"
    return f"known are: {', '.join(names[:20])}" if names else "none is defined"


hide_tokens_of(os.environ)


def some_of(names: Iterable[str], most: int = 3) -> str:
    listed = list(names)
    return ", ".join(listed[:most]) + f" and {len(listed) - most} more" * (len(listed) > most)
