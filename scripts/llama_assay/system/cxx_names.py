"""The readable names of C++ symbols."""

import re
import subprocess
from collections.abc import Sequence

_QUALIFIERS = re.compile(r"(?<=\))( const| volatile| &&?| noexcept)*$")
_RETURNED = re.compile(" (?!const::)")
# Its brackets open and close nothing.
_OPERATOR = re.compile(r"\boperator ?(<=>|<<=?|>>=?|[<>]=?|->\*?|\(\)|new|delete) ?")


def demangled(names: Sequence[str], *options: str) -> list[str]:
    command = ["c++filt", "--no-strip-underscore", *options]
    said = subprocess.run(
        command, input="\n".join(names), capture_output=True, text=True, check=True
    )
    return said.stdout.splitlines()


def without_parameters(name: str) -> str:
    """As c++filt --no-params has it, which also leaves out what a template returns."""
    if not (name := _QUALIFIERS.sub("", name)).endswith(")"):
        return name
    depth, end = 0, None
    letters = _OPERATOR.sub(lambda found: "_" * len(found[0]), name)
    for place in reversed(range(len(name))):
        depth += (letters[place] in ")>") - (letters[place] in "(<")
        if depth == 0 and end is None:
            end = place
        elif depth == 0 and end and name[end - 1] == ">" and _RETURNED.match(letters, place):
            return name[place + 1 : end]
    return name[:end]
