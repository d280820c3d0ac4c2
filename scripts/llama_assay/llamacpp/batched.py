"""llama-batched-bench: its flags and its result."""

import json
import re
from collections.abc import Sequence
from typing import Any

from llama_assay.errors import StageError
from llama_assay.llamacpp import bench, completion

SIZES = {"prompt": "-npp", "generate": "-ntg", "concurrency": "-npl"}
RESERVED = {
    "the model key": completion.RESERVED["the model key"],
    "a workload": tuple(SIZES.values()),
    "the tables": ("--output-format",),
}
SETTING_FLAGS = completion.SETTING_FLAGS | {
    "n_ubatch": ("-b", "--batch-size", "-ub", "--ubatch-size"),
    "flash_attn": bench.ATTENTION,
}
OWN_FLAGS = ("-pps", "-tgs")
_CELLS = 256


def arguments(
    model: str, prompt: int, generate: int, sequences: int, given: Sequence[str]
) -> list[str]:
    """Its own default is the model's whole context, which may not fit in memory."""
    sizes = (
        word
        for pair in zip(SIZES.values(), map(str, (prompt, generate, sequences)), strict=True)
        for word in pair
    )
    has_context = set(given) & set(completion.SETTING_FLAGS["n_ctx"])
    room = (
        []
        if has_context
        else ["-c", str(sequences * -(-(prompt + generate + 1) // _CELLS) * _CELLS)]
    )
    return ["-m", model, *sizes, *room, "--output-format", "jsonl"]


def read_result(output: str, prompt: int, generate: int, sequences: int) -> dict[str, Any]:
    if not (lines := re.findall(r'\{"n_kv_max".*\}', output)):
        raise StageError("exited 0 without a result, as it does where -c is too small for the work")
    try:
        # Without any tokens to generate, it divides 0 by 0.
        fields = dict(json.loads(re.sub(r"-?(nan|inf)\b", "0", lines[-1])))
        done = fields["pp"], fields["tg"], fields["pl"]
        is_timed = fields["speed_pp"] > 0 and (fields["speed_tg"] > 0 or not generate)
    except (ValueError, KeyError, TypeError) as error:
        raise StageError(f"printed a result that cannot be read ({error!r})") from None
    if done != (prompt, generate, sequences) or not is_timed:
        raise StageError(f"printed {lines[-1]}, which is not the work that was asked for")
    return fields
