"""llama-perplexity: its flags and its results, chunk by chunk."""

import itertools
import math
import re
import struct
from pathlib import Path

import tenacity
from pydantic import ConfigDict

from llama_assay.errors import MachineFault, StageError
from llama_assay.records import Record

# It stores the baseline's logits in 16 bits, and prints five decimals. Equal ones may give so much.
LEAST_KL = 1e-5
PLAIN_KERNELS = "--no-repack"

_HEAD = struct.Struct("=8s3i")
_NUMBER = r"(-?(?:[\d.]+|nan|inf))"
_WITH_ERROR = rf" +{_NUMBER} ± +{_NUMBER}"
_RUNNING = re.compile(rf"\[\d+\]{_NUMBER},")
_FINAL = re.compile(rf"Final estimate: PPL (?:over .* )?= {_NUMBER} \+/- {_NUMBER}")
_ROW = re.compile(rf"^ *\d+{_WITH_ERROR * 4} %{_WITH_ERROR} %", re.M)
_CHUNKS = re.compile(r"calculating perplexity over (\d+) chunks")
_TOO_SHORT = re.compile(r"tokenizes to only (\d+) tokens")


class Score(Record):
    """Means over all scored tokens. A broken model's may be NaN, so they are stored as such."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    perplexity: float
    perplexity_error: float | None
    chunk_losses: tuple[float, ...]
    """The mean negative log-likelihood of each chunk."""
    kl_divergence: float | None = None
    kl_divergence_error: float | None = None
    top_token_agreement: float | None = None


def arguments(model: str, context: int) -> list[str]:
    # With a larger batch it would score several chunks at once.
    return ["-m", model, "-c", str(context), "-b", str(context)]


def record_arguments(text_file: str, chunks: int, logits_file: str) -> list[str]:
    """Score a text, and write the logits."""
    return [
        "-f",
        text_file,
        "--no-escape",
        "--chunks",
        f"{chunks}",
        "--kl-divergence-base",
        logits_file,
    ]


def require_whole(logits: Path) -> None:
    """llama-perplexity does not notice when it cannot write, and exits 0."""
    with logits.open("rb") as file:
        head = file.read(_HEAD.size)
    mark, context, words, chunks = _HEAD.unpack(head.ljust(_HEAD.size, b"\0"))
    # The tokens, and 16 bits a word and two floats for each token of a chunk's second half.
    needed = _HEAD.size + chunks * (4 * context + (context - 1 - context // 2) * (2 * words + 8))
    if (not head or mark == b"_logits_") and logits.stat().st_size < needed:
        raise MachineFault("llama-perplexity wrote only a part of its logits; is the disk full?")


def compare_arguments(logits_file: str) -> list[str]:
    """Score the tokens in a file of logits. Without the last flag it would overwrite that file."""
    return ["--kl-divergence-base", logits_file, "--kl-divergence"]


class _CutShort(StageError):
    """llama.cpp logs from a thread that it does not wait for, so a quick exit loses the end."""


again_if_cut_short = tenacity.retry(
    retry=tenacity.retry_if_exception_type(_CutShort),
    stop=tenacity.stop_after_attempt(10),
    reraise=True,
)


def read_recorded(stdout: str, log: str) -> Score:
    """Its last line is often lost, and has only the error to add."""
    running = [float(value) for value in _RUNNING.findall(stdout)]
    final, chunks = _FINAL.search(log), _CHUNKS.search(log)
    if not running or not (final or (chunks and int(chunks[1]) == len(running))):
        raise _no_result(log)
    error = float(final[2]) if final else None
    return Score(perplexity=running[-1], perplexity_error=error, chunk_losses=_losses(running))


def read_compared(stdout: str, log: str, chunks: int) -> Score:
    rows = [[float(value) for value in row] for row in _ROW.findall(stdout)]
    if "inconsistent vocabulary" in log:
        raise StageError("llama-perplexity cannot compare models that have different vocabularies")
    if len(rows) != chunks:
        raise _no_result(log)
    perplexity, error, _, _, divergence, divergence_error, _, _, agreement, _ = rows[-1]
    return Score(
        perplexity=perplexity,
        perplexity_error=error,
        chunk_losses=_losses([row[0] for row in rows]),
        kl_divergence=divergence,
        kl_divergence_error=divergence_error,
        top_token_agreement=agreement / 100,
    )


def _losses(running: list[float]) -> tuple[float, ...]:
    totals = [0.0, *(n * math.log(value) for n, value in enumerate(running, 1))]
    return tuple(after - before for before, after in itertools.pairwise(totals))


def _no_result(log: str) -> StageError:
    if short := _TOO_SHORT.search(log):
        return StageError(
            f"llama-perplexity found only {short[1]} tokens in the corpus, and needs two contexts"
        )
    errors = re.findall(r"^[\d.]* ?E (.*)", log, re.M)
    kind = StageError if errors else _CutShort
    return kind(": ".join(["llama-perplexity exited 0 without its result", *errors[-1:]]))


def lacks_tokenizer(log: str) -> bool:
    return "Tokenizer not initialized" in log


def refused_flag(log: str) -> str | None:
    found = re.search(
        r'^error: (?:invalid|unknown) argument: (\S+)|^error while handling argument "(.+?)"',
        log,
        re.M,
    )
    return found and (found[1] or found[2])


def lacks_logits(log: str) -> bool:
    return "no logits" in log
