"""A server's requests, and what a reader should know about them."""

import itertools
from collections.abc import Iterator

from llama_assay.drivers.serving.replies import FEWEST_FOR_P99
from llama_assay.stages.measure import RequestRow
from llama_assay.stages.measure.timings import Timings
from llama_assay.store.keys import keyed

_LATE_SECONDS = 0.1


def request_rows(timings: Timings) -> Iterator[RequestRow]:
    view = timings.view
    for (workload, metric), (n, arm) in itertools.product(
        view.workloads.items(), enumerate(view.arms)
    ):
        for number, each in enumerate(timings.measurement.rounds, 1):
            for place, reply in enumerate(each.runs[metric.run].readings[n].replies, 1):
                yield RequestRow(
                    experiment=view.name,
                    set=view.measurement.key,
                    workload=workload,
                    arm=arm.name,
                    round=number,
                    request=place,
                    ttft=reply.ttft,
                    e2e=reply.e2e,
                    tokens=reply.tokens,
                    fault=reply.fault or "",
                    **reply.model_dump(exclude={"ended", "arrivals", "error"}),
                )


def warnings(timings: Timings) -> Iterator[str]:
    view, runs = timings.view, timings.measurement.rounds[0].runs
    for workload, metric in view.workloads.items():
        if 0 < (count := len(runs[metric.run].readings[0].replies)) < FEWEST_FOR_P99:
            yield (
                f"{workload} has {count} requests a round, too few for a p99: its ttft_p99 and "
                f"e2e_p99 are the slowest request. It takes {FEWEST_FOR_P99}"
            )
    first, *others = zip(view.arms, runs[0].readings, strict=True)
    for arm, reading in others:
        if reading.hashes and reading.hashes == first[1].hashes:
            alike = {"build": None}
            settings = [keyed(a.launch.model_copy(update=alike)) for a in (arm, first[0])]
            rest = "with the same settings" if settings[0] == settings[1] else "but for settings"
            yield f"{arm.name} and {first[0].name} are the same artifact, {rest}"
    replies = (reply for number in range(len(view.arms)) for reply in timings.replies(number))
    if (late := max((r.sent - r.planned for r in replies), default=0)) > _LATE_SECONDS:
        yield f"the client sent a request {late:.2f} s late, which counts as the server's latency"
