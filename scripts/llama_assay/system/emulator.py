"""QEMU's user-mode emulation of an Arm CPU, and what that CPU really offers."""

import re
import struct
import tempfile
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.system import process
from llama_assay.system.facts import Cpu
from llama_assay.system.process import Command

MACHINE = "aarch64"
# Linux's name for a feature, with the auxiliary vector's entry and bit that announce it.
_HWCAPS = {
    "asimddp": (16, 20),
    "sve": (16, 22),
    "i8mm": (26, 13),
    "sme": (26, 23),
    "sme2": (26, 37),
}
_FIRST_SOUND_SME = 10
_BASE, _HEADERS = 0x400000, 120
# Prints the first 48 words of its stack, which hold that vector.
_PROGRAM = (
    0x910003E1,  # mov x1, sp
    0xD2800020,  # mov x0, #1
    0xD2803002,  # mov x2, #384
    0xD2800808,  # mov x8, #64 (write)
    0xD4000001,  # svc #0
    0xD2800000,  # mov x0, #0
    0xD2800BA8,  # mov x8, #93 (exit)
    0xD4000001,  # svc #0
)


def probe_emulator(qemu: Path, model: str) -> tuple[str, Cpu]:
    """Its version and its CPU. A model's name says little: `max` grows with each release."""
    said = process.run(Command((str(qemu), "--version"), {}, timeout=20))
    if not (version := re.match(rf"qemu-{MACHINE} version ((\d+)\..*)", said.stdout)):
        raise InputError(f"{qemu} is not qemu-{MACHINE}")
    with tempfile.TemporaryDirectory() as folder:
        (program := Path(folder, "probe")).write_bytes(_executable())
        program.chmod(0o755)
        with process.Child(
            Command((str(qemu), "-cpu", model, str(program)), {}, timeout=20)
        ) as ran:
            if (finished := ran.finish()).fault:
                raise InputError(finished.describe(f"{qemu.name} -cpu {model}"))
    words = memoryview(ran.stdout).cast("Q").tolist()
    # The vector follows the count of arguments, the only one, and the environment, each ended by 0.
    start = words.index(0, 3) + 1
    vector = dict(reversed(list(zip(words[start::2], words[start + 1 :: 2], strict=False))))
    features = [name for name, (entry, bit) in _HWCAPS.items() if vector.get(entry, 0) >> bit & 1]
    if "sme" in features and int(version[2]) < _FIRST_SOUND_SME:
        raise InputError(
            f"QEMU {version[1]} may compute SME wrongly; use {_FIRST_SOUND_SME} or later"
        )
    return version[1], Cpu(machine=MACHINE, model=model, features=tuple(sorted(features)))


def _executable() -> bytes:
    code = struct.pack(f"<{len(_PROGRAM)}I", *_PROGRAM)
    size = _HEADERS + len(code)
    header = struct.pack(
        "<HHIQQQIHHHHHH", 2, 183, 1, _BASE + _HEADERS, 64, 0, 0, 64, 56, 1, 0, 0, 0
    )
    segment = struct.pack("<IIQQQQQQ", 1, 5, 0, _BASE, _BASE, size, size, 0x10000)
    return b"\x7fELF\x02\x01\x01".ljust(16, b"\0") + header + segment + code
