"""An arm's logits against its baseline's, by llama-perplexity. It needs no hook."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from llama_assay.drivers.runner import Runner
from llama_assay.errors import StageError
from llama_assay.llamacpp import bench, perplexity, prose
from llama_assay.llamacpp.building import PERPLEXITY
from llama_assay.llamacpp.perplexity import Score
from llama_assay.plan.launch import Launch, Run
from llama_assay.system.process import Finished
from llama_assay.system.progress import Step

_BATCH = ("-b", "--batch-size")


class Uncheckable(Exception):
    pass


class Illegal(Exception):
    pass


@dataclass(frozen=True)
class Logits:
    runner: Runner
    baseline: Launch
    launch: Launch
    plain: bool = False

    @perplexity.again_if_cut_short
    def compare(self, run: Run, size: int, flags: Sequence[str] = (), sequences: int = 1) -> Score:
        """`flags` come last, and so count over the arms' own."""
        folder = self.runner.context.empty_folder()
        logits, text = str(folder / "logits.bin"), folder / "text.txt"
        # Only the first chunks are scored, but the tool insists on text for two.
        text.write_text(prose.about(max(2, sequences) * size + 16, prose.prose()), encoding="utf-8")
        flags = [*flags, *(["-b", str(sequences * size)] if sequences > 1 else [])]
        recording = perplexity.record_arguments(str(text), sequences, logits)
        recording += [perplexity.PLAIN_KERNELS] if self.plain else []
        theirs = self._run(self.baseline, run, size, [*flags, *recording])
        if theirs.fault:
            if perplexity.lacks_tokenizer(theirs.stderr):
                raise Uncheckable("the model has no tokenizer")
            if perplexity.lacks_logits(theirs.stderr):
                raise Uncheckable("the model gives embeddings, and no logits")
            raise StageError(theirs.describe(f"the baseline's {PERPLEXITY}"))
        perplexity.read_recorded(theirs.stdout, theirs.output)
        perplexity.require_whole(Path(logits))
        ours = self._run(self.launch, run, size, [*flags, *perplexity.compare_arguments(logits)])
        if ours.status == -signal.SIGILL and self.launch.emulator:
            raise Illegal
        if ours.fault:
            start = self.runner.start(self.launch, run, "probe")
            raise self.runner.crashed(ours, start, ours.describe(f"the arm's {PERPLEXITY}"))
        return perplexity.read_compared(ours.stdout, ours.output, sequences)

    def _run(self, launch: Launch, run: Run, size: int, mode: list[str]) -> Finished:
        launch = launch.on(run)
        assert launch.build
        program = self.runner.context.programs(launch.build) / PERPLEXITY
        if not program.is_file():
            raise Uncheckable(f"a build has no {PERPLEXITY}")
        threads = ["-t", str(launch.threads)] if launch.threads else []
        argv = [str(program), *threads]
        argv += perplexity.arguments(self.runner.model(launch), size)
        for flag, values in bench.flags(self._settings(launch, run)):
            # A batch beyond the context would make it score several chunks at once.
            too_large = flag in _BATCH and not (values[0].isdecimal() and int(values[0]) < size)
            argv += [] if too_large else [flag, *values]
        argv = self.runner.spelled([*argv, *mode], launch, run)
        with self.runner.placed(argv, launch, run) as command:
            finished = self.runner.context.log.attempt(command, lambda _: Step("comparing logits"))
        if refused := perplexity.refused_flag(finished.stderr):
            raise Uncheckable(f"{PERPLEXITY} does not take {refused}")
        return finished

    def _settings(self, launch: Launch, run: Run) -> list[str]:
        try:
            return self.runner.driver.for_perplexity(self.runner.user_arguments(launch, run))
        except LookupError as flag:
            problem = f"we know no match for {self.runner.setup.program}'s {flag.args[0]}"
            raise Uncheckable(f"{problem} in {PERPLEXITY}") from None
