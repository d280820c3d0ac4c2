"""The results in other tools' formats."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from llama_assay.llamacpp import bench
from llama_assay.plan.metrics import THROUGHPUT
from llama_assay.plan.planned import TimedExperiment
from llama_assay.stages.findings import Findings
from llama_assay.stages.measure.samples import SAMPLES, Measurement
from llama_assay.stages.output import WRONG
from llama_assay.stages.speed import CellRow, ComparisonRow


def llama_bench(findings: Findings) -> str:
    """A line for each sample, as llama-bench writes them. `build_commit` is the arm's name."""
    measured = [planned for planned in findings.plan.timed if planned.name in findings.hosts]
    names = {
        (planned.name, arm.name): (f"{planned.name}/" if len(measured) > 1 else "") + arm.name
        for planned in measured
        for arm in planned.arms
    }
    # Upstream's script cuts all names to the shortest, and puts them into SQL as they are.
    width = max(map(len, names.values()), default=0)
    lines = (
        line | {"build_commit": names[planned.name, arm].replace("'", "_").ljust(width, "_")}
        for planned in measured
        for arm, line in _samples(planned, findings)
    )
    return "".join(f"{json.dumps(line)}\n" for line in lines)


def _samples(planned: TimedExperiment, findings: Findings) -> Iterator[tuple[str, dict[str, Any]]]:
    measurement = findings.stored.read(
        Measurement, findings.stored.file(planned.measurement, SAMPLES)
    )
    wrong = {cell.arm for cell in findings.tables.of(CellRow, planned.name) if cell.output == WRONG}
    wrong |= _with_other_work(findings)
    for number, run in enumerate(planned.setup.runs):
        for result in measurement.counted(number).values():
            for arm, reading in zip(planned.arms, result.readings, strict=True):
                with contextlib.suppress(ValueError, KeyError):
                    speed, time = reading.values[THROUGHPUT], round(reading.seconds * 1e9)
                    ours = {"avg_ts": speed, "samples_ts": [speed], "stddev_ts": 0}
                    ours |= {"avg_ns": time, "samples_ns": [time], "stddev_ns": 0}
                    model = {"model_filename": run.model_name or arm.model}
                    if arm.name not in wrong:
                        yield arm.name, bench.result_fields(reading.said) | ours | model


def _with_other_work(findings: Findings) -> set[str]:
    judged = findings.judgements.items()
    return {arm for arm, each in judged if each.has("unequal_work", "foreign_library")}


def bencher(findings: Findings) -> str:
    """The Bencher Metric Format."""
    found: dict[str, dict[str, object]] = {}
    for name, measure, _, value, low, high in _figures(findings):
        bounds = {} if low is None else {"lower_value": low, "upper_value": high}
        found.setdefault(name, {})[measure] = {"value": value} | bounds
    return json.dumps(found, indent=1) + "\n"


def github_action_benchmark(findings: Findings) -> str:
    """For its customBiggerIsBetter, and so without the metrics of which less is better."""
    found = [
        {"name": f"{name}: {measure}", "unit": unit, "value": value}
        | ({} if low is None else {"range": f"{low:.6g} to {high:.6g}"})
        for name, measure, unit, value, low, high in _figures(findings, "higher")
    ]
    return json.dumps(found, indent=1) + "\n"


def _figures(
    findings: Findings, *directions: str
) -> Iterator[tuple[str, str, str, float, float | None, float | None]]:
    """Of the primary metrics. These formats cannot mark a wrong output, so it is left out."""
    void = _with_other_work(findings)
    for planned in findings.plan.timed:
        wanted = directions or ("higher", "lower")
        metrics = {m.name for m in planned.metrics if m.primary and m.better in wanted}
        for c in findings.tables.of(CellRow, planned.name):
            if c.metric in metrics and c.output != WRONG and c.arm not in void:
                yield (
                    f"{planned.name}/{c.workload}/{c.arm}",
                    c.metric,
                    c.unit,
                    c.median,
                    c.low,
                    c.high,
                )
        for r in findings.tables.of(ComparisonRow, planned.name):
            if r.metric in metrics and r.output != WRONG and r.ratio is not None:
                name = f"{planned.name}/{r.workload}/{r.arm} against {r.baseline}"
                yield name, f"{r.metric}-ratio", "ratio", r.ratio, r.low, r.high
