"""Planning a server's workload: its trace, and how its requests are sent."""

import json

from llama_assay.llamacpp import prose
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.launch import Traffic
from llama_assay.stages.traffic import Spread, TrafficRecipe
from llama_assay.stages.traffic.run import outline
from llama_assay.store.keys import digest, keyed
from llama_assay.study.document import Place
from llama_assay.study.experiment import Lengths, Workload
from llama_assay.study.traces.excerpt import SHORTEN, Choice, Excerpt, read_excerpt
from llama_assay.text import MAX_TEXT_BYTES

_OF_A_TRACE = ("start", "window", "speedup", "context")
KEYS = (
    "requests",
    "concurrency",
    "rate",
    "seed",
    "shared_prefix",
    "trace",
    "deadline",
    *_OF_A_TRACE,
)
_REQUESTS, _CONCURRENCY, _DEADLINE = 32, 4, 120.0


def plan_traffic(
    name: str, workload: Workload, text: str, timeout: float, catalog: Catalog, place: Place
) -> tuple[dict[str, Traffic], list[str]]:
    """By the name in the tables: a list of concurrencies makes a workload of each.

    With that comes what the user has to know about the trace.
    """
    if workload.rate and workload.concurrency:
        raise catalog.error(place, "takes concurrency or rate, and not both")
    if workload.trace is None:
        recipe, excerpt = _drawn(workload, text, catalog, place), Excerpt()
    else:
        recipe, excerpt = _given(workload, workload.trace, catalog, place)
    times = outline(recipe, len(excerpt.requests))[1]
    seconds = None if workload.concurrency else times[-1] if times else excerpt.seconds
    if seconds and seconds >= timeout:
        cure = "lower requests" if times else f"{SHORTEN}, give a speedup"
        problem = (
            f"its last request is due after {seconds:,.0f} s, and the timeout is {timeout:g} s"
        )
        raise catalog.error(place, f"{problem}; {cure}, or raise the experiment's timeout")
    requests = catalog.add(recipe, name)
    levels = dict.fromkeys(workload.concurrency or [_CONCURRENCY if seconds is None else None])
    traffic = {
        f"{name} x{level}" if len(levels) > 1 else name: Traffic(
            requests=requests, concurrency=level, deadline=workload.deadline or _DEADLINE
        )
        for level in levels
    }
    told = workload.trace and not excerpt.is_plain
    return traffic, [_account(str(workload.trace), excerpt, seconds)] if told else []


def _account(trace: str, excerpt: Excerpt, seconds: float | None) -> str:
    text = f"{trace} was read as {' and '.join(sorted(excerpt.formats))}"
    for clock in excerpt.clocks:
        text += f", with timestamps in {clock}" + (
            " that go unused" if excerpt.seconds is None else ""
        )
    count = len(excerpt.requests)
    text += f". A round sends {count:,} request{'s' if count > 1 else ''}"
    text += "" if seconds is None else f" in {seconds:.4g} s"
    return text + (f". Left out: {omitted}" if (omitted := excerpt.omissions()) else "")


def _drawn(workload: Workload, text: str, catalog: Catalog, place: Place) -> TrafficRecipe:
    if not (workload.prompt and workload.generate):
        raise catalog.error(place, "needs prompt and generate, or a trace")
    for key in (key for key in _OF_A_TRACE if getattr(workload, key) is not None):
        raise catalog.error((*place, key), "goes with trace")
    recipe = TrafficRecipe(
        requests=workload.requests or _REQUESTS,
        prompt=_spread(workload.prompt),
        generate=_spread(workload.generate),
        shared_prefix=workload.shared_prefix or 0,
        text=text,
        rate=workload.rate,
        seed=workload.seed or 0,
    )
    tokens = sum(recipe.shared_prefix + size[0] for size in outline(recipe, 0)[0])
    if (
        tokens * len(json.dumps(text, ensure_ascii=False).encode()) / prose.length(text)
        > MAX_TEXT_BYTES
    ):
        problem = (
            f"its prompts have {tokens:,} tokens, over the limit of {MAX_TEXT_BYTES >> 20} MiB"
        )
        raise catalog.error(place, f"{problem}; lower requests or prompt")
    return recipe


def _spread(tokens: int | Lengths) -> Spread:
    if isinstance(tokens, int):
        return Spread(min=tokens, max=tokens)
    most = tokens.max or 2 * (tokens.p95 or 0)
    return Spread(min=tokens.min or 1, max=most, median=tokens.median, p95=tokens.p95)


def _given(
    workload: Workload, trace: str, catalog: Catalog, place: Place
) -> tuple[TrafficRecipe, Excerpt]:
    for key in ("prompt", "generate", "shared_prefix"):
        if getattr(workload, key):
            raise catalog.error((*place, key), "does not go with trace")
    on_time = not (workload.concurrency or workload.rate)
    if workload.speedup and not on_time:
        raise catalog.error((*place, "speedup"), "has no meaning beside concurrency or rate")
    given = workload.model_dump(include={"requests", *_OF_A_TRACE}, exclude_none=True)
    choice = Choice(on_time=on_time, **given)
    with catalog.at(*place, "trace"):
        excerpt = read_excerpt(path := catalog.locate(trace), choice)
    recipe = TrafficRecipe(
        given=digest(keyed(excerpt.requests)),
        file=catalog.user_file(path, place),
        choice=choice,
        rate=workload.rate,
        seed=workload.seed or 0,
    )
    return recipe, excerpt
