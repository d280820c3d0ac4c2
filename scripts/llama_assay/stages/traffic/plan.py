"""Planning a server's workload: its trace, and how its requests are sent."""

from llama_assay.plan.catalog import Catalog
from llama_assay.plan.launch import Traffic
from llama_assay.stages.traffic import Spread, TrafficRecipe
from llama_assay.store.keys import digest, keyed
from llama_assay.study.document import Place
from llama_assay.study.experiment import Lengths, Workload
from llama_assay.study.traces import read_trace

KEYS = ("requests", "concurrency", "rate", "seed", "shared_prefix", "trace", "deadline")
_REQUESTS, _CONCURRENCY, _DEADLINE = 32, 4, 120.0


def plan_traffic(
    name: str, workload: Workload, text: str, catalog: Catalog, place: Place
) -> dict[str, Traffic]:
    """By the name in the tables: a list of concurrencies makes a workload of each."""
    if workload.rate and workload.concurrency:
        raise catalog.error(place, "takes concurrency or rate, and not both")
    if workload.trace is None:
        recipe, timed = _drawn(workload, text, catalog, place), workload.rate is not None
    else:
        recipe, timed = _given(workload, workload.trace, catalog, place)
    requests = catalog.add(recipe, name)
    levels = dict.fromkeys(workload.concurrency or [None if timed else _CONCURRENCY])
    return {
        f"{name} x{level}" if len(levels) > 1 else name: Traffic(
            requests=requests, concurrency=level, deadline=workload.deadline or _DEADLINE
        )
        for level in levels
    }


def _drawn(workload: Workload, text: str, catalog: Catalog, place: Place) -> TrafficRecipe:
    if not (workload.prompt and workload.generate):
        raise catalog.error(place, "needs prompt and generate, or a trace")
    return TrafficRecipe(
        requests=workload.requests or _REQUESTS,
        prompt=_spread(workload.prompt),
        generate=_spread(workload.generate),
        shared_prefix=workload.shared_prefix or 0,
        text=text,
        rate=workload.rate,
        seed=workload.seed or 0,
    )


def _spread(tokens: int | Lengths) -> Spread:
    if isinstance(tokens, int):
        return Spread(min=tokens, max=tokens)
    most = tokens.max or 2 * (tokens.p95 or 0)
    return Spread(min=tokens.min or 1, max=most, median=tokens.median, p95=tokens.p95)


def _given(
    workload: Workload, trace: str, catalog: Catalog, place: Place
) -> tuple[TrafficRecipe, bool]:
    for key in ("prompt", "generate", "requests", "shared_prefix"):
        if getattr(workload, key):
            raise catalog.error((*place, key), "does not go with trace")
    with catalog.at(*place, "trace"):
        requests = read_trace(path := catalog.locate(trace))
    recipe = TrafficRecipe(
        given=digest(keyed(requests)),
        file=catalog.user_file(path, place),
        rate=workload.rate,
        seed=workload.seed or 0,
    )
    return recipe, workload.rate is not None or requests[0].at is not None
