"""What an arm's other checks in the store say, by today's rules and tolerance."""

import contextlib
import functools
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from llama_assay.drivers import driver_of
from llama_assay.plan.planned import PlannedExperiment
from llama_assay.stages.measure.samples import SAMPLES, Measurement
from llama_assay.stages.output import ByLogits, ByPattern, OutputRow, by_pattern, by_text, earlier
from llama_assay.stages.output.by_logits import LogitRows, checks_in
from llama_assay.stages.output.text import read_texts
from llama_assay.stages.stored import Stored
from llama_assay.store import older
from llama_assay.store.manifest import Manifest

EarlierCheck = tuple[Manifest, Callable[[], Iterable[OutputRow]]]
"""An artifact, and what gives its rows."""
UNREADABLE = (OSError, EOFError, ValueError, zlib.error)


def earlier_by_logits(
    stage_plan: ByLogits,
    recipe: dict[str, Any],
    planned: PlannedExperiment,
    blank: OutputRow,
    stored: Stored,
    corrected: frozenset[tuple[str, str]],
) -> Iterator[EarlierCheck]:
    """`recipe` names the two arms."""
    rows, hashes = LogitRows(blank, stage_plan, corrected), driver_of(planned.setup).sends_requests
    made = stage_plan.check in stored.plan.by_ref and stored[stage_plan.check].ok
    own = [check for check, _ in checks_in(stage_plan.check, stored)] if made else []
    found = []
    for stage in ("output", "reach", "architectures", *older.STAGES_WITH_OUTPUT):
        for manifest in earlier.checks(recipe, stage, stored):
            with contextlib.suppress(*UNREADABLE):
                found += [(manifest, *each) for each in checks_in(manifest.ref, stored)]
    of_operations = [*own, *(check for _, check, _ in found)]
    anywhere = max((check.unstable for check in of_operations), default="")
    for manifest, outputs, command in found:
        yield manifest, functools.partial(rows.of_check, outputs, command, anywhere)

    def of_texts(check: Manifest) -> Iterator[OutputRow]:
        for found in read_texts(check.ref, stored):
            yield by_text.at_a_fixed_seed(
                blank, stage_plan, found, of_operations, hashes=hashes, exact=False
            )

    def of_timed_texts(check: Manifest, timed: Manifest) -> Iterator[OutputRow]:
        """With the very prompts and threads for which `check` has found equal logits."""
        texts, launches = read_texts(check.ref, stored), timed.recipe["launches"]
        assert isinstance(launches, list)
        sides = [check.recipe["launch"], check.recipe["baseline"]]
        if (
            texts
            and all(map(by_text.has_equal_logits, texts))
            and all(s in launches for s in sides)
        ):
            arm, baseline = map(launches.index, sides)
            yield from by_text.under_timing(blank, _set(timed, stored), arm, baseline, proven=True)

    checks = list(earlier.checks(recipe, "text", stored))
    yield from ((check, functools.partial(of_texts, check)) for check in checks)
    checks += (
        [stored.results.manifest(stage_plan.text)]
        if stage_plan.text and stored[stage_plan.text].ok
        else []
    )
    for check in checks if stage_plan.same_flags else ():
        pair = dict(check.recipe), {**check.recipe, "launch": check.recipe["baseline"]}
        for timed, _, _ in earlier.sets(pair, stored):
            if timed.recipe["setup"] == check.recipe["setup"]:
                yield timed, functools.partial(of_timed_texts, check, timed)


def earlier_by_pattern(
    stage_plan: ByPattern, blank: OutputRow, stored: Stored
) -> Iterator[EarlierCheck]:
    printed = functools.partial(by_pattern.printed, stage_plan.pattern, results=stored.results)
    made = stored[stage_plan.ours].ok and stored[stage_plan.theirs].ok

    def of_probes(own: Manifest, other: Manifest) -> Iterator[OutputRow]:
        ours, theirs = printed(own.ref), printed(other.ref)
        # The same again has been judged already, with all that a sweep's other arms tell.
        if not made or (ours, theirs) != (printed(stage_plan.ours), printed(stage_plan.theirs)):
            output, reason = by_pattern.compare(stage_plan.pattern, ours, theirs)
            yield replace(blank, output=output, reason=reason)

    def of_set(timed: Manifest, *arms: int) -> Iterator[OutputRow]:
        measurement = _set(timed, stored)
        ours, theirs = (by_pattern.under_timing(stage_plan.pattern, measurement, n) for n in arms)
        if ours and theirs:
            usual: by_pattern.Printed = [min(each) for each in theirs]
            output, reason = by_pattern.compare(stage_plan.pattern, usual, usual, ours, theirs)
            yield replace(blank, output=output, reason=reason)

    for own, other in earlier.probes(stage_plan.ours, stage_plan.theirs, stored):
        yield own, functools.partial(of_probes, own, other)
    pair = stored.as_stored(stage_plan.ours), stored.as_stored(stage_plan.theirs)
    for timed, arm, baseline in earlier.sets(pair, stored):
        yield timed, functools.partial(of_set, timed, arm, baseline)


def _set(manifest: Manifest, stored: Stored) -> Measurement:
    return stored.read(Measurement, stored.file(manifest.ref, SAMPLES))
