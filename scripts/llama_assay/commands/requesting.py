"""From the flags that say what to time, ours and llama-bench's, to a request."""

import math
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from llama_assay.commands import bench_flags, flags, lists, options, pasted
from llama_assay.errors import InputError
from llama_assay.llamacpp import building
from llama_assay.plan.matrix import MAX_CELLS
from llama_assay.study import values
from llama_assay.study.drafts.work import Request

_LEAST = {"threads": 1, "prompt": 0, "generate": 0, "depth": 0, "ubatch": 1}


def request(given: dict[str, Any], settings: Mapping[str, object]) -> Request:
    """The pasted line and the args in `given` are replaced by what is fit for others."""
    readers = {"margin": values.margin, "uplift": values.percentage, "budget": values.seconds}
    for name in (name for name in readers if given.get(name) is not None):
        flags.read(readers[name], given[name], f"--{name}")
    line = None if given["command"] is None else pasted.read(given["command"])
    texts, words = {name: given[name] for name in _LEAST}, flags.words(given["args"])
    env = (line.env if line else {}) | options.assignments(given["env"], "--env")
    if line:
        given["command"] = line.line
    if line and line.program == building.BENCH:
        of_the_line, more = pasted.of_bench(line)
        texts, words = {name: texts[name] or of_the_line[name] for name in texts}, [*more, *words]
    axes = {
        name: lists.numbers(
            texts[name], "--ubatch-size" if name == "ubatch" else f"--{name}", least
        )
        for name, least in _LEAST.items()
    }
    found = Request(
        repo=given["repo"],
        models=lists.names(given["model"] or (line.models if line else ()), "--model"),
        # A script may pass a variable that is not set.
        types=lists.names(given["quantize"], "--quantize"),
        cmake=options.assignments(given["cmake"], "--cmake"),
        axes=axes | {"prompt": axes["prompt"] or [128]},
        settings={"env": env, "prefix": list(line.prefix) if line else None, **settings},
        contributing=given.get("contributing", False),
    )
    if line and line.program != building.BENCH:
        return _of_another(found, line, axes, words)
    tests = bench_flags.read_tests(words)
    own = bench_flags.about_tests(flags.words(given["args"]))
    given["args"] = [shlex.join(own)] if own else None
    if math.prod(len(each) or 1 for each in (*axes.values(), tests.variants)) > MAX_CELLS:
        raise InputError(f"the lists give more than {MAX_CELLS} rows; shorten one")
    return replace(
        found,
        models=list(dict.fromkeys((*found.models, *tests.models))),
        args=tests.args,
        variants=tests.variants,
        together=tests.together,
    )


def _of_another(
    found: Request, line: pasted.Pasted, axes: Mapping[str, list[int]], words: list[str]
) -> Request:
    several = any(each[1:] for each in (*axes.values(), found.models, found.types))
    if several or axes["depth"] or axes["ubatch"]:
        raise InputError(
            f"lists, -d and -ub are for llama-bench; put flags for {line.program} in its line"
        )
    keys, text = pasted.of_another(line, sum(axes["prompt"]), sum(axes["generate"]))
    own = keys.pop("args")
    assert isinstance(own, list)
    return replace(found, args=(*own, *words), of_its_program=keys, text=text)
