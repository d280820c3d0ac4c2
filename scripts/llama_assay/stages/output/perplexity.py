"""An arm's logits against its baseline's, by llama-perplexity. It serves where the hook cannot."""

import filecmp
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from llama_assay.drivers.runner import Runner
from llama_assay.errors import StageError
from llama_assay.llamacpp import bench, perplexity, prose, spelling
from llama_assay.llamacpp.building import PERPLEXITY
from llama_assay.llamacpp.perplexity import LEAST_KL, Score
from llama_assay.plan.launch import Launch, Run, Shape
from llama_assay.plan.metrics import DECODE, PREFILL
from llama_assay.stages.output.script import SEQUENCES, SMALL, title
from llama_assay.system.process import Finished
from llama_assay.system.progress import Status
from llama_assay.verdicts.outputs import Batches

_BATCH = ("-b", "--batch-size")
_SIZES, _LONGEST = {PREFILL: 256, DECODE: 128}, 2048
# 128 tokens are the fewest that KleidiAI shares between SME and NEON.
_EMULATED_SIZES = {PREFILL: 128, DECODE: 32}


class _Uncheckable(Exception):
    pass


class IllegalInstruction(Exception):
    pass


@dataclass(frozen=True)
class Logits:
    runner: Runner
    baseline: Launch
    launch: Launch
    plain: bool = False

    def of_shapes(self, run: Run, shapes: Sequence[Shape]) -> Iterator[Batches]:
        """A batch and single tokens, and unless it is emulated, batches like the timed ones."""
        sizes = _EMULATED_SIZES if self.launch.emulator else _SIZES
        # Batches of one token go through the decode kernels.
        wanted = {p: (size, ["-ub", "1"] if p == DECODE else [], 1) for p, size in sizes.items()}
        defaults = []
        if not self.launch.emulator:
            defaults = _default_flags(self.launch, self.runner, run)
            wanted[SMALL] = (64, ["-ub", "7"], 1)
        for shape in () if self.launch.emulator else shapes:
            if shape.sequences > 1:
                wanted[SEQUENCES] = (64, [], min(shape.sequences, 8))
            elif shape.tokens > _LONGEST:
                beyond = f"without the hook, nothing is checked beyond {_LONGEST} tokens"
                yield Batches(name=title(shape), unchecked=beyond)
            else:
                wanted[title(shape)] = (max(shape.tokens, 32), ["-ub", str(shape.prompt or 1)], 1)
        for name, (size, flags, sequences) in wanted.items():
            try:
                score, equal = self._compare(run, size, [*flags, *defaults], sequences)
            except _Uncheckable as reason:
                yield Batches(name=name, unchecked=str(reason))
                return
            measured = score.model_dump(include={"kl_divergence", "top_token_agreement"})
            yield Batches(name=name, tokens=size * sequences, equal_logits=equal, **measured)

    @perplexity.again_if_cut_short
    def _compare(
        self, run: Run, size: int, flags: Sequence[str], sequences: int
    ) -> tuple[Score, bool | None]:
        """With whether two builds' logits are equal. `flags` count over the arms' own."""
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
                raise _Uncheckable("the model has no tokenizer")
            if perplexity.lacks_logits(theirs.stderr):
                raise _Uncheckable("the model gives embeddings, and no logits")
            raise StageError(theirs.describe(f"the baseline's {PERPLEXITY}"))
        perplexity.read_recorded(theirs.stdout, theirs.output)
        perplexity.require_whole(Path(logits))
        ours = self._run(self.launch, run, size, [*flags, *perplexity.compare_arguments(logits)])
        if ours.status == -signal.SIGILL and self.launch.emulator:
            raise IllegalInstruction
        if ours.fault:
            start = self.runner.start(self.launch, run, "probe")
            raise self.runner.crashed(ours, start, ours.describe(f"the arm's {PERPLEXITY}"))
        score = perplexity.read_compared(ours.stdout, ours.output, sequences)
        seems_equal = (score.kl_divergence or 0) <= LEAST_KL
        if self.launch.build == self.baseline.build or not seems_equal:
            return score, None
        # A loss in the last layer can be this small. The files tell, by each token's extremes.
        own = str(folder / "own.bin")
        recording = perplexity.record_arguments(str(text), sequences, own)
        if (ours := self._run(self.launch, run, size, [*flags, *recording])).fault:
            raise StageError(ours.describe(f"the arm's {PERPLEXITY}"))
        perplexity.require_whole(Path(own))
        return score, filecmp.cmp(logits, own, shallow=False)

    def _run(self, launch: Launch, run: Run, size: int, mode: list[str]) -> Finished:
        launch = launch.on(run)
        assert launch.build
        program = self.runner.context.programs(launch.build) / PERPLEXITY
        if not program.is_file():
            raise _Uncheckable(f"a build has no {PERPLEXITY}")
        threads = ["-t", str(launch.threads)] if launch.threads else []
        argv = [str(program), *threads]
        argv += perplexity.arguments(self.runner.model(launch), size)
        for flag, values in bench.flags(self._settings(launch, run)):
            # A batch beyond the context would make it score several chunks at once.
            too_large = flag in _BATCH and not (values[0].isdecimal() and int(values[0]) < size)
            argv += [] if too_large else [flag, *values]
        argv = self.runner.spelled([*argv, *mode], launch, run)
        with self.runner.placed(argv, launch, run) as command:
            finished = self.runner.context.log.attempt(
                command, lambda _: Status("comparing logits")
            )
        if refused := perplexity.refused_flag(finished.stderr):
            raise _Uncheckable(f"{PERPLEXITY} does not take {refused}")
        return finished

    def _settings(self, launch: Launch, run: Run) -> list[str]:
        try:
            return self.runner.driver.for_perplexity(self.runner.user_arguments(launch, run))
        except LookupError as flag:
            problem = f"we know no match for {self.runner.setup.program}'s {flag.args[0]}"
            raise _Uncheckable(f"{problem} in {PERPLEXITY}") from None


def _default_flags(launch: Launch, runner: Runner, run: Run) -> list[str]:
    """llama-bench's defaults for attention and for GPUs need not be those of llama-perplexity."""
    given, settings = set(runner.user_arguments(launch, run)), runner.driver.settings
    wanted = [
        name for name in ("flash_attn", "n_gpu_layers") if given.isdisjoint(settings.get(name, ()))
    ]
    if "n_gpu_layers" not in settings or not wanted:
        return []
    brief = run.model_copy(update={"prompt": 0, "generate": 1})
    reported = runner.run(runner.start(launch, brief, "probe"), "the arm")[1].settings
    on = spelling.attention(reported.get("flash_attn", "auto"))
    flags = ["-fa", "on" if on else "off"] if "flash_attn" in wanted and on is not None else []
    if "n_gpu_layers" in wanted and bench.uses_gpu(reported):
        layers = reported.get("n_gpu_layers", "")
        flags += ["-ngl", layers if layers.isdecimal() else "999"]
    return flags
