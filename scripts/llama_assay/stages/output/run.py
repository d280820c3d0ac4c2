"""The output stage: an arm's logits against its baseline's, through the kernels of both phases."""

from llama_assay.drivers.runner import Runner
from llama_assay.errors import StageError
from llama_assay.llamacpp import bench, perplexity, prose
from llama_assay.llamacpp.building import PERPLEXITY
from llama_assay.plan.context import Context
from llama_assay.plan.launch import Launch, Run
from llama_assay.plan.metrics import DECODE, PREFILL
from llama_assay.records import Record
from llama_assay.stages.output import OutputRecipe
from llama_assay.system import process
from llama_assay.system.process import Finished

CHECK = "output.json"

# 128 tokens are the fewest that KleidiAI shares between SME and NEON.
_EMULATED = [(PREFILL, 128), (DECODE, 32)]
_BATCH = ("-b", "--batch-size")


class Pass(Record):
    phase: str
    tokens: int
    score: perplexity.Score


class OutputCheck(Record):
    passes: tuple[Pass, ...] = ()
    unchecked: str | None = None
    """Why this pair of arms cannot be compared."""
    illegal: bool = False


class _Uncheckable(Exception):
    pass


class _Illegal(Exception):
    pass


def make(recipe: OutputRecipe, context: Context) -> None:
    try:
        check = OutputCheck(passes=tuple(_Comparison(recipe, context).passes()))
    except _Illegal:
        check = OutputCheck(unchecked=f"{PERPLEXITY} dies of an illegal instruction", illegal=True)
    except _Uncheckable as reason:
        context.log.say(f"the output is unchecked: {reason}")
        check = OutputCheck(unchecked=str(reason))
    check.write(context.draft.folder / CHECK)


class _Comparison:
    def __init__(self, recipe: OutputRecipe, context: Context) -> None:
        self._recipe = recipe
        self._context = context
        self._runner = Runner(recipe.setup, context)

    def passes(self) -> list[Pass]:
        wanted = {
            (phase, size, run.args, run.files): run
            for run in self._recipe.setup.runs
            for phase, size in self._shapes(run)
        }
        passes = [self._pass(phase, size, run) for (phase, size, *_), run in wanted.items()]
        self._runner.check_files([self._recipe.baseline, self._recipe.launch])
        return passes

    def _shapes(self, run: Run) -> list[tuple[str, int]]:
        launch, runner = self._recipe.launch, self._runner
        args = runner.user_arguments(launch, run)
        return _EMULATED if launch.emulator else runner.driver.shapes(run, args)

    @perplexity.again_if_cut_short
    def _pass(self, phase: str, size: int, run: Run) -> Pass:
        # Batches of one token go through the decode kernels.
        shape = ["-ub", "1"] if phase == DECODE else []
        folder = self._context.empty_folder()
        logits, text = str(folder / "logits.bin"), folder / "text.txt"
        # Only the first chunk is scored, but the tool insists on text for two.
        text.write_text(prose.about(2 * size + 16, prose.prose()), encoding="utf-8")
        recording = perplexity.record_arguments(str(text), 1, logits)
        recording += [perplexity.PLAIN_KERNELS] if self._recipe.plain else []
        baseline = self._run(self._recipe.baseline, run, size, [*shape, *recording])
        if baseline.fault:
            if perplexity.lacks_tokenizer(baseline.stderr):
                raise _Uncheckable("the model has no tokenizer")
            raise StageError(baseline.describe(f"the baseline's {PERPLEXITY}"))
        perplexity.read_recorded(baseline.stdout, baseline.output)
        comparing = perplexity.compare_arguments(logits)
        ours = self._run(self._recipe.launch, run, size, [*shape, *comparing])
        if ours.fault == process.ILLEGAL and self._recipe.launch.emulator:
            raise _Illegal
        if ours.fault:
            start = self._runner.start(self._recipe.launch, run, "probe")
            raise self._runner.crashed(ours, start, ours.describe(f"the arm's {PERPLEXITY}"))
        score = perplexity.read_compared(ours.stdout, ours.output, 1)
        return Pass(phase=phase, tokens=size, score=score)

    def _run(self, launch: Launch, run: Run, size: int, mode: list[str]) -> Finished:
        assert launch.build
        program = self._context.programs(launch.build) / PERPLEXITY
        if not program.is_file():
            raise _Uncheckable(f"a build has no {PERPLEXITY}")
        threads = ["-t", str(launch.threads)] if launch.threads else []
        argv = [str(program), *threads]
        argv += perplexity.arguments(self._runner.model(launch), size)
        for flag, values in bench.flags(self._settings(launch, run)):
            # A batch beyond the context would make it score several chunks at once.
            too_large = flag in _BATCH and not (values[0].isdecimal() and int(values[0]) < size)
            argv += [] if too_large else [flag, *values]
        with self._runner.placed([*argv, *mode], launch, run) as command:
            finished = self._context.log.attempt(command)
        if refused := perplexity.refused_flag(finished.stderr):
            raise _Uncheckable(f"{PERPLEXITY} does not take {refused}")
        return finished

    def _settings(self, launch: Launch, run: Run) -> list[str]:
        try:
            return self._runner.driver.for_perplexity(self._runner.user_arguments(launch, run))
        except LookupError as flag:
            problem = f"we know no match for {self._recipe.setup.program}'s {flag.args[0]}"
            raise _Uncheckable(f"{problem} in {PERPLEXITY}") from None
