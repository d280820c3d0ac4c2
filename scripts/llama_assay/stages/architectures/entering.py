"""Which tiny models run changed lines, by the counters of the arm's build."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from llama_assay.drivers.runner import Runner
from llama_assay.llamacpp.scan.model import scan_model
from llama_assay.plan.launch import Launch, Run
from llama_assay.stages.architectures import ArchitecturesRecipe
from llama_assay.stages.counted import LOADING, RAN
from llama_assay.stages.counted.counters import Counters, before_any_run
from llama_assay.stages.counted.evidence import Counted, LineCounts, ReachEvidence, assess
from llama_assay.stages.hook.preload import NotAttached, hooked, library_for_graphs
from llama_assay.stages.output.other_caches import fetched
from llama_assay.stages.output.pairing import write_script
from llama_assay.stages.output.script import LONG, tiny_script
from llama_assay.system import machine_faults
from llama_assay.system.process import Child
from llama_assay.system.progress import Status
from llama_assay.verdicts.outputs import ScriptLine

_Entered = frozenset[tuple[int, int]]
"""Each the number of a hunk, with one of its lines or with 0."""
# Reading the counters takes longer than running several models.
_TOGETHER = 8


def script_for(model: Path) -> list[ScriptLine]:
    """A model with a table of positions, such as GPT-2, aborts in a text that is longer."""
    has_table = any(each.name == "position_embd.weight" for each in scan_model(model).tensors)
    return [line for line in tiny_script() if not (has_table and line.section == LONG)]


class Entering:
    def __init__(
        self,
        recipe: ArchitecturesRecipe,
        runner: Runner,
        models: Mapping[str, Path],
        evidence: ReachEvidence,
    ) -> None:
        assert recipe.counted
        context = runner.context
        self._runner, self._models, self._evidence = runner, models, evidence
        self._hook = library_for_graphs(recipe.hooks[1], context)
        self._counters = Counters(context.folder(recipe.counted), context)
        self._launch = self._counters.launch(recipe.launch, recipe.setup.program)
        self._before = assess(evidence.change, evidence.counted, evidence)

    @classmethod
    def of(
        cls, recipe: ArchitecturesRecipe, runner: Runner, models: Mapping[str, Path]
    ) -> Self | None:
        """None where lines cannot be counted."""
        evidence = recipe.counted and before_any_run(recipe.counted, runner.context)
        try:
            is_counted = evidence and evidence.change.compiled and not evidence.unknown
            return cls(recipe, runner, models, evidence) if evidence and is_counted else None
        except NotAttached:
            return None

    def among(self, names: Sequence[str], args: tuple[str, ...]) -> tuple[list[str], list[str]]:
        """Those that may enter the change, and a few that run all the lines that any does."""
        found, needed, seen = list[str](), [], set[tuple[int, int]]()
        for first in range(0, len(names), _TOGETHER):
            status = Status("looking for the architectures that run it", first, len(names))
            self._runner.context.log.progress.show(status)
            left = list(names[first : first + _TOGETHER])
            of_all = self._entered(self.lines(left, args))
            # Where nearly all enter, to check one costs less than to find out whether it does.
            is_common = len(found) > _TOGETHER and len(found) > 0.75 * first
            while left and of_all and (of_all - seen or not is_common):
                if entered := self._entered(self.lines([name := left.pop(0)], args)):
                    found.append(name)
                    needed += [name] if entered - seen else []
                    seen |= entered
            found += left if of_all else []
        return found, needed

    def lines(self, names: Sequence[str], args: tuple[str, ...]) -> LineCounts:
        """Those that the check runs with these models."""
        return self._counted(names, args)

    def hunks(self, names: Sequence[str]) -> dict[int, str]:
        """For each hunk, the first of these models whose batches run it."""
        found, evidence = dict[int, str](), self._evidence
        for name in reversed(names):
            loading = self._counted([name], (), only_loading=True)
            counted = Counted(whole=self.lines([name], ()), loading=loading)
            reached = enumerate(assess(evidence.change, counted, evidence))
            found |= {number: name for number, each in reached if each.status == RAN}
        return found

    def _entered(self, counts: LineCounts) -> _Entered:
        """In llama.cpp's own code. Nearly every model enters a change to ggml."""
        reached = assess(self._evidence.change, Counted(whole=counts), self._evidence)
        return frozenset(
            (number, line)
            for number, (each, before) in enumerate(zip(reached, self._before, strict=True))
            if each.status in (RAN, LOADING) and not each.hunk.file.startswith("ggml/")
            for line in {0, *before.unchecked} - set(each.unchecked)
        )

    def _counted(
        self, names: Sequence[str], args: tuple[str, ...], *, only_loading: bool = False
    ) -> LineCounts:
        runner, context = self._runner, self._runner.context
        self._counters.reset()
        for first in range(0, len(names), context.threads):
            with contextlib.ExitStack() as running:
                children = []
                for name in names[first : first + context.threads]:
                    script = script_for(self._models[name])
                    script = [line for line in script if not (only_loading and line.what)]
                    write_script(script, folder := context.empty_folder())
                    run = Run(generate=1, args=args, threads=1)
                    plain = runner.command(runner.start(self._on(name), run, "time"))
                    orders = {"script": folder, "side": "alone"}
                    command = hooked(running.enter_context(plain), self._hook, orders)
                    children.append(running.enter_context(Child(command)))
                for child in children:
                    machine_faults.check(child.finish(), "the arm, with counters,", folder)
        return self._counters.counts(self._evidence)

    def _on(self, name: str) -> Launch:
        model = fetched(self._models[name], self._runner.context)
        return self._launch.model_copy(update={"model": model})
