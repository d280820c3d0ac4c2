"""Whether a changed row of a table was used. Counters see only the table's uses. Pure."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from llama_assay.stages.counted import NEVER_RAN, RAN, UNCOUNTED
from llama_assay.stages.counted.hunks import Hunk, changed_code, opening

_TABLE = re.compile(r"=\s*(\{|$)|_TABLE_BEGIN\(")
_ROW_START = re.compile(r"\s*(\[\s*(\w+)\s*\]\s*=|\{)")
_ROW_END = re.compile(r".*\},?$")
_NAME = re.compile(r"(?<![.\w])[a-z_]\w*")


@dataclass(frozen=True)
class TableRow:
    type: str
    """That of ggml's which is its index, in lower case, if one is."""
    changed_names: frozenset[str]
    names: frozenset[str]
    """With `changed_names`, those that may be functions."""


def changed_rows(hunk: Hunk, code: Sequence[str], table: str) -> list[TableRow]:
    """None for a macro or a constant, or for a table that is new as a whole."""
    lines = [n for n in changed_code(hunk, code) if not code[n].lstrip().startswith("#")]
    if not lines or not _TABLE.search(first := opening(lines[0], code)):
        return []
    declared_before = re.search(rf"\b{table}\b", "".join(hunk.removed.values()))
    if first in (code[n] for n in hunk.added) and not declared_before:
        return []
    return list(dict.fromkeys(_row(line, code) for line in lines))


def _row(line: int, code: Sequence[str]) -> TableRow:
    first = last = line
    while code[first][:1].isspace() and not _ROW_START.match(code[first]):
        first -= 1
    if not (start := _ROW_START.match(code[first])):
        first = line
    while start and last + 1 < len(code) and not _ROW_END.match(code[last]):
        last += 1
    index = (start and start[2]) or ""
    kind = index.removeprefix("GGML_TYPE_").lower() if index.startswith("GGML_TYPE_") else ""
    texts = code[line], " ".join(code[first : last + 1])
    return TableRow(kind, *(frozenset(_NAME.findall(text)) for text in texts))


def status(
    row: TableRow,
    code: Sequence[str],
    entered: Mapping[str, bool],
    types: Collection[str] | None,
    is_defined_here: Callable[[str], bool],
) -> str:
    """For a table that was used. `entered` has the functions whose lines are counted."""
    if row.type and types is not None and row.type not in {name.lower() for name in types}:
        return NEVER_RAN
    changed = row.changed_names & entered.keys()
    ran = {name for name in changed or row.names if entered.get(name)}
    if changed - ran or (row.names & entered.keys() and not ran):
        return NEVER_RAN
    if ran and row.type and types is not None:
        return RAN
    # A function that other code names too may have run without this row.
    text = "\n".join(code)
    own = (len(re.findall(rf"\b{name}\b", text)) <= 1 + is_defined_here(name) for name in ran)
    return RAN if any(own) else UNCOUNTED
