"""Counting which changed lines the timed workloads run, and which the output check does."""

import contextlib
from collections.abc import Iterator, Sequence

from llama_assay.drivers.runner import Runner
from llama_assay.llamacpp import building
from llama_assay.plan.context import Context
from llama_assay.plan.inputs import Fetched
from llama_assay.plan.launch import Run
from llama_assay.stages.cases.evidence import CASES, CasesEvidence
from llama_assay.stages.counted import COUNTS, LOADING, NEVER_RAN, RAN, RAN_UNCHECKED
from llama_assay.stages.counted.counters import Counters, before_any_run
from llama_assay.stages.counted.evidence import Counted, Reached, ReachEvidence, added, assess
from llama_assay.stages.hook.preload import NotAttached, library_for_graphs
from llama_assay.stages.output.groups import by_arguments, timed_shapes
from llama_assay.stages.output.run import script_for
from llama_assay.stages.output.script import SMALL, THREADS
from llama_assay.stages.reach import ReachRecipe
from llama_assay.stages.reach.counting import CountingRuns
from llama_assay.stages.reach.tiny_runs import TinyRuns
from llama_assay.verdicts.outputs import ScriptLine

_SLOWER = 20


def make(recipe: ReachRecipe, context: Context) -> None:
    evidence = before_any_run(recipe.counted, context)
    if evidence.change.compiled or evidence.change.kernels:
        evidence = _Search(recipe, evidence, context).run()
    evidence.write(context.draft.folder / COUNTS)


class _Search:
    def __init__(self, recipe: ReachRecipe, evidence: ReachEvidence, context: Context) -> None:
        self._recipe, self._evidence = recipe, evidence
        slower = recipe.setup.model_copy(update={"timeout": _SLOWER * recipe.setup.timeout})
        self._runner, hook = Runner(slower, context), None
        counters = Counters(context.folder(recipe.counted), context)
        self._launch = counters.launch(recipe.launch, recipe.setup.program)
        with contextlib.suppress(NotAttached):
            hook = library_for_graphs(recipe.hook, context)
        self._runs = CountingRuns(counters, evidence, self._runner, hook)

    def run(self) -> ReachEvidence:
        counted = self._with_check(self._of_workloads())

        def trial(model: Fetched, runs: Sequence[Run]) -> set[int]:
            seen = self._runs.of_trials(self._launch.model_copy(update={"model": model}), runs)
            return {n for n, each in enumerate(self._assess(seen)) if each.status == RAN}

        reached, code = self._assess(counted), self._evidence.code
        missed = {
            number: " ".join((hunk.function, *code(hunk.file)[hunk.first : hunk.last]))
            for number, each in enumerate(reached)
            if each.status == NEVER_RAN
            and (hunk := each.hunk)
            and not building.program_for(hunk.file)
        }
        if (cases := self._cases()) and cases.is_wrong:
            missed = {}
        if cases and cases.lines:
            # No model will make this device choose a kernel that no case could.
            of_cases, of_kernels = (
                self._assess(cases.lines.counted),
                self._evidence.change.kernels_of,
            )
            missed = {
                number: text
                for number, text in missed.items()
                if reached[number].hunk.place not in of_kernels or of_cases[number].status == RAN
            }
        of_graphs = {n for n in missed if reached[n].hunk.file.startswith(building.GRAPHS)}
        search = TinyRuns(self._recipe, self._runner, trial)
        tiny_runs = search.find(missed, self._types_of_cases(), of_graphs)
        return self._evidence.model_copy(update={"counted": counted, "tiny_runs": tiny_runs})

    def _cases(self) -> CasesEvidence | None:
        job = self._recipe.cases
        return CasesEvidence.read(self._runner.context.folder(job) / CASES) if job else None

    def _types_of_cases(self) -> list[str]:
        found = self._cases()
        tallies = sorted(found.tallies if found else (), key=lambda each: -each.reaching)
        return [each.type for each in tallies if each.reaching and each.op.startswith("MUL_MAT")]

    def _assess(self, counted: Counted) -> list[Reached]:
        return assess(self._evidence.change, counted, self._evidence)

    def _of_workloads(self) -> Counted:
        def tokens(run: Run) -> int:
            return timed_shapes(self._launch, self._runner, [run])[0].tokens

        counted = Counted()
        # Counters are slow, so the short runs come first, and those that can add nothing never.
        for run in sorted(self._recipe.setup.runs, key=tokens):
            counted = self._runs.with_workload(counted, self._launch, run)
            timed = self._assess(counted.model_copy(update={"checked": None}))
            if not any(each.unchecked or each.status in (NEVER_RAN, LOADING) for each in timed):
                break
        return counted

    def _with_check(self, counted: Counted) -> Counted:
        """Without the hook, llama-perplexity checks batches of the timed sizes."""
        if not (self._recipe.check and counted.types):
            return counted
        nothing = {file: dict.fromkeys(lines, 0) for file, lines in counted.whole.items()}
        checked, driver = nothing, self._runner.driver
        if driver.sends_requests:
            for run in self._recipe.setup.runs:
                checked = added(checked, self._runs.of_text_check(self._launch, run))
        elif driver.generates_text:
            # Its text is checked in the very run that is timed.
            checked = counted.whole
        if (cases := self._cases()) and cases.lines:
            checked = added(checked, cases.lines.counted.whole)
        counted = counted.model_copy(update={"checked": checked})
        for run, lines in self._scripts():
            reached = self._assess(counted)
            if not any(each.unchecked or each.status == RAN_UNCHECKED for each in reached):
                break
            more = self._runs.of_check(self._launch, run, lines)
            counted = counted.model_copy(update={"checked": added(counted.checked or {}, more)})
        return counted

    def _scripts(self) -> Iterator[tuple[Run, list[ScriptLine]]]:
        """The small batches first, which are enough for most changes."""
        groups = by_arguments(self._recipe.setup.runs)
        check, runner = self._recipe.check, self._runner
        assert check
        scripts = [
            script_for(check, runner, runs[0], timed_shapes(self._launch, runner, runs))
            for runs in groups
        ]
        for is_small in (True, False):
            for runs, lines in zip(groups, scripts, strict=True):
                part = [
                    line for line in lines[1:] if (line.section in (SMALL, THREADS)) == is_small
                ]
                yield runs[0], [lines[0], *part]
