"""Telling a secret: by its form, by the name before it, or as one that we have met."""

import os
import re
from collections.abc import Callable, Iterator, Mapping

OWN_VARIABLE = "LLAMA_ASSAY_SECRET_"
"""How the names start of the variables that we put secrets in."""

# Shorter text is too likely to be something else. Below the second length, only whole words count.
_SHORTEST, _SHORTEST_WITHIN_WORDS = 6, 8

# TOKEN counts in capitals alone, since llama.cpp is full of tokens of the other kind.
_NAME = (
    r"(?:(?<![A-Za-z0-9])|(?<=-D))(?:TOKEN|(?<=_)PAT|(?i:(?:hf|gh|github|api|auth|access)[_-]?token"
    r"|bearer-token|secret|passw(?:or)?d|(?:api|access|secret|private)[_-]?key))"
)
_FLAG = r"(?<![\w-])(?:--(?:(?:hf-|auth-|access-)?token|api[-_]key|password|secret)|-hft)"
_ENDS_IN_A_NAME = re.compile(rf"(?:{_NAME}(?::[A-Z]+)?|{_FLAG})$")
_AFTER_A_NAME = re.compile(
    rf"(?:{_NAME}(?:(?::[A-Z]+)?=|[\"']?: +|(?:\[\])?(?: *= *| +|\", *)(?=\"))|{_FLAG}(?:=| +)"
    r"|\bBearer +|(?i:authorization): (?:Basic|token) +)"
    r"(?:\\?[\"'])?(?!\$[A-Z_{(]|[{<*-])([^\s'\"]*[^\s'\"\\,;)}])"
)
_BY_FORM = (
    # ssh://git@host names a user, and no secret.
    re.compile(r"://([^/@\s:]*:[^/\s'\"]*)@"),
    re.compile(r"https?://([^/@\s:'\"]{8,})@"),
    re.compile(
        r"(?i)[?&][\w-]*(?:token|signature|credential|secret|password|key|sig)="
        r"(?![$*{])([^&\s'\"\\]+)"
    ),
    re.compile(
        r"(?:(?<![A-Za-z0-9])(?:hf_(?=[\w-]{0,8}[A-Za-z0-9]{16})|gh[pousr]_|github_pat_|glpat-"
        r"|xox[abprs]-|sk-(?=[\w-]{0,64}\d)|eyJ[\w-]{8,200}\.eyJ[\w-]{8,4000}\.)[\w-]{20,}"
        r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b)"
    ),
)
# What we write in a secret's place.
_STAND_IN = re.compile(r"\{secret[:#]\w+\}|\$\{\w+:\?\}")
# In source code and its comments, a name is often followed by a plain word or by more code.
_ARBITRARY = re.compile(r"(?=.*\d|.*[A-Za-z]-[A-Za-z])[\w+/=.~!@#%^-]{8,}")

known: set[str] = set()


def learn(content: object, name: str = "") -> None:
    """Remember the secrets in a text, or in lists and mappings of texts."""
    if isinstance(content, str):
        if _ENDS_IN_A_NAME.search(name) and not content.startswith("-"):
            known.update(() if _STAND_IN.search(content) else [content])
        for secret in found_in(content, by_name=True):
            # A program may print a URL's password alone.
            known.update((secret, *filter(_ARBITRARY.fullmatch, secret.split(":", 1)[1:])))
    elif isinstance(content, Mapping):
        for key, value in content.items():
            # A sweep has several values for one name.
            several = isinstance(value, list) and _ENDS_IN_A_NAME.search(key)
            for each in value if several else [value]:
                learn(each, key)
    elif isinstance(content, list | tuple):
        for before, item in zip(("", *content), content, strict=False):
            learn(item, before if isinstance(before, str) else "")


def learn_from_code(code: str) -> list[str]:
    """Remember the secrets in source code or a diff, and return them."""
    known.update(filter(_ARBITRARY.fullmatch, _AFTER_A_NAME.findall(code)))
    known.update(found := found_in(code))
    return found


def found_in(text: str, *, by_name: bool = False) -> list[str]:
    return [text[start:end] for start, end in _spans(text, by_name=by_name)]


def replaced(text: str, stand_in: Callable[[str], str], *, by_name: bool = False) -> str:
    """Without `by_name`, a value that only its name gives away has to have been learned."""
    pieces, done = [], 0
    for start, end in _spans(text, by_name=by_name):
        pieces += [text[done:start], stand_in(text[start:end])]
        done = end
    return "".join((*pieces, text[done:]))


def shows_one(text: str) -> bool:
    """By the text alone, whichever secrets we know."""
    return any(_by_looks(text, by_name=True))


def _spans(text: str, *, by_name: bool) -> list[tuple[int, int]]:
    """In order, and joined where they overlap."""
    stand_ins = [each.span() for each in _STAND_IN.finditer(text)]
    spans: list[tuple[int, int]] = []
    for start, end in sorted((*_by_looks(text, by_name=by_name), *_of_known(text))):
        if any(start < last and first < end for first, last in stand_ins):
            continue
        if spans and start < spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        else:
            spans.append((start, end))
    return spans


def _by_looks(text: str, *, by_name: bool) -> Iterator[tuple[int, int]]:
    for pattern in _BY_FORM:
        yield from (each.span(pattern.groups) for each in pattern.finditer(text))
    if by_name:
        yield from (each.span(1) for each in _AFTER_A_NAME.finditer(text) if _is_long(each[1]))


def _of_known(text: str) -> Iterator[tuple[int, int]]:
    for secret in (each for each in tuple(known) if _is_long(each) and each in text):
        pattern = re.escape(secret)
        if len(secret) < _SHORTEST_WITHIN_WORDS:
            pattern = rf"(?<!\w){pattern}(?!\w)"
        yield from (each.span() for each in re.finditer(pattern, text))


def _is_long(secret: str) -> bool:
    is_number = secret.replace(".", "").isdecimal()
    return len(secret) >= (_SHORTEST_WITHIN_WORDS if is_number else _SHORTEST)


def _learn_from_the_environment() -> None:
    for name, value in os.environ.items():
        is_long = len(value) >= _SHORTEST_WITHIN_WORDS
        if name.startswith(OWN_VARIABLE) or (is_long and _ENDS_IN_A_NAME.search(name)):
            known.add(value)


_learn_from_the_environment()
