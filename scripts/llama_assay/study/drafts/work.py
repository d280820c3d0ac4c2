"""What a command has been asked to time, as the keys of an experiment."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from llama_assay.llamacpp import bench


@dataclass(frozen=True)
class Request:
    repo: str | None
    models: Sequence[str]
    types: Sequence[str]
    cmake: Mapping[str, str]
    axes: Mapping[str, Sequence[int]]
    """Those of a matrix, but for its models."""
    settings: Mapping[str, object]
    """More keys of the experiment; None leaves one out."""
    args: Sequence[str] = ()
    variants: Sequence[Sequence[str]] = ((),)
    """Each test is run with each of these flags."""
    together: Sequence[tuple[int, int]] = ()
    """Tests of a prompt and the tokens after it."""
    of_its_program: Mapping[str, object] = field(default_factory=dict)
    """The driver and the workloads, unless it is llama-bench."""
    text: str = ""
    contributing: bool = False


def work(
    request: Request, models: Sequence[str], usual_tokens: int
) -> tuple[dict[str, object], int]:
    """With the number of its processes. It is a matrix, unless each phase has one workload."""
    axes = {key: list(values) for key, values in request.axes.items()}
    alone = {"model": models[0], "threads": next(iter(axes["threads"]), None)}
    if request.of_its_program:
        return {**request.of_its_program, **alone}, 1
    axes["generate"] = axes["generate"] or [usual_tokens]
    sizes = [(0, size) for size in axes["generate"] if size]
    sizes += [*((size, 0) for size in axes["prompt"] if size), *request.together]
    lists: dict[str, Sequence[object]] = {"model": list(models), **axes}
    others = {key: lists[key] for key in ("model", "threads", "depth", "ubatch") if lists[key]}
    count = len(sizes) * len(request.variants) * math.prod(map(len, others.values()))
    is_matrix = axes["depth"] or axes["ubatch"] or any(each[1:] for each in lists.values())
    if request.together or request.variants[1:]:
        workloads = {
            " ".join((bench.test_name(*size), *flags)): _workload(*size, flags)
            for flags in request.variants
            for size in sizes
        }
        return {"workloads": workloads, **({"matrix": others} if is_matrix else alone)}, count
    if is_matrix:
        return {"matrix": {key: values for key, values in lists.items() if values}}, count
    phases = {"prefill" if size[0] else "decode": _workload(*size, ()) for size in sizes}
    return {**alone, "workloads": phases}, count


def _workload(prompt: int, generate: int, flags: Sequence[str]) -> dict[str, object]:
    keys = {"prompt": prompt, "generate": generate, "args": list(flags)}
    return {key: value for key, value in keys.items() if value}
