"""A server's requests: as we store them, and as the rows of a user's trace give them."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from llama_assay.records import Record
from llama_assay.study.values import Count

REQUESTS = "requests.jsonl"
BLOCK_TOKENS = 512
_Time = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Request(Record):
    prompt: Annotated[str | tuple[int, ...], Field(min_length=1)]
    generate: Count
    at: _Time | None = None
    """When it is to be sent, in seconds."""


class TracedRequest(Record):
    """Public traces keep their prompts private, and give only their lengths."""

    prompt: str | tuple[int, ...] = ""
    generate: Count
    at: _Time | None = None
    tokens: int = 0
    blocks: tuple[int, ...] = ()
    """Prompts that have a block's id in common have the same tokens there."""
    block_tokens: int = BLOCK_TOKENS


def read_requests(path: Path) -> list[Request]:
    return list(map(Request.model_validate_json, path.read_bytes().splitlines()))
