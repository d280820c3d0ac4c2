"""The batches that the hook is to run. stages/hook/graphs/script.c describes the lines."""

from collections.abc import Iterator, Sequence

from llama_assay.plan.launch import Shape
from llama_assay.plan.metrics import DECODE, PREFILL
from llama_assay.verdicts.outputs import ScriptLine

SMALL, THREADS, SEQUENCES = "small and odd batches", "other thread counts", "several sequences"
LONG = "a long text"

_MOST_SINGLE_TOKENS, _LAST_TOKENS = 64, 8
_MOST_SEQUENCES, _LONGEST_OF_SEVERAL = 16, 64
_ROOM = _LONG_BATCH = 256


def script(shapes: Sequence[Shape], own: int = 0, *, with_long: bool = True) -> list[ScriptLine]:
    """All of a depth but its last `own` tokens is loaded from the baseline."""
    single = sorted({s for s in shapes if s.sequences == 1}, key=lambda s: (s.tokens, s.depth))
    longest = max(_LAST_TOKENS, *(shape.tokens for shape in shapes))
    lines = [_line(SMALL, f"context {longest + _ROOM} 1 -1")]
    lines += [_batch(SMALL, size, outputs=min(size, 16)) for size in (3, 2, 5, 7, 67)]
    lines.append(_batch(SMALL, 1, times=2))
    for threads, sizes in ((1, (1,)), (3, (7,)), (5, (1, 3))):
        lines.append(_line(THREADS, f"threads {threads}"))
        lines += [_batch(THREADS, n, outputs=n, how=f" on {threads} threads") for n in sizes]
    lines.append(_line(THREADS, "threads 0"))
    for shape in single:
        lines += _timed(shape, own)
    if with_long and not any(shape.prompt >= _LONG_BATCH for shape in single):
        lines += [_line(LONG, "depth 0"), _batch(LONG, _LONG_BATCH, outputs=64)]
        lines.append(_batch(LONG, 1, times=2))
    several = max(shapes, key=lambda shape: shape.sequences)
    for unified in (0, 1):
        lines += _together(
            several if several.sequences > 1 else Shape(prompt=6, sequences=3), unified
        )
    return lines


def with_own_depths(lines: Sequence[ScriptLine]) -> list[ScriptLine]:
    """The same, but each side computes all of a depth, saves it and loads it again."""
    found = []
    for line in lines:
        if line.loads_depth:
            section, tokens = line.section, int(line.text.removeprefix("depth "))
            found += [_line(section, "depth 0"), _batch(section, tokens)]
        found.append(_line(line.section, "reload", "a saved context") if line.loads_depth else line)
    return found


def tiny_script() -> list[ScriptLine]:
    """For a model of which hundreds are to be checked. It needs a micro-batch of 64 tokens."""
    lines = [_line(SMALL, f"context {2 * _LONG_BATCH} 1 -1")]
    lines += [_batch(SMALL, size, outputs=min(size, 8)) for size in (3, 19)]
    lines += [_batch(SMALL, 1, times=2), _batch(LONG, _LONG_BATCH, outputs=16)]
    lines += [_batch(LONG, 1, times=2), _line(LONG, "reload"), _batch(LONG, 2, outputs=2)]
    for unified in (0, 1):
        lines += _together(Shape(prompt=6, sequences=3), unified)
    return lines


def _line(section: str, text: str, what: str = "") -> ScriptLine:
    return ScriptLine(section=section, text=text, what=what)


def title(shape: Shape) -> str:
    sizes = ((PREFILL, shape.prompt), (DECODE, shape.generate))
    work = " and ".join(f"{phase} of {size}" for phase, size in sizes if size)
    return work + (f" at depth {shape.depth}" if shape.depth else "")


def _batch(section: str, size: int, outputs: int = 1, times: int = 1, how: str = "") -> ScriptLine:
    what = "single tokens" if size == 1 else f"a batch of {size} tokens"
    return _line(section, f"batch {times} {outputs} {size}", what + how)


def _timed(shape: Shape, own: int) -> Iterator[ScriptLine]:
    section = title(shape)

    def depth(tokens: int) -> Iterator[ScriptLine]:
        loaded = max(tokens - own, 0)
        yield ScriptLine(section=section, text=f"depth {loaded}", loads_depth=bool(loaded))
        if tokens > loaded:
            yield _batch(section, tokens - loaded)

    yield from depth(shape.depth)
    if shape.prompt:
        yield _batch(section, shape.prompt)
    if shape.generate > _MOST_SINGLE_TOKENS:
        yield _batch(section, 1, times=_MOST_SINGLE_TOKENS - _LAST_TOKENS)
        yield from depth(shape.tokens - _LAST_TOKENS)
        yield _batch(section, 1, times=_LAST_TOKENS)
    elif shape.generate:
        yield _batch(section, 1, times=shape.generate)
    if shape.generate < 16 or shape.depth:
        # The logits of a few tokens say little, and an odd batch may break only this deep.
        yield _batch(section, 19, outputs=19)


def _together(shape: Shape, unified: int) -> Iterator[ScriptLine]:
    """Prompts of unequal lengths, a token for each, and a newcomer in a place that was in use."""
    count, prompt = min(shape.sequences, _MOST_SEQUENCES), min(shape.prompt, _LONGEST_OF_SEVERAL)
    what = f"{count} sequences in a batch, with {'one cache' if unified else 'a cache each'}"
    yield _line(SEQUENCES, f"context {prompt + count + _ROOM // 2} {count} {unified}")
    prompts = " ".join(str(prompt + n % 2) for n in range(count))
    yield _line(SEQUENCES, f"batch 1 2 {prompts}", what)
    yield _line(SEQUENCES, f"batch 2 1{' 1' * count}", what)
    yield _line(SEQUENCES, "drop 0")
    yield _line(SEQUENCES, f"batch 1 2 3{' 1' * (count - 1)}", what)
