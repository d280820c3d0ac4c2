"""Parse a GGUF header: the tensor table and a few keys, stepping over the vocabulary."""

import math
import struct
from bisect import bisect_right
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from gguf import GGML_QUANT_SIZES, GGUF_DEFAULT_ALIGNMENT, GGUFReader, GGUFValueType

from llama_assay.errors import InputError
from llama_assay.llamacpp.scan.cursor import ByteStream, Cursor
from llama_assay.records import Record

MAX_TENSORS = 1 << 16
MAX_KEYS = 1 << 16
MAX_STRINGS = 1 << 24
MAX_NAME_BYTES = 1 << 10
MAX_KEY_BYTES = (1 << 16) - 1
MAX_NESTING = 4
MAX_DIMENSIONS = 4
MAX_ELEMENTS = 1 << 48
_LEAST_BYTES_A_WEIGHT = 1 / 8

_TYPES = {int(kind): (kind.name, *sizes) for kind, sizes in GGML_QUANT_SIZES.items()}
# Newer than the gguf package.
_TYPES = {42: ("Q2_0", 64, 18), 43: ("F8_E4M3", 1, 1)} | _TYPES
_SCALARS = {int(kind): np.dtype(scalar) for kind, scalar in GGUFReader.gguf_scalar_to_np.items()}
_INTEGERS = {kind for kind, scalar in _SCALARS.items() if np.issubdtype(scalar, np.integer)}
_TEXT_KEYS = {"general.architecture", "general.type"}
_NUMBER_KEYS = {"general.alignment", "split.no", "split.count", "split.tensors.count"}


_NOT_SETTINGS = ("general.", "tokenizer.", "split.", "quantize.")
_Scalar = bool | int | float


class Size(NamedTuple):
    id: int
    block: int
    bytes: int


SIZES = {name: Size(number, block, size) for number, (name, block, size) in _TYPES.items()}


class Setting(Record):
    type: int
    """GGUF's, of the value or of each of its items."""
    value: _Scalar | str | tuple[_Scalar, ...]

    @classmethod
    def of(cls, value: _Scalar | str | tuple[_Scalar, ...]) -> Self:
        kind = GGUFValueType.get_type(value[0] if isinstance(value, tuple) else value)
        unsigned = GGUFValueType.UINT32 if kind == GGUFValueType.INT32 else kind
        return cls(type=int(unsigned), value=value)


class Tensor(Record):
    name: str
    type: str
    """ggml's name, or `TYPE_<id>` for an id that the `gguf` package does not know."""
    shape: tuple[int, ...]
    """In ggml's order: the length of a row comes first."""
    bytes: int

    @property
    def known_type(self) -> bool:
        return not self.type.startswith("TYPE_")


@dataclass(frozen=True)
class Header:
    version: int
    byte_order: Literal["little", "big"]
    texts: dict[str, str]
    numbers: dict[str, int]
    tensors: tuple[Tensor, ...]
    length: int
    settings: dict[str, Setting]


class _Entry(NamedTuple):
    name: str
    shape: tuple[int, ...]
    type_id: int
    offset: int


def read_header(stream: ByteStream, *, alone: bool = False) -> Header:
    """`alone` is for the header's own sake: with its settings, and wherever the file ends."""
    cursor = Cursor(stream)
    if cursor.peek(4) != b"GGUF":
        raise InputError(_what_it_is(cursor.peek(512)))
    cursor.skip(4)
    version = _version(cursor)
    tensor_count = _count(cursor, "tensors", MAX_TENSORS)
    texts: dict[str, str] = {}
    numbers: dict[str, int] = {}
    settings: dict[str, Setting] = {}
    for _ in range(_count(cursor, "metadata keys", MAX_KEYS)):
        key = _text(cursor, "bytes in a key", MAX_KEY_BYTES)
        kind = cursor.number("I")
        if key in _TEXT_KEYS and kind == GGUFValueType.STRING:
            texts[key] = _text(cursor, f"bytes in {key}", MAX_NAME_BYTES)
        elif key in _NUMBER_KEYS and kind in _INTEGERS:
            numbers[key] = int(_scalars(cursor, kind, 1)[0])
        elif alone and not key.startswith(_NOT_SETTINGS):
            settings |= {key: found} if (found := _setting(cursor, kind)) else {}
        else:
            _skip_values(cursor, kind, 1, depth=0)
    entries = [_entry(cursor) for _ in range(tensor_count)]

    alignment = numbers.get("general.alignment", GGUF_DEFAULT_ALIGNMENT)
    if alignment <= 0 or alignment & (alignment - 1):
        raise InputError(f"corrupt header: the alignment {alignment} is no power of two")
    data_start = cursor.position + -cursor.position % alignment
    return Header(
        version=version,
        byte_order="little" if cursor.order == "<" else "big",
        texts=texts,
        numbers=numbers,
        tensors=_measure(entries, data_start, alignment, None if alone else stream.size),
        length=cursor.position,
        settings=settings,
    )


def _what_it_is(start: bytes) -> str:
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not start:
        return "the file is empty"
    if b"GGUF".startswith(start):
        return f"truncated: the file ends after {len(start)} bytes; download it again"
    if text.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the model; run `git lfs pull`"
    if start[8:10] == b'{"' and start[7] == 0:
        return "a safetensors file, not a GGUF; convert it first"
    if text.startswith(b"<"):
        return "an HTML or XML page, not a GGUF; use the link that downloads the file itself"
    if text.startswith(b"{"):
        return "JSON, not a GGUF; it may be a server's error message"
    if start[:4] in (b"lmgg", b"fmgg", b"tjgg"):
        return "a GGML file from before GGUF; convert the model again"
    return f"not a GGUF: it starts with {start[:8]!r}"


def _version(cursor: Cursor) -> int:
    raw = cursor.take(4)
    # The format has no byte-order mark, but a version is a small number.
    if raw[:2] == b"\0\0":
        cursor.order = ">"
    version: int = struct.unpack(cursor.order + "I", raw)[0]
    if version not in (2, 3):
        raise InputError(f"GGUF version {version} is not supported, only 2 and 3")
    return version


def _count(cursor: Cursor, what: str, limit: int, code: str = "Q") -> int:
    return _at_most(limit, cursor.number(code), what)


def _at_most(limit: int, count: int, what: str) -> int:
    if count > limit:
        raise InputError(f"corrupt header: it claims {count:,} {what}, and the limit is {limit:,}")
    return count


def _text(cursor: Cursor, what: str, limit: int) -> str:
    return cursor.take(_count(cursor, what, limit)).decode("utf-8", "backslashreplace")


def _scalars(cursor: Cursor, kind: int, count: int) -> tuple[_Scalar, ...]:
    scalar = _SCALARS[kind].newbyteorder(cursor.order)
    return tuple(np.frombuffer(cursor.take(count * scalar.itemsize), scalar).tolist())


def _setting(cursor: Cursor, kind: int) -> Setting | None:
    """None for what no model's shapes depend on, such as a list of names."""
    if kind == GGUFValueType.STRING:
        return Setting(type=kind, value=_text(cursor, "bytes in a setting", MAX_STRINGS))
    if kind in _SCALARS:
        return Setting(type=kind, value=_scalars(cursor, kind, 1)[0])
    count = 1
    if kind == GGUFValueType.ARRAY:
        kind, count = cursor.number("I"), cursor.number("Q")
        if kind in _SCALARS and count <= MAX_KEYS:
            return Setting(type=kind, value=_scalars(cursor, kind, count))
    _skip_values(cursor, kind, count, depth=1)
    return None


def _skip_values(cursor: Cursor, kind: int, count: int, depth: int) -> None:
    if kind in _SCALARS:
        cursor.skip(count * _SCALARS[kind].itemsize)
    elif kind == GGUFValueType.STRING:
        cursor.skip_strings(_at_most(MAX_STRINGS, count, "strings"))
    elif kind == GGUFValueType.ARRAY:
        if depth == MAX_NESTING or count > MAX_KEYS:
            raise InputError("corrupt header: too many arrays inside arrays")
        for _ in range(count):
            _skip_values(cursor, cursor.number("I"), cursor.number("Q"), depth + 1)
    else:
        raise InputError(
            f"corrupt header: unknown value type {kind} before byte {cursor.position:,}"
        )


def _entry(cursor: Cursor) -> _Entry:
    name = _text(cursor, "bytes in a tensor's name", MAX_NAME_BYTES)
    rank = _count(cursor, f"dimensions for {name!r}", MAX_DIMENSIONS, "I")
    layout = struct.Struct(f"{cursor.order}{rank}QIQ")
    *shape, type_id, offset = layout.unpack(cursor.take(layout.size))
    if math.prod(max(side, 1) for side in shape) > MAX_ELEMENTS:
        raise InputError(f"corrupt header: tensor {name!r} claims the shape {shape}")
    return _Entry(name, tuple(shape), type_id, offset)


def _densities(entries: list[_Entry], edges: list[int], alignment: int) -> dict[int, float]:
    """The fewest bytes that a weight of each type can take, by the gaps between tensors."""
    found: dict[int, float] = {}
    for _, shape, type_id, offset in entries:
        weights = math.prod(shape)
        if (following := bisect_right(edges, offset)) < len(edges) and weights:
            gap = edges[following] - offset - alignment
            density = max(gap / weights, _LEAST_BYTES_A_WEIGHT)
            found[type_id] = min(density, found.get(type_id, density))
    return found


def _measure(
    entries: list[_Entry], data_start: int, alignment: int, size: int | None
) -> tuple[Tensor, ...]:
    edges = sorted(entry.offset for entry in entries)
    tensors = []
    end = 0
    densities = _densities(entries, edges, alignment)
    for name, shape, type_id, offset in entries:
        if type_id in _TYPES:
            kind, block, block_bytes = _TYPES[type_id]
            if (shape[0] if shape else 1) % block:
                raise InputError(
                    f"corrupt header: the rows of {kind} tensor {name!r} "
                    f"are no multiple of {block} long"
                )
            length = math.prod(shape) // block * block_bytes
        else:
            kind = f"TYPE_{type_id}"
            following = bisect_right(edges, offset)
            if following < len(edges):
                length = edges[following] - offset
            else:
                length = 0 if size is None else max(size - data_start - offset, 0)
                least = math.prod(shape) * densities.get(type_id, _LEAST_BYTES_A_WEIGHT)
                end = max(end, data_start + offset + math.floor(least))
        end = max(end, data_start + offset + length)
        tensors.append(Tensor(name=name, type=kind, shape=shape, bytes=length))
    if size is not None and end > size:
        raise InputError(
            f"truncated: the tensors need {end:,} bytes and the file has {size:,}; "
            "download it again"
        )
    return tuple(tensors)
