"""Reading the text files that users write, and showing their text safely."""

import contextlib
import difflib
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import webencodings

from llama_assay.errors import InputError
from llama_assay.secrets import finding

MAX_TEXT_BYTES = 64 * 2**20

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
    """From now on, redact the secrets of these lists and mappings wherever they show."""
    finding.learn(content)


def redact(text: str) -> str:
    """Hide secrets: those that we know of, and those that their form or their name gives away."""
    return finding.replaced(text, lambda _: "***", by_name=True)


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


def plus_minus(share: float) -> str:
    """A ratio's spread to either side. As a percentage, a wide one would read as nonsense."""
    return f"±{share:.1%}" if share < 1 else f"a factor of {1 + share:,.0f}"


def cell_name(workload: str, metric: str) -> str:
    return workload if workload == metric else f"{workload} {metric}"


def some_of(names: Iterable[str], most: int = 3) -> str:
    listed = list(names)
    return ", ".join(listed[:most]) + (
        f" and {len(listed) - most} more" if len(listed) > most else ""
    )
