"""Reading a diff that git itself wrote. Users' patches need the tolerance of `patches`."""

import codecs

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchedFile, PatchSet

from llama_assay.errors import InputError
from llama_assay.text import one_line


def read_diff(diff: str) -> list[tuple[str, PatchedFile]]:
    """Each file's name, with its hunks."""
    try:
        return [(_unquoted(file.path), file) for file in PatchSet(diff)]
    except UnidiffParseError as error:
        raise InputError(f"git's diff cannot be read: {one_line(str(error))}") from None


def _unquoted(name: str) -> str:
    """unidiff leaves git's quotes and escapes in a name."""
    if not name.startswith('"'):
        return name
    return codecs.escape_decode(name[1:-1].encode())[0].decode(errors="replace")
