"""The output stage: an arm's logits against its baseline's, through the kernels of both phases."""

from llama_assay.errors import StageError
from llama_assay.llamacpp import bench, completion, perplexity, prose
from llama_assay.llamacpp.building import PERPLEXITY
from llama_assay.measure.drivers import driver_for
from llama_assay.plan.context import Context
from llama_assay.plan.trials import Launch, OutputRecipe, Run
from llama_assay.records import Record
from llama_assay.system.process import Finished

OUTPUT = "output.json"

# The context and flags of each pass. Batches of one token go through the decode kernels.
_PASSES = {"prefill": (256, []), "decode": (128, ["-ub", "1"])}


class Pass(Record):
    phase: str
    score: perplexity.Score


class OutputCheck(Record):
    passes: tuple[Pass, ...] = ()
    unchecked: str | None = None
    """Why this pair of arms cannot be compared."""


class _Uncheckable(Exception):
    pass


def make(recipe: OutputRecipe, context: Context) -> None:
    try:
        check = OutputCheck(passes=tuple(_Comparison(recipe, context).passes()))
    except _Uncheckable as reason:
        context.log.say(f"the output is unchecked: {reason}")
        check = OutputCheck(unchecked=str(reason))
    check.write(context.draft.folder / OUTPUT)


class _Comparison:
    def __init__(self, recipe: OutputRecipe, context: Context) -> None:
        self._recipe = recipe
        self._context = context
        self._driver = driver_for(recipe.setup, context)
        self._text = context.draft.scratch / "text.txt"
        # Only the first chunk is scored, but the tool insists on text for two.
        self._text.write_text(prose.prose() * 2, encoding="utf-8")

    def passes(self) -> list[Pass]:
        runs = {(run.args, run.files): run for run in self._recipe.setup.runs}.values()
        passes = [self._pass(phase, run) for run in runs for phase in _PASSES]
        self._driver.check_files([self._recipe.baseline, self._recipe.launch])
        return passes

    def _pass(self, phase: str, run: Run) -> Pass:
        logits = str(self._context.empty_folder() / "logits.bin")
        recording = perplexity.record_arguments(str(self._text), 1, logits)
        baseline = self._run(self._recipe.baseline, run, phase, recording)
        if baseline.fault:
            if "tokeniz" in baseline.stderr[-2000:].lower():
                raise _Uncheckable("the model has no tokenizer")
            raise StageError(baseline.describe(f"the baseline's {PERPLEXITY}"))
        perplexity.read_recorded(baseline.stdout, baseline.output)
        ours = self._run(self._recipe.launch, run, phase, perplexity.compare_arguments(logits))
        if ours.fault:
            raise StageError(ours.describe(f"the arm's {PERPLEXITY}"))
        return Pass(phase=phase, score=perplexity.read_compared(ours.stdout, ours.output, 1))

    def _run(self, launch: Launch, run: Run, phase: str, mode: list[str]) -> Finished:
        assert launch.build
        program = self._context.programs(launch.build) / PERPLEXITY
        if not program.is_file():
            raise _Uncheckable(f"a build has no {PERPLEXITY}")
        size, flags = _PASSES[phase]
        threads = ["-t", str(launch.threads)] if launch.threads else []
        argv = [*self._driver.fill(launch.prefix, launch, run), str(program), *threads]
        argv += [
            *self._settings(launch, run),
            *perplexity.arguments(self._driver.model(launch), size),
        ]
        with self._driver.placed([*argv, *flags, *mode], launch, run) as command:
            finished = self._context.log.attempt(command)
        if refused := perplexity.refused_flag(finished.stderr):
            raise _Uncheckable(f"{PERPLEXITY} does not take {refused}")
        return finished

    def _settings(self, launch: Launch, run: Run) -> list[str]:
        args = self._driver.user_arguments(launch, run)
        if self._recipe.setup.driver == "completion":
            return [
                w
                for flag, values in bench.flags(args)
                if flag not in completion.ABOUT_GENERATING
                for w in (flag, *values)
            ]
        try:
            return bench.for_other_tools(args)
        except LookupError as flag:
            raise _Uncheckable(
                f"we know no match for llama-bench's {flag.args[0]} in {PERPLEXITY}"
            ) from None
