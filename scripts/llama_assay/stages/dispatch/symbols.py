"""Choosing the functions to count, by their readable names."""

import re
from collections.abc import Sequence

from llama_assay.system.symbols import readable

MAX_NATIVE = 20_000
# Their addresses have to fit in one argument.
MAX_EMULATED = 10_000
BY_FRIDA = "Frida could not trace it"
NO_NAMES = "C++ names cannot be read without a working c++filt"
NO_MATCH = "no function's symbol matches"
STARTS_ANOTHER = "it starts another program, whose entries would be missed"


def choose(functions: Sequence[tuple[str, str]], patterns: Sequence[str]) -> dict[str, str]:
    """The name for each wanted address. Of several names for one address, the first counts."""
    # A .cold part is jumped into from the middle of its function; nobody enters it.
    named = [(name, address) for name, address in functions if name and ".cold" not in name]
    wanted = [re.compile(pattern) for pattern in patterns]
    chosen: dict[str, str] = {}
    for name, (raw, address) in sorted(
        zip(readable([name for name, _ in named]), named, strict=True)
    ):
        if any(p.search(form) for p in wanted for form in (name, name.partition(".")[0], raw)):
            chosen.setdefault(address, name)
    return chosen


def is_thin(functions: Sequence[tuple[str, str]]) -> bool:
    """On macOS, a program whose code is all in libraries has no local function to show."""
    return {name.lstrip("_") for name, _ in functions} - {"mh_execute_header"} == {"main"}
