"""From a hunk and the coverage of its file to whether it ran. Pure."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import unidiff.patch

from llama_assay.stages.counted import NEVER_RAN, NO_CODE, NOT_COMPILED, RAN
from llama_assay.study.diffs import read_diff

_SOURCE = re.compile(
    r"\.(c|cc|cpp|cxx|h|hh|hpp|inc|inl|tpp|S|s|m|mm|cu|cuh|metal|comp|glsl|cl|wgsl)$"
)
_TEXT_OR_COMMENT = re.compile(
    r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')|//[^\n]*|/\*.*?\*/""", re.S
)
# Of one that opens or closes beyond the hunk.
_PIECE_OF_COMMENT = re.compile(r"^\s*(\* .*|\*/?|/\*(?!.*\*/).*)$", re.M)
_ASIDE = re.compile(
    r"\s*(\w*(ABORT|ASSERT|abort|assert|UNREACHABLE|LOG_|_LOG)\w*|f?printf|throw)\b"
)
_ERROR = re.compile(
    r"[\s}]*(\w*(ERR|ERROR|ABORT|abort|perror)\s*\(|fprintf\s*\(\s*stderr|(throw|catch)\b)"
)
_LEAVING = re.compile(r"\s*(return|goto|break|continue|delete|exit|\w*free\w*|f?close)\b")
_CONDITION = re.compile(r"\s*(\} )?(else )?(if|switch|case|default|else)\b[^;]*$")
_ACTION = re.compile(
    r"\s+(if (constexpr )?\(.*\) (\{ )?)?(?!\w*(UNUSED|assert))[\w.>*\[\]-]+( ?[-+*/|&]?= |\()"
)
_DECLARATION = re.compile(r"\s*(?!return|else|delete|throw)[\w:<>]+( [\w:<>]+)*[ *&]+\w+ ?[=;\[]")
_CONDITIONAL = re.compile(r"\s*#\s*(if|ifdef|ifndef|elif|else|endif)\b")
_DECLARED = re.compile(
    r"#\s*define\s+(\w+)|_TABLE_BEGIN\(\w+, (\w+)|^\w[^(=]*?(\w+)(?:\[.*\])*\s*="
    r"|^\w[^(=]*\(\* ?(?:const )?(\w+)\[.*="
)

Counts = Mapping[int, int]
"""How often each line ran. A line that has no instructions is left out."""


@dataclass(frozen=True)
class Function:
    name: str
    file: str
    first: int
    last: int

    @property
    def bare_name(self) -> str:
        return self.name.rpartition("::")[2]

    def holds(self, line: int) -> bool:
        return self.first <= line <= self.last


@dataclass(frozen=True, eq=False)
class Hunk:
    file: str
    function: str
    """By the diff alone, for code of which the compiler says nothing."""
    first: int
    last: int
    """With `first`, its lines in the new file, context included."""
    added: tuple[int, ...]
    removed: Mapping[int, str]
    """The text that was taken out, by the line of the new file that follows it."""

    @property
    def line(self) -> int:
        return min((*self.added, *self.removed), default=1)

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


def read_hunks(diff: str) -> list[Hunk]:
    hunks = []
    for name, file in read_diff(diff):
        hunks += [_hunk(name, lines) for lines in file] or [Hunk(name, "", 1, 0, (), {})]
    return hunks


def _hunk(file: str, lines: unidiff.patch.Hunk) -> Hunk:
    number, added, removed = lines.target_start, [], defaultdict[int, str](str)
    for line in lines:
        if line.is_removed:
            removed[number] += line.value
        elif line.is_added:
            added.append(number)
        number += line.is_added or line.is_context
    # git names the function that starts before the context, and another may start within it.
    context = (line.value for line in itertools.takewhile(lambda line: line.is_context, lines))
    function = [lines.section_header, *(text for text in context if re.match(r"\w.*\(", text))][-1]
    return Hunk(file, function.rstrip(), lines.target_start, number - 1, tuple(added), removed)


def code_lines(text: str) -> list[str]:
    """A file without its comments. Lines count from 1."""
    bare = _TEXT_OR_COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    return ["", *(line.rstrip() for line in bare.split("\n"))]


def changed_code(hunk: Hunk, code: Sequence[str]) -> list[int]:
    """The lines whose code is new, and those before which code was taken out."""
    if not _SOURCE.search(hunk.file):
        return []
    changed = []
    for start in {*hunk.removed, *(n for n in hunk.added if n - 1 not in hunk.added)}:
        new = list(itertools.takewhile(hunk.added.__contains__, itertools.count(start)))
        old = code_lines(_PIECE_OF_COMMENT.sub("", hunk.removed.get(start, "")))
        if _tokens(old) != _tokens(code[n] for n in new):
            changed += [n for n in new if code[n].strip()] or [min(start, len(code) - 1)]
    return sorted(changed)


def _tokens(lines: Iterable[str]) -> list[str]:
    return re.findall(r'"(?:\\.|[^"\\])*"|\w+|\S', " ".join(lines))


def status(
    hunk: Hunk,
    code: Sequence[str],
    counts: Counts,
    survivors: Callable[[], Collection[int]],
    functions: Sequence[Function],
) -> tuple[str, list[int]] | None:
    """With the changed lines that never ran. None for a declaration, which has no instructions.

    `survivors` gives the lines that the preprocessor let through. `functions` are the file's.
    """
    changed = changed_code(hunk, code)
    if not any(line in counts for line in changed):
        own = [line for line in changed if not _CONDITIONAL.match(code[line])] or changed
        changed = [line for line in own if _is_compiled(line, code, survivors())]
        if not changed:
            return NOT_COMPILED, []
    statements = [_statement(line, code) for line in changed]
    aside = [s for s in statements if is_aside(s[0], code)]
    weighed = [s for s in statements if s not in aside and code[s[0]].strip("{} ")]
    if aside and not weighed:
        return NO_CODE, []
    ran = {s[0]: any(counts.get(n) for n in s) for s in weighed if any(n in counts for n in s)}
    actions = [s[0] for s in weighed if s[0] not in ran and _is_action(s, code)]
    # Without instructions in a function that has some, it is dead, as under `if (0)`.
    ran |= {n: False for n in actions if _nearest(n, code, counts, functions) is not None}
    # A condition that was tested and never held has not run the code behind it.
    telling = [done for line, done in ran.items() if not _CONDITION.match(code[line])]
    if not all(telling):
        # Nor has a variable that was only set for it.
        telling = [
            done and not _DECLARATION.match(code[n])
            for n, done in ran.items()
            if not _CONDITION.match(code[n])
        ]
    if ran:
        return RAN if any(telling or ran.values()) else NEVER_RAN, [n for n in ran if not ran[n]]
    for line in changed:
        if (near := _nearest(line, code, counts, functions)) is not None:
            return RAN if counts[near] else NEVER_RAN, [] if counts[near] else [line]
    in_function = any(
        opening(line, code).endswith((")", ") {")) for line in changed if code[line][:1] == " "
    )
    return (NOT_COMPILED, []) if in_function and declared_name(hunk, code) is None else None


def is_aside(line: int, code: Sequence[str]) -> bool:
    """An assert, a log or an error path, which no check is expected to run."""
    return bool(_ASIDE.match(code[line])) or _is_error_path(line, code)


def _is_error_path(line: int, code: Sequence[str]) -> bool:
    """A `catch`, the report of an error, or a statement that only leaves the block of either."""
    if _ERROR.match(code[line]):
        return True
    if not _LEAVING.match(code[line]):
        return False
    for text in code[line - 1 : 0 : -1]:
        if _ERROR.match(text):
            return True
        if "{" in text or "}" in text or text.endswith(":"):
            break
    return False


def _is_action(statement: range, code: Sequence[str]) -> bool:
    """An assignment or a call, outside any macro."""
    first = statement[0]
    acts = _ACTION.match(code[first]) and code[statement[-1]].endswith((";", "; }"))
    return bool(acts) and "\\" not in code[first - 1]


def declared_name(hunk: Hunk, code: Sequence[str]) -> str | None:
    """The macro, constant or table that a hunk outside any function changes."""
    for line in changed_code(hunk, code):
        while code[line - 1].endswith("\\"):
            line -= 1
        if found := _DECLARED.search(code[line] if "#" in code[line] else opening(line, code)):
            return next(filter(None, found.groups()))
    return None


def opening(line: int, code: Sequence[str]) -> str:
    """The line that starts, in its first column, what this one belongs to."""
    return next((text for text in code[line:0:-1] if re.match(r"\w", text)), "")


def _statement(line: int, code: Sequence[str]) -> range:
    """A compiler files a statement's count under any one of its lines."""

    def goes_on(number: int) -> bool:
        text = code[number].strip()
        return bool(text) and not text.endswith((";", "{", "}", ":")) and not text.startswith("#")

    def is_condition(first: int, last: int) -> bool:
        text = "".join(code[first : last + 1])
        return bool(_CONDITION.match(text)) and text.count("(") == text.count(")")

    first = line
    while goes_on(first - 1):
        first -= 1
    for last in range(first, len(code)):
        if last < line and is_condition(first, last):
            first = last + 1
        elif last >= line and (is_condition(first, last) or not goes_on(last)):
            break
    return range(first, last + 1)


def _nearest(
    line: int, code: Sequence[str], counts: Counts, functions: Sequence[Function]
) -> int | None:
    """The next line with instructions in the same block, or else the one before."""
    in_function = any(each.holds(line) for each in functions) and not code[line].startswith("#")
    # Only its layout tells of a function that gcc has inlined everywhere.
    if not (in_function or code[line].startswith((" ", "\t")) or code[line].endswith("{")):
        return None
    # What was taken out before a closing brace was in the block that it closes.
    onward = range(0) if code[line].lstrip().startswith("}") else range(line + 1, len(code))
    for others, end in ((onward, r"\s*\}"), (range(line - 1, 0, -1), r"\}")):
        for other in others:
            if re.match(end, code[other]):
                break
            if other in counts:
                return other
    return None


def _is_compiled(line: int, code: Sequence[str], survivors: Collection[int]) -> bool:
    """By any line between the same two conditionals, since macros fold their lines into one."""
    if _CONDITIONAL.match(code[line]):
        return True
    return any(other in survivors for other in between_conditionals(line, code))


def between_conditionals(line: int, code: Sequence[str]) -> range:
    """The lines that the preprocessor keeps or drops together with this one."""
    return range(0) if _CONDITIONAL.match(code[line]) else _between(line, code, _CONDITIONAL)


def top_level_block(line: int, code: Sequence[str]) -> range:
    """By the layout: from after one brace in the first column up to the next."""
    return _between(line, code, re.compile(r"\}")) if code[line][:1].isspace() else range(0)


def _between(line: int, code: Sequence[str], border: re.Pattern[str]) -> range:
    before = (n for n in range(line - 1, 0, -1) if border.match(code[n]))
    after = (n for n in range(line + 1, len(code)) if border.match(code[n]))
    return range(next(before, 0) + 1, next(after, len(code)))


def aliases(name: str, code: Sequence[str]) -> set[str]:
    """A name, and the macros that stand for it through any number of others."""
    macros = re.findall(r"#\s*define\s+(\w+)((?:.*\\\n)*.*)", "\n".join(code))
    found, more = set[str](), {name}
    while more:
        found |= more
        more = {macro for macro, body in macros if found & set(re.findall(r"\w+", body))} - found
    return found
