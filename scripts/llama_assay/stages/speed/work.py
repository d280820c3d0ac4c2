"""Whether two arms did the same work, with their own code. If not, their ratio means nothing."""

import functools
from collections.abc import Iterator
from pathlib import Path

from llama_assay.drivers import driver_of
from llama_assay.llamacpp import bench, building
from llama_assay.plan.inputs import UserFile
from llama_assay.plan.launch import Launch, OutsideFile
from llama_assay.plan.planned import TimedExperiment
from llama_assay.stages.build import build_recipe
from llama_assay.stages.hook import CONTENTS, HookContents
from llama_assay.stages.measure import MeasureRecipe
from llama_assay.stages.measure.samples import Measurement, RunResult, holds_other_weights
from llama_assay.stages.stored import Stored
from llama_assay.text import some_of
from llama_assay.verdicts.evidence import WORK, Check

# A program's clock runs around its graphs, so it can only be longer than they are.
_CLOCK_SLACK = 0.98


class WorkDone:
    def __init__(self, planned: TimedExperiment, measurement: Measurement, stored: Stored) -> None:
        self._planned, self._measurement, self._stored = planned, measurement, stored
        self._driver = driver_of(planned.setup)
        recipe = stored.plan.by_ref[planned.measurement].recipe
        assert isinstance(recipe, MeasureRecipe)
        self._hooks = recipe.hooks
        self._foreign = functools.cache(self._foreign_libraries)
        self._unequal = functools.cache(self._unequal_tokens)

    def against_a_ratio(self, run: int, arm: int, baseline: int) -> Check | None:
        """Why these two arms have none."""
        found = (self._foreign(arm), self._foreign(baseline), self._unequal(run, arm, baseline))
        return next(filter(None, found), None)

    def against_a_verdict(self, run: int, arm: int, baseline: int) -> Check | None:
        """Why the ratio that they have may be off."""
        results, work = self._measurement.of_run(run), self._planned.setup.runs[run]
        if not results[0].readings[arm].work and self._edits(arm, baseline):
            text = f"it edits {self._planned.setup.program}, and its tokens were not counted"
            # A set without `libraries` is from before they were counted.
            advice = "" if self._measurement.libraries else ". To count them, give a new --label"
            return Check(WORK, "uncounted_work", text + advice)
        pair = [self._launch(run, n) for n in (arm, baseline)]
        unlogged = self._measurement.method == "steps" and not results[0].steps
        readings = [results[0].readings[n] for n in (arm, baseline)]
        if unlogged and work.generate and holds_other_weights(pair, readings):
            text = "it holds other weights than its baseline, and short turns can bias that ratio"
            return Check(WORK, "biased_turns", text)
        return None

    def checks(self, arm: int) -> Iterator[Check]:
        yield from filter(None, [self._foreign(arm)])
        pairs = {c.quantity.baseline for c in self._planned.comparisons if c.quantity.arm == arm}
        for baseline in (each for each in pairs if each is not None):
            for run in range(len(self._planned.setup.runs)):
                found = (
                    self._unequal(run, arm, baseline),
                    self.against_a_verdict(run, arm, baseline),
                )
                yield from filter(None, found)
            if files := self._edits(arm, baseline):
                text = f"it edits the program that measures it: {some_of(files)}"
                yield Check(WORK, "edits_measurer", text, subject=self._planned.setup.program)

    def _launch(self, run: int, arm: int) -> Launch:
        return self._planned.arms[arm].launch.on(self._planned.setup.runs[run])

    def _unequal_tokens(self, run: int, arm: int, baseline: int) -> Check | None:
        other, work = self._planned.arms[baseline].name, self._planned.setup.runs[run]
        # Another model has another tokenizer, and llama-bench has no use for one.
        one_model = self._launch(run, arm).model == self._launch(run, baseline).model
        if self._driver.generates_text and not one_model:
            return None
        for result in self._measurement.tries_of_run(run):
            ours, theirs = (self._tokens(result, run, n) for n in (arm, baseline))
            for count, others in zip(ours, theirs, strict=False):
                if count != others:
                    text = f"it processed {count:g} tokens where {other} processed {others:g}"
                    return Check(WORK, "unequal_work", text)
            # In steps, the clock is ours.
            for own in (
                (arm, baseline) if self._measurement.method in ("process", "batches") else ()
            ):
                counted = (reading := result.readings[own]).work
                for reported, took in (
                    self._driver.clocks(reading, counted, work) if counted else ()
                ):
                    if reported < _CLOCK_SLACK * took:
                        text = (
                            f"{self._planned.arms[own].name} reported {reported:.3g} s for work "
                            f"that took {took:.3g} s"
                        )
                        return Check(WORK, "unequal_work", text)
        return None

    def _tokens(self, result: RunResult, run: int, arm: int) -> list[float]:
        """All the counts that have to be the same for two arms."""
        reading, repeats = result.readings[arm], result.steps.repeats if result.steps else 1
        if replies := reading.replies:
            # Lost requests are counted elsewhere, and have no such number.
            counts = [reply.prompt_tokens for reply in replies]
            return [] if None in counts else [count or 0 for count in counts]
        if not (work := reading.work):
            asked = self._driver.last_tokens(self._planned.setup.runs[run])
            return [] if self._driver.generates_text or not self._driver.program else [asked]
        args = (*self._planned.setup.runs[run].args, *self._planned.arms[arm].launch.args)
        # The first repetition fills the depth, and the others load it.
        first = work.stretches[-repeats:][0] - bench.depth(args)
        return [first] if work.in_steps is None else [work.in_steps / repeats, first]

    def _foreign_libraries(self, arm: int) -> Check | None:
        launch, stored = self._planned.arms[arm].launch, self._stored
        named: tuple[UserFile | OutsideFile, ...] = (
            *launch.files,
            *launch.outside,
            *(launch.build.local if launch.build else ()),
        )
        own = {file.sha256 for file in named}
        if (build := build_recipe(launch, stored.plan)) and stored[build.ref()].ok:
            own |= set(stored.results.manifest(build.ref()).outputs.values())
        elif build:
            return None
        folders = [Path(file.path).resolve() for file in launch.files]
        foreign = [
            path
            for path, sha256 in self._measurement.libraries_of(arm).items()
            if sha256 not in own and not any(map(Path(path).is_relative_to, folders))
        ]
        if not foreign:
            return None
        text = f"it ran with {some_of(foreign)}, which its build does not have"
        return Check(WORK, "foreign_library", text, subject=Path(foreign[0]).name)

    def _edits(self, arm: int, baseline: int) -> list[str]:
        """The files of the measuring program that differ between the two sources."""
        hooks = [self._hooks[n] for n in (arm, baseline) if self._hooks]
        files = [self._stored.file(hook, CONTENTS) for hook in hooks if hook]
        found = [HookContents.read(file).measuring_files for file in files if file.exists()]
        ours, theirs, *_ = *found, None, None
        if ours is None or theirs is None:
            return []
        folders = building.MEASURING_FOLDERS.get(self._planned.setup.program, ())
        differing = {name for name, _ in ours.items() ^ theirs.items()}
        return sorted(name for name in differing if name.startswith(folders))
