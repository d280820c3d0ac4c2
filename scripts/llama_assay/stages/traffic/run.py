"""The traffic stage: the requests that every arm gets."""

import math
import random
import statistics
from pathlib import Path

from llama_assay.llamacpp import prose
from llama_assay.plan.context import Context
from llama_assay.stages.traffic import Spread, TrafficRecipe
from llama_assay.study.traces import REQUESTS, Request, read_trace

_NORMAL = statistics.NormalDist()


def make(recipe: TrafficRecipe, context: Context) -> None:
    requests = draw(recipe, context.user_file(recipe.file) if recipe.file else None)
    lines = "".join(request.model_dump_json(exclude_none=True) + "\n" for request in requests)
    (context.draft.folder / REQUESTS).write_text(lines, encoding="utf-8")
    context.log.note(f"{len(requests)} requests, seed {recipe.seed}")


def draw(recipe: TrafficRecipe, file: Path | None = None) -> list[Request]:
    # Only random() keeps its stream from one Python to the next.
    chance = random.Random(recipe.seed).random
    requests = read_trace(file) if file else []
    shared = f"{prose.about(recipe.shared_prefix, recipe.text)}\n" if recipe.shared_prefix else ""
    for _ in range(recipe.requests):
        assert recipe.prompt and recipe.generate
        own = prose.about(_length(recipe.prompt, chance()), recipe.text, start=chance())
        requests.append(Request(prompt=shared + own, generate=_length(recipe.generate, chance())))
    if recipe.rate is None:
        return requests
    times = [0.0]
    for _ in requests[1:]:
        times.append(times[-1] - math.log(1 - chance()) / recipe.rate)
    return [r.model_copy(update={"at": round(t, 6)}) for r, t in zip(requests, times, strict=True)]


def _length(spread: Spread, quantile: float) -> int:
    if spread.median is None or spread.p95 is None:
        return spread.min + int(quantile * (spread.max - spread.min + 1))
    steps = _NORMAL.inv_cdf(max(quantile, 1e-12)) / _NORMAL.inv_cdf(0.95)
    length = round(spread.median * (spread.p95 / spread.median) ** steps)
    return min(max(length, spread.min), spread.max)
