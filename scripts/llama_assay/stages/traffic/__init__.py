"""The requests that a server's arms get."""

from typing import Literal

from llama_assay.plan.inputs import UserFile
from llama_assay.records import Record
from llama_assay.store.keys import Recipe, Unkeyed
from llama_assay.study.traces.excerpt import Choice


class Spread(Record):
    """Log-normal where it has a median, and otherwise even; always within its bounds."""

    min: int
    max: int
    median: int | None = None
    p95: int | None = None


class TrafficRecipe(Recipe):
    """The requests of a server's workload: a user's, or drawn."""

    any_host = bulky = True
    stage: Literal["traffic"] = "traffic"
    given: str | None = None
    """The hash of the requests in the user's file."""
    file: Unkeyed[UserFile | None] = None
    choice: Unkeyed[Choice] = Choice()
    requests: int = 0
    prompt: Spread | None = None
    generate: Spread | None = None
    shared_prefix: int = 0
    text: str = ""
    rate: float | None = None
    seed: int = 0
