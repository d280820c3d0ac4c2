"""From workloads to the runs that measure them, and the metrics that each run yields."""

import itertools
import re
from dataclasses import dataclass, field
from typing import cast

from llama_assay.errors import InputError
from llama_assay.llamacpp import prose
from llama_assay.plan import traffic
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.files import Files
from llama_assay.plan.slots import (
    DECODE,
    LATENCIES,
    PEAK_MEMORY,
    PREFILL,
    PROMPT_TOKENS,
    SERVER_COUNTERS,
    THROUGHPUT,
    counter_slot,
    metric_slot,
)
from llama_assay.plan.trials import Run
from llama_assay.plan.views import MetricView
from llama_assay.study.document import Place
from llama_assay.study.experiment import Experiment, Workload
from llama_assay.text import read_text

_DEFAULTS = {DECODE: Workload(generate=64), PREFILL: Workload(prompt=256)}
_OPENING_TOKENS = 16


@dataclass
class Work:
    runs: list[Run] = field(default_factory=list)
    run_names: list[str] = field(default_factory=list)
    metrics: list[MetricView] = field(default_factory=list)


def plan_work(experiment: Experiment, catalog: Catalog, place: Place) -> Work:
    work = (_of_requests if experiment.driver == "server" else _of_tokens)(
        experiment, catalog, place
    )
    names = [(metric.workload, metric.name) for metric in work.metrics]
    if twice := next((name for name in names if names.count(name) > 1), None):
        problem = f"two metrics of '{twice[0]}' are named '{twice[1]}'; rename one"
        raise catalog.document.error(place, problem)
    return work


def _of_requests(experiment: Experiment, catalog: Catalog, place: Place) -> Work:
    work, text = Work(), _prose(experiment, catalog, place)
    for name, workload in (experiment.workloads or {"chat": traffic.DEFAULT}).items():
        files, here = Files(catalog), (*place, "workloads", name)
        args = files.words(workload.args, (*here, "args"))
        for title, sent in traffic.plan_traffic(name, workload, text, catalog, here).items():
            work.metrics += _metrics(experiment, title, workload, len(work.runs))
            work.run_names.append(title)
            work.runs.append(Run(traffic=sent, args=args, files=tuple(files.found)))
    return work


def _of_tokens(experiment: Experiment, catalog: Catalog, place: Place) -> Work:
    document, is_command = catalog.document, experiment.driver == "command"
    workloads = experiment.workloads or ({"default": Workload()} if is_command else _DEFAULTS)
    for name, workload in workloads.items():
        here = (*place, "workloads", name)
        spread = [k for k in ("prompt", "generate") if not isinstance(getattr(workload, k), int)]
        if stray := spread or sorted(workload.model_fields_set.intersection(traffic.KEYS)):
            raise document.error((*here, stray[0]), "written so, it belongs to driver: server")
        if not is_command and not (workload.prompt or workload.generate):
            raise document.error(here, "needs prompt or generate, a number of tokens")
        if experiment.driver == "bench" and workload.prompt and workload.generate:
            advice = "llama-bench times these apart; make two workloads, or use driver: completion"
            raise document.error(here, f"has both prompt and generate, and {advice}")
        if experiment.driver == "completion" and workload.generate == 1:
            raise document.error(
                here, "the first token comes from the prefill; generate at least 2"
            )
    groups = _paired(workloads) if experiment.driver == "completion" else [[n] for n in workloads]
    work = Work()
    for group in groups:
        files = Files(catalog)
        prompt = max(cast(int, workloads[name].prompt) for name in group)
        args = files.words(workloads[group[0]].args, (*place, "workloads", group[0], "args"))
        for name in group:
            work.metrics += _metrics(experiment, name, workloads[name], len(work.runs))
        work.run_names.append("+".join(group))
        work.runs.append(
            Run(
                prompt=prompt,
                generate=max(cast(int, workloads[name].generate) for name in group),
                text=_text(experiment, prompt, catalog, place),
                args=args,
                files=tuple(files.found),
            )
        )
    return work


def _paired(workloads: dict[str, Workload]) -> list[list[str]]:
    """One run of llama-completion serves a workload that only reads and one that only writes."""
    plain = {name: w for name, w in workloads.items() if not w.args}
    reading = [name for name, w in plain.items() if not w.generate]
    writing = [name for name, w in plain.items() if not w.prompt]
    pairs = [list(pair) for pair in zip(reading, writing, strict=False)]
    return pairs + [[name] for name in workloads if name not in itertools.chain(*pairs)]


def _text(experiment: Experiment, tokens: int, catalog: Catalog, place: Place) -> str:
    if experiment.driver != "completion":
        return ""
    text = _prose(experiment, catalog, place)
    if tokens or experiment.text is None:
        return prose.about(tokens or _OPENING_TOKENS, text)
    return text


def _prose(experiment: Experiment, catalog: Catalog, place: Place) -> str:
    if experiment.text is None:
        return prose.prose()
    try:
        text = read_text(catalog.document.locate(experiment.text), "text")
    except InputError as error:
        raise catalog.document.error((*place, "text"), str(error)) from None
    if not re.search(r"\S", text):
        raise catalog.document.error((*place, "text"), f"{experiment.text} is empty")
    return text


def _metrics(experiment: Experiment, name: str, workload: Workload, run: int) -> list[MetricView]:
    def view(metric: str, slot: str, unit: str = "", **more: object) -> MetricView:
        fields = {"workload": name, "name": metric, "slot": slot, "unit": unit, "run": run}
        return MetricView.model_validate(fields | {"better": None} | more)

    def speed(slot: str, **more: object) -> MetricView:
        return view(THROUGHPUT, slot, "tokens/s", better="higher", primary=True, **more)

    views = [
        view(metric, metric_slot(n), spec.unit, better=spec.better, primary=True)
        for n, (metric, spec) in enumerate(experiment.metrics.items())
    ]
    if experiment.driver == "bench":
        views.append(speed(THROUGHPUT, phase=DECODE if workload.generate else PREFILL))
    if experiment.driver == "completion":
        phases = [
            p for p, size in ((PREFILL, workload.prompt), (DECODE, workload.generate)) if size
        ]
        views += [
            speed(p, phase=p, workload=f"{name} {p}" if len(phases) > 1 else name) for p in phases
        ]
        name = views[0].workload
        views.append(view(PROMPT_TOKENS, PROMPT_TOKENS, "tokens"))
    if experiment.driver == "server":
        views.append(speed(THROUGHPUT))
        views += [view(each, each, unit, better="lower") for each, unit in LATENCIES.items()]
        views += [view(counter, counter) for counter in SERVER_COUNTERS]
    views.append(view(PEAK_MEMORY, PEAK_MEMORY, "MiB", better="lower"))
    return views + [view(counter, counter_slot(n)) for n, counter in enumerate(experiment.counters)]
