"""How a recipe refers to a file, a source, a build or a model."""

from llama_assay.records import Record
from llama_assay.store.keys import Ref, Unkeyed


class UserFile(Record):
    sha256: str
    path: Unkeyed[str]


class Checkout(Record):
    source: Ref
    commit: str


class BuildUse(Record):
    """A build by what it is: its key without targets, so that one more program changes nothing."""

    identity: str
    local: Unkeyed[tuple[UserFile, ...]] = ()
    """If others built it: its programs, and then its libraries."""


class Fetched(Record):
    """A file that is the user's or that a job makes."""

    artifact: Ref
    local: Unkeyed[tuple[UserFile, ...]] = ()
