"""What a reader should know before trusting a measurement set."""

import statistics
from collections.abc import Iterator, Sequence

from llama_assay.drivers import driver_of
from llama_assay.llamacpp import bench
from llama_assay.plan.views import ArmView, TimedView
from llama_assay.stages.measure.samples import Measurement
from llama_assay.stages.probe import LogExpectation
from llama_assay.stages.stored import Stored

BUSY_CPUS = 0.15
STOLEN_CPUS = 0.05
DRIFT = 0.05


def of_measurement(view: TimedView, measurement: Measurement) -> Iterator[str]:
    if len(holds := sorted({each.hold for each in measurement.rounds})) > 1:
        starts = (
            next(n for n, r in enumerate(measurement.rounds, 1) if r.hold == hold)
            for hold in holds[1:]
        )
        yield (
            f"resumed: the rounds come from {len(holds)} holds of the machine, with a break "
            f"before round {', '.join(map(str, starts))}. Each ratio is within one hold; "
            "a new label gives a set without a break"
        )
    yield from _contention(measurement)
    yield from _drift(view, measurement)
    yield from _too_many_threads(view, measurement)
    yield from _unasked_differences(view, measurement)


def of_builds(view: TimedView, stored: Stored) -> Iterator[str]:
    """Two builds that came out byte for byte the same have nothing to compare."""
    seen: list[tuple[ArmView, dict[str, str]]] = []
    for arm in view.arms:
        if (
            not arm.launch.build
            or not stored[ref := stored.plan.built[arm.launch.build.identity]].ok
        ):
            continue
        outputs = stored.results.manifest(ref).outputs
        for other, theirs in seen:
            if other.launch.build != arm.launch.build and outputs == theirs:
                yield f"builds {other.build} and {arm.build} came out the same, byte for byte"
        seen.append((arm, outputs))


def _contention(measurement: Measurement) -> Iterator[str]:
    loads = [result.load for each in measurement.rounds for result in each.runs]
    seconds = sum(load.seconds for load in loads)
    others = sum(load.other_cpus * load.seconds for load in loads)
    # The kernel counts in ticks of 10 ms, which a very short set can be off by.
    if others > BUSY_CPUS * seconds + 0.01 * len(loads):
        yield f"contention: other processes used {others / seconds:.2f} CPUs on average"
    if (
        stolen := sum((load.steal_cpus or 0) * load.seconds for load in loads) / seconds
    ) > STOLEN_CPUS:
        yield f"contention: the hypervisor took {stolen:.2f} CPUs on average"
    if throttled := sum(load.throttled_seconds or 0 for load in loads):
        yield f"throttling: the cgroup's CPU limit held us back for {throttled:.1f} s"


def _drift(view: TimedView, measurement: Measurement) -> Iterator[str]:
    for metric in (metric for metric in view.metrics if metric.primary):
        values = measurement.values(metric.run, metric.slot, 0) or ()
        if (third := len(values) // 3) < 2 or (early := statistics.median(values[:third])) <= 0:
            continue
        if abs(change := statistics.median(values[-third:]) / early - 1) > DRIFT and _has_trend(
            values
        ):
            yield (
                f"drift: {view.arms[0].name}'s {metric.workload} {metric.name} moved by "
                f"{change:+.0%} from the first rounds to the last. Ratios are within rounds; "
                "absolute values are not"
            )


def _has_trend(values: Sequence[float]) -> bool:
    from scipy.stats import kendalltau

    return bool(kendalltau(range(len(values)), values).pvalue < 0.02)


def _too_many_threads(view: TimedView, measurement: Measurement) -> Iterator[str]:
    host = measurement.holds[0].host
    for arm, reading in zip(view.arms, measurement.rounds[0].runs[0].readings, strict=True):
        said = (reading.settings.get(name, "") for name in ("n_threads", "n_threads_batch"))
        threads = max(
            [arm.launch.threads or 0, *(int(count) for count in said if count.isdecimal())]
        )
        limit = min(
            len(arm.launch.cpus) or host.usable_cpus, host.layout.cpu_limit or host.usable_cpus
        )
        if threads > limit:
            yield f"arm {arm.name} runs {threads} threads, above the CPU limit of {limit:g}"


def _unasked_differences(view: TimedView, measurement: Measurement) -> Iterator[str]:
    first, *others = zip(view.arms, measurement.rounds[0].runs[0].readings, strict=True)
    for arm, reading in others:
        for name, ours in reading.settings.items():
            theirs = first[1].settings.get(name, ours)
            if ours != theirs and _asked(view, arm, name) == _asked(view, first[0], name):
                yield (
                    f"settings: arm {arm.name} ran with {name} {ours} and {first[0].name} with "
                    f"{theirs}, which the study does not ask for"
                )


def _asked(view: TimedView, arm: ArmView, setting: str) -> list[object]:
    """All that the study says about one setting of an arm."""
    known = driver_of(view.setup).settings
    given = [
        pair for pair in bench.flags(arm.launch.args) if pair[0] in known.get(setting, (pair[0],))
    ]
    if not setting.startswith("n_threads"):
        return [given]
    part = arm.part(LogExpectation)
    expected = part and (part.threads, part.batch_threads)
    return [given, arm.launch.threads, expected if expected and any(expected) else None]
