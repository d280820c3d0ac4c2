"""The ways to name a pull request, or a commit of one."""

import re
from dataclasses import dataclass

from llama_assay.errors import InputError

_PULL = re.compile(
    r"(?:(?P<url>https?://.+?)/pull/|(?:refs/)?pull/|#)(?P<number>\d+)(?P<rest>[^#?]*)(?:[#?].*)?"
)
_PART = re.compile(
    r"(?:/(?:head|checks|(?P<merge>merge)|(?:commits|files|changes)(?:/(?P<commit>[0-9a-fA-F]{7,40}))?))?/?"
)


@dataclass(frozen=True)
class Pull:
    url: str | None
    number: str
    merge: bool
    commit: str | None

    @property
    def ref(self) -> str:
        return f"refs/pull/{self.number}/{'merge' if self.merge else 'head'}"

    @property
    def title(self) -> str:
        if self.commit:
            return f"pull {self.number} at {self.commit[:9]}"
        return f"pull {self.number} merged" if self.merge else f"pull {self.number}"


def read_pull(name: str) -> Pull | None:
    """None for any other name, which git may know: pull/12/mine can be a branch."""
    if not (pull := _PULL.fullmatch(name)):
        return None
    if part := _PART.fullmatch(pull["rest"]):
        return Pull(pull["url"], pull["number"], bool(part["merge"]), part["commit"])
    if pull["url"] or ".." in pull["rest"]:
        raise InputError(
            f"'{name}' is no single commit of a pull request; after its number, "
            "write nothing, /merge or /commits/HASH"
        )
    return None
