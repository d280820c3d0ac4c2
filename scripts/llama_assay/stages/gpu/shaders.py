"""The SPIR-V shaders that a Vulkan build holds. Each is an array with the symbol NAME_data."""

import re
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path

from llama_assay.plan.context import Context
from llama_assay.system import environment
from llama_assay.system.process import Command

_MAGIC, _HEADER_WORDS = b"\x03\x02\x23\x07", 5
# Capabilities, extensions, the memory model, the entry point and its modes.
_OF_THE_PREAMBLE = range(10, 18)
_SECTION = re.compile(r"^ *\d+ (\S+) +\w+ +(\w+) +\w+ +(\w+) ", re.M)
_ARRAY = re.compile(r"^(\w+) .* O (\.\S+)\s+(\w+)\s.*?(\w+)_data$", re.M)


def key_of(code: bytes) -> str:
    """As in counter/vulkan.c."""
    at = 4 * _HEADER_WORDS
    while at < len(code):
        opcode, words = struct.unpack_from("<HH", code, at)
        if opcode not in _OF_THE_PREAMBLE or not words:
            break
        at += 4 * words
    return f"{zlib.crc32(code[at:]):08x}-{len(code[at:]) // 4:x}"


def shaders_in(files: Iterable[Path], context: Context) -> dict[str, bytes]:
    """Of a build's programs and libraries. A static build has them in each program."""
    own = sorted({file.resolve() for file in files})
    found = {}
    for file in [each for each in own if each.name.startswith("libggml-vulkan")] or own:
        said = context.ask(Command(("objdump", "-ht", str(file)), environment.for_build())).stdout
        shifts = {n: int(offset, 16) - int(at, 16) for n, at, offset in _SECTION.findall(said)}
        with file.open("rb") as data:
            for address, section, size, name in _ARRAY.findall(said):
                data.seek(int(address, 16) + shifts[section])
                if (code := data.read(int(size, 16))).startswith(_MAGIC):
                    found[name] = code
    return found
