"""Read a list of models: one reference a line, with `#` comments."""

import re
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.llamacpp.scan.references import is_remote
from llama_assay.text import read_text

_MAX_BYTES = 2**20
_QUOTED = re.compile(r"""(["'])(.*?)\1\s*(?:#.*)?""")
_COMMENT = re.compile(r"(?:^|\s)#.*")


def read_model_list(path: Path) -> tuple[str, ...]:
    """A relative path in the list is taken from the list's own folder."""
    references = []
    # Lists that were joined with `cat` have byte-order marks inside.
    for line in read_text(path, "model list", _MAX_BYTES).replace("\ufeff", "").splitlines():
        quoted = _QUOTED.fullmatch(line.strip())
        text = quoted[2] if quoted else _COMMENT.sub("", line).strip()
        if text:
            fixed = is_remote(text) or text.startswith("~")
            references.append(text if fixed else str(path.absolute().parent / text))
    if not references:
        raise InputError(f"{path}: the list names no model; write one file, URL or hf: name a line")
    return tuple(references)
