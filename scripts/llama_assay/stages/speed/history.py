"""The other sets that an experiment has had. Measuring until a gate passes must show."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from llama_assay.errors import StageError
from llama_assay.plan.planned import TimedExperiment
from llama_assay.stages.findings import ExperimentFindings
from llama_assay.stages.measure.samples import SAMPLES, Measurement
from llama_assay.stages.output.outputs import Outputs
from llama_assay.stages.speed import SupersededRow
from llama_assay.stages.speed.gates import speed_of
from llama_assay.stages.speed.timings import Timings
from llama_assay.store import register
from llama_assay.store.results import MEASURE
from llama_assay.verdicts.evidence import NOTE, Check, Evidence, Flaw
from llama_assay.verdicts.judge import judge


def add_earlier_sets(
    found: ExperimentFindings, planned: TimedExperiment, outputs: Outputs, now: Timings | None
) -> None:
    results, study = found.stored.results, Path(found.stored.plan.study.file)
    repeats = found.stored.repeats(planned.measurement, "setup", "launches")
    manifests = {manifest.ref: manifest for manifest in repeats}
    for ref in register.entry_of(study, results).earlier(MEASURE, planned.name):
        with contextlib.suppress(StageError):
            manifests |= {ref: results.manifest(ref)} if ref != planned.measurement else {}
    said: defaultdict[int, list[str]] = defaultdict(list)

    def verdicts(folder: Path) -> str:
        try:
            measurement = found.stored.read(Measurement, folder / SAMPLES)
        except (OSError, ValidationError):
            return "its samples are damaged"
        timings = Timings(planned, measurement, outputs, found.stored)
        for arm, text in (of_arms := dict(_verdicts(timings))).items():
            said[arm].append(text)
        return "; ".join(f"{planned.arms[arm].name}: {text}" for arm, text in of_arms.items())

    for manifest in sorted(manifests.values(), key=lambda each: each.made_at, reverse=True):
        folder = results.artifact(manifest.ref)
        found.tables.add(
            SupersededRow(
                experiment=planned.name,
                set=manifest.key,
                label=str(manifest.recipe["label"]),
                measured=manifest.made_at,
                path=str(folder),
                log=str(results.log(manifest.ref)),
                verdicts=verdicts(folder) if manifest in repeats else "",
            )
        )
    for folder in sorted(results.unfinished.glob(f"{planned.measurement.key}-replaced-*")):
        verdicts(folder)
    present = dict(_verdicts(now)) if now else {}
    for arm, texts in said.items():
        tally = ", ".join(
            text + (f" {count} times" if count > 1 else "")
            for text, count in Counter(texts).most_common()
        )
        text = f"it has been measured {len(texts) + 1} times; "
        text += f"by speed alone, the other results were: {tally}"
        flaw: Flaw = "measured_before" if set(texts) == {present.get(arm)} else "other_results"
        found.add_check(arm, Check(NOTE, flaw, text))


def _verdicts(timings: Timings) -> Iterator[tuple[int, str]]:
    """By the present gate, or without one by the verdicts of the primary metrics."""
    planned, rows = timings.planned, list(timings.comparisons())
    primary = {metric.name for metric in planned.metrics if metric.primary}
    for number, arm in enumerate(planned.arms):
        speed = speed_of(number, planned, timings, "")
        words = [
            f"{r.workload} {r.verdict}" for r in rows if r.arm == arm.name and r.metric in primary
        ]
        if text := judge([Evidence(planned.name, speed)]).decision or " and ".join(words):
            yield number, text
