"""What a reader should know before trusting a measurement set."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence

from llama_assay.drivers import driver_of
from llama_assay.drivers.serving.replies import FEWEST_FOR_P99
from llama_assay.llamacpp import bench
from llama_assay.plan.planned import PlannedArm, TimedExperiment
from llama_assay.stages.build import build_recipe, programs
from llama_assay.stages.measure.samples import Measurement
from llama_assay.stages.probe import LogExpectation
from llama_assay.stages.speed.timings import Timings
from llama_assay.stages.stored import Stored
from llama_assay.store.keys import keyed
from llama_assay.text import cell_name

BUSY_CPUS = 0.15
STOLEN_CPUS = 0.05
DRIFT = 0.05
LATE_SECONDS = 0.1
_SWITCHES = {"False": "0", "True": "1"}


def of_measurement(planned: TimedExperiment, measurement: Measurement) -> Iterator[str]:
    by_round = [each.period for each in measurement.rounds]
    if len(holds := sorted(set(by_round))) > 1:
        starts = (by_round.index(hold) + 1 for hold in holds[1:])
        yield (
            f"resumed: the rounds come from {len(holds)} separate runs, with a break "
            f"before round {', '.join(map(str, starts))}. No ratio compares across a break; "
            "to measure again without one, give a new --label"
        )
    yield from _contention(measurement)
    yield from _too_many_threads(planned, measurement)
    yield from _unasked_differences(planned, measurement)


def of_rounds_run_again(measurement: Measurement) -> Iterator[str]:
    if again := sum(len(result.replaces) for result in measurement.all_results()):
        yield f"rounds that other processes spoilt, and that were run again: {again}"


def of_spoilt_rounds(planned: TimedExperiment, measurement: Measurement) -> str:
    """Where too few rounds were quiet to go by those alone."""
    counted = [
        r for run in range(len(planned.setup.runs)) for r in measurement.counted(run).values()
    ]
    if not (spoilt := [result for result in counted if result.spoilt]):
        return ""
    others = math.ceil(statistics.fmean(result.load.other_cpus for result in spoilt))
    free = max(measurement.periods[0].host.usable_cpus - max(others, 1), 1)
    advice = "Stop them, or use a quieter machine"
    if free < spoilt[0].threads:
        advice = f"Stop them, or leave them room with fewer threads, as with -t {free}"
    return (
        f"others took the CPUs in {len(spoilt)} of {len(counted)} rounds, and too few quiet ones "
        f"could be had. {advice}, and give a new --label"
    )


def of_drift(planned: TimedExperiment, measurement: Measurement) -> Iterator[str]:
    """A drift is in no ratio."""
    if drifts := list(_drift(planned, measurement)):
        yield drifts[0] + (f". {len(drifts) - 1} more workloads drifted" if len(drifts) > 1 else "")


def of_builds(planned: TimedExperiment, stored: Stored) -> Iterator[str]:
    """Two builds with the same programs have nothing to compare."""
    recipes = {arm.build: build_recipe(arm.launch, stored.plan) for arm in planned.arms}
    built = {name: each for name, each in recipes.items() if each and stored[each.ref()].ok}
    for (first, one), (second, other) in itertools.combinations(built.items(), 2):
        if one != other and programs.are_identical(one, other, stored.results):
            rest = ", but for the commit that they name" if one.checkout != other.checkout else ""
            yield f"builds {first} and {second} came out the same, byte for byte{rest}"


def of_requests(timings: Timings) -> Iterator[str]:
    planned, runs = (
        timings.planned,
        [timings.measurement.of_run(n)[0] for n in range(len(timings.planned.setup.runs))],
    )
    counts = (len(run.readings[0].replies) for run in runs)
    if few := [count for count in counts if 0 < count < FEWEST_FOR_P99]:
        yield (
            f"{min(few)} requests a round are too few for a p99: ttft_p99 and e2e_p99 are the "
            f"slowest request. It takes {FEWEST_FOR_P99}"
        )
    for workload, metric in planned.workloads.items():
        count = len((reading := runs[metric.run].readings[0]).replies)
        if full := [r for r in reading.replies if r.full and r.tokens < r.asked]:
            refused, room = sum(not r.tokens for r in full), reading.settings.get("n_ctx_slot")
            yield (
                f"{workload}: {len(full)} of {count} requests do not fit in a slot's context"
                f"{f' of {room} tokens' if room else ''}: {len(full) - refused} ended early "
                f"and {refused} were refused. Raise -c, or lower -np"
            )
    first, *others = zip(planned.arms, runs[0].readings, strict=True)
    for arm, reading in others:
        if reading.hashes and reading.hashes == first[1].hashes:
            alike = {"build": None}
            settings = [keyed(a.launch.model_copy(update=alike)) for a in (arm, first[0])]
            rest = "the same" if settings[0] == settings[1] else "different"
            yield (
                f"{arm.name} and {first[0].name} run the same server and model, byte for byte, "
                f"with {rest} settings"
            )
    replies = (reply for number in range(len(planned.arms)) for reply in timings.replies(number))
    if (late := max((r.sent - r.planned for r in replies), default=0)) > LATE_SECONDS:
        yield f"the client sent a request {late:.2f} s late, which counts as the server's latency"


def _contention(measurement: Measurement) -> Iterator[str]:
    loads = [result.load for result in measurement.all_results()]
    seconds = sum(load.seconds for load in loads)
    others = sum(load.other_cpus * load.seconds for load in loads)
    # The kernel counts in ticks of 10 ms, which a very short set can be off by.
    if others > BUSY_CPUS * seconds + 0.01 * len(loads):
        yield f"contention: other processes used {others / seconds:.2f} CPUs on average"
    stolen = sum((load.steal_cpus or 0) * load.seconds for load in loads) / seconds
    if stolen > STOLEN_CPUS:
        yield f"contention: the hypervisor took {stolen:.2f} CPUs on average"
    if throttled := sum(load.throttled_seconds or 0 for load in loads):
        yield f"throttling: the cgroup's CPU limit held us back for {throttled:.1f} s"


def _drift(planned: TimedExperiment, measurement: Measurement) -> Iterator[str]:
    for metric in (metric for metric in planned.metrics if metric.primary):
        values = measurement.values(metric.run, metric.value_name, 0) or ()
        if (third := len(values) // 3) < 2 or (early := statistics.median(values[:third])) <= 0:
            continue
        change = statistics.median(values[-third:]) / early - 1
        if abs(change) > DRIFT and _has_trend(values):
            yield (
                f"drift: {planned.arms[0].name}'s {cell_name(metric.workload, metric.name)} "
                f"moved by {change:+.0%} from the first rounds to the last. Each ratio compares "
                "within one round, so quote the ratios and not the absolute values"
            )


def _has_trend(values: Sequence[float]) -> bool:
    from scipy.stats import kendalltau

    return bool(kendalltau(range(len(values)), values).pvalue < 0.02)


def _too_many_threads(planned: TimedExperiment, measurement: Measurement) -> Iterator[str]:
    host = measurement.periods[0].host
    usable = host.usable_cpus
    firsts = (measurement.of_run(run)[0].readings for run in range(len(planned.setup.runs)))
    for arm, reading in (pair for each in firsts for pair in zip(planned.arms, each, strict=True)):
        said = (reading.settings.get(name, "") for name in ("n_threads", "n_threads_batch"))
        threads = max([arm.launch.threads or 0, *map(int, filter(str.isdecimal, said))])
        limit = min(len(arm.launch.cpus) or usable, host.layout.cpu_limit or usable)
        if threads > limit:
            yield f"arm {arm.name} runs {threads} threads, above the CPU limit of {limit:g}"


def _unasked_differences(planned: TimedExperiment, measurement: Measurement) -> Iterator[str]:
    first, *others = zip(planned.arms, measurement.of_run(0)[0].readings, strict=True)
    for arm, reading in others:
        for name, ours in reading.settings.items():
            theirs = first[1].settings.get(name, ours)
            differ = _SWITCHES.get(ours, ours) != _SWITCHES.get(theirs, theirs)
            if differ and _asked(planned, arm, name) == _asked(planned, first[0], name):
                yield (
                    f"settings: arm {arm.name} ran with {name} {ours} and {first[0].name} with "
                    f"{theirs}, which the study does not ask for"
                )


def _asked(planned: TimedExperiment, arm: PlannedArm, setting: str) -> list[object]:
    """All that the study says about one setting of an arm."""
    known, flags = driver_of(planned.setup).settings, bench.flags(arm.launch.args)
    given = [pair for pair in flags if pair[0] in known.get(setting, (pair[0],))]
    if not setting.startswith("n_threads"):
        return [given]
    stage_plan = arm.plan_of(LogExpectation)
    expected = stage_plan and (stage_plan.threads, stage_plan.batch_threads)
    return [given, arm.launch.threads, expected if expected and any(expected) else None]
