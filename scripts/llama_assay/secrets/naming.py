"""In a file that people keep, `{secret:NAME}` stands for the secret in the variable NAME."""

import itertools
import os
import re

from llama_assay.errors import InputError
from llama_assay.secrets import finding
from llama_assay.secrets.finding import OWN_VARIABLE

_NAMED = re.compile(r"\{secret:([A-Za-z_]\w*)\}")
_LONGEST_USER = 16


def named(text: str, *, own_only: bool = False) -> str:
    """The text with its secrets in variables. One that no variable has yet gets a new one."""

    def stand_in(secret: str) -> str:
        user, _, password = secret.partition(":")
        if len(user) <= _LONGEST_USER and (name := _holder(password, own_only=own_only)):
            return f"{user}:{{secret:{name}}}"
        if not (name := _holder(secret, own_only=own_only)):
            numbered = (f"{OWN_VARIABLE}{number}" for number in itertools.count(1))
            os.environ[name := next(n for n in numbered if n not in os.environ)] = secret
        return f"{{secret:{name}}}"

    return finding.replaced(text, stand_in)


def filled(text: str, *, own_only: bool = False) -> str:
    """With `own_only`, for someone else's file, which is not to read the user's variables."""

    def value(found: re.Match[str]) -> str:
        if own_only and not found[1].startswith(OWN_VARIABLE):
            return found[0]
        if not (secret := os.environ.get(found[1])):
            raise InputError(f"needs a secret in the variable {found[1]}, which is not set")
        finding.known.add(secret)
        return secret

    return _NAMED.sub(value, text)


def variables_in(text: str) -> list[str]:
    return list(dict.fromkeys(_NAMED.findall(text)))


def _holder(secret: str, *, own_only: bool) -> str | None:
    start = rf"{OWN_VARIABLE}\d+" if own_only else rf"{OWN_VARIABLE}\d+|(?!{OWN_VARIABLE})\w+"
    names = (n for n, v in os.environ.items() if secret and v == secret and re.fullmatch(start, n))
    return min(names, key=lambda name: (name.startswith(OWN_VARIABLE), name), default=None)
