"""The traffic stage: the requests that every arm gets."""

import math
import random
import statistics
from pathlib import Path

from llama_assay.llamacpp import prose
from llama_assay.plan.context import Context
from llama_assay.stages.traffic import Spread, TrafficRecipe
from llama_assay.study.traces import REQUESTS, Request, TracedRequest
from llama_assay.study.traces.excerpt import read_excerpt

_NORMAL = statistics.NormalDist()
# Pieces of words in every vocabulary: above the bytes, and within the smallest model's.
_PLAIN_IDS = range(260, 500)


def make(recipe: TrafficRecipe, context: Context) -> None:
    requests = draw(recipe, context.user_file(recipe.file) if recipe.file else None)
    lines = "".join(request.model_dump_json(exclude_none=True) + "\n" for request in requests)
    (context.draft.folder / REQUESTS).write_text(lines, encoding="utf-8")
    context.log.note(f"{len(requests)} requests, seed {recipe.seed}")


def draw(recipe: TrafficRecipe, file: Path | None = None) -> list[Request]:
    given = read_excerpt(file, recipe.choice).requests if file else []
    requests = [
        Request(prompt=each.prompt or _token_ids(each, number), generate=each.generate, at=each.at)
        for number, each in enumerate(given)
    ]
    sizes, times = outline(recipe, len(given))
    shared = f"{prose.about(recipe.shared_prefix, recipe.text)}\n" if recipe.shared_prefix else ""
    for tokens, start, generate in sizes:
        own = prose.about(tokens, recipe.text, start)
        requests.append(Request(prompt=shared + own, generate=generate))
    if not times:
        return requests
    return [r.model_copy(update={"at": round(t, 6)}) for r, t in zip(requests, times, strict=True)]


def outline(recipe: TrafficRecipe, given: int) -> tuple[list[tuple[int, float, int]], list[float]]:
    """Each drawn request's prompt length, place in the text and reply length; and all times."""
    # Only random() keeps its stream from one Python to the next.
    chance, sizes = random.Random(recipe.seed).random, []
    for _ in range(recipe.requests):
        assert recipe.prompt and recipe.generate
        sizes.append(
            (_length(recipe.prompt, chance()), chance(), _length(recipe.generate, chance()))
        )
    times = [0.0] if recipe.rate else []
    while recipe.rate and len(times) < given + len(sizes):
        times.append(times[-1] - math.log(1 - chance()) / recipe.rate)
    return sizes, times


def _token_ids(request: TracedRequest, number: int) -> tuple[int, ...]:
    """Unlike text, they have the trace's length for every tokenizer."""
    ids: list[int] = []
    for block, start in enumerate(range(0, request.tokens, request.block_tokens)):
        name = request.blocks[block : block + 1] or (number, block)
        chance, count = (
            random.Random(str(name)).random,
            min(request.block_tokens, request.tokens - start),
        )
        ids += (_PLAIN_IDS[int(chance() * len(_PLAIN_IDS))] for _ in range(count))
    return tuple(ids)


def _length(spread: Spread, quantile: float) -> int:
    if spread.median is None or spread.p95 is None:
        return spread.min + int(quantile * (spread.max - spread.min + 1))
    steps = _NORMAL.inv_cdf(max(quantile, 1e-12)) / _NORMAL.inv_cdf(0.95)
    length = round(spread.median * (spread.p95 / spread.median) ** steps)
    return min(max(length, spread.min), spread.max)
