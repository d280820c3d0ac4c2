"""A trace of requests, as JSON Lines: the user's own, or one that we drew."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, Field, ValidationError

from llama_assay.errors import InputError
from llama_assay.records import Record
from llama_assay.study.values import MAX_REQUESTS, Count
from llama_assay.text import read_text

REQUESTS = "requests.jsonl"


class Request(Record):
    prompt: Annotated[str | tuple[int, ...], Field(min_length=1)]
    generate: Count = Field(validation_alias=AliasChoices("generate", "n_predict", "max_tokens"))
    at: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """When it is to be sent, in seconds."""


def read_trace(path: Path) -> list[Request]:
    requests: list[Request] = []
    lines = read_text(path, "trace").split("\n")
    if sum(bool(line.strip()) for line in lines) > MAX_REQUESTS:
        raise InputError(f"the trace {path} has more than {MAX_REQUESTS} requests")
    for number, line in enumerate(lines, 1):
        try:
            requests += [Request.model_validate(json.loads(line))] if line.strip() else []
        except ValidationError as error:
            problem = error.errors()[0]
            name = problem["loc"][0] if problem["loc"] else "a request"
            raise InputError(f"{path}:{number}: {name}: {problem['msg']}") from None
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too deep")
            raise InputError(f"{path}:{number}: not one JSON object a line: {cause}") from None
    if not requests:
        raise InputError(f"the trace {path} has no requests")
    if len({request.at is None for request in requests}) > 1:
        raise InputError(f"in the trace {path}, some requests have 'at' and some do not")
    return requests
