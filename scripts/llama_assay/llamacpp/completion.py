"""llama-completion and llama-cli: their flags, and the timings and settings in their logs."""

import re
from dataclasses import dataclass

from llama_assay.errors import StageError
from llama_assay.llamacpp.building import CLI
from llama_assay.llamacpp.spelling import offered

RESERVED = {
    "the model key": ("-m", "--model", "-hf", "-hfr", "--hf-repo"),
    "a workload": ("-n", "--predict", "--n-predict"),
    "the text key": ("-p", "--prompt", "-f", "--file"),
}
# The flags by which a study may ask for a setting. Batch threads follow -t.
SETTING_FLAGS = {
    "n_threads": ("-t", "--threads"),
    "n_threads_batch": ("-t", "--threads", "-tb", "--threads-batch"),
    "n_ctx": ("-c", "--ctx-size"),
    "n_batch": ("-b", "--batch-size"),
}
# Flags about generating text, which llama-perplexity refuses or has no use for.
ABOUT_GENERATING = (
    *("--no-warmup", "--warmup", "-c", "--ctx-size", "--jinja", "--no-jinja", "-sp", "--special"),
    *(
        "--display-prompt",
        "--no-display-prompt",
        "-co",
        "--color",
        "--simple-io",
        "--verbose-prompt",
    ),
    *("--log-file", "--log-disable", "-lv", "--verbosity", "--log-verbosity"),
)

_THREADS = re.compile(r"system_info: n_threads = (\d+)(?: \(n_threads_batch = (\d+)\))?")
_SIZES = re.compile(r"generate: n_ctx = (\d+), n_batch = (\d+)")
_CHAT = re.compile(r"^available commands:.*?^> (.*?)(?:^\[ Prompt: |^Exiting\.\.\.)", re.S | re.M)
SAMPLING_TIME = r"sampling time = +([\d.]+) ms"
_PREFILL = re.compile(r"prompt eval time = +([\d.]+) ms / +(\d+) tokens")
_DECODE = re.compile(r"(?<!prompt) eval time = +([\d.]+) ms / +(\d+) (runs|tokens)")


def arguments(program: str, help_text: str, model: str, text_file: str, generate: int) -> list[str]:
    """One turn of a fixed length, and otherwise the program's own defaults."""
    # llama-cli lists -no-cnv at commits where it rejects or ignores it.
    wanted = [["-st"], ["-lv", "3"]] if program == CLI else [["-no-cnv"]]
    wanted += [["--no-display-prompt"], ["--no-escape"], ["--ignore-eos"], ["--seed", "1"]]
    known = offered(help_text)
    chosen = [word for words in wanted if words[0] in known for word in words]
    return ["-m", model, "-f", text_file, "-n", str(generate), *chosen]


def read_text(stdout: str) -> str:
    """What it generated. llama-cli puts that between its banner, with the build, and its speeds."""
    turn = _CHAT.search(stdout)
    return turn[1] if turn else stdout


@dataclass(frozen=True)
class Timings:
    prompt_tokens: int
    prefill_rate: float
    decode_rate: float | None


def read_timings(log: str, generate: int) -> Timings:
    """Rates from counts and times: the rates that the tools print changed meaning over time."""
    prefill, decode = _PREFILL.findall(log), _DECODE.findall(log)
    if not prefill or not decode or not float(prefill[-1][0]) > 0:
        raise StageError("exited 0 without its timings")
    milliseconds, tokens = float(prefill[-1][0]), int(prefill[-1][1])
    prefill_rate = 1000 * tokens / milliseconds
    if generate < 2:
        return Timings(tokens, prefill_rate, None)
    # The first token comes out of the prefill. "runs" leaves it out, and "tokens" counts it.
    milliseconds, steps = float(decode[-1][0]), int(decode[-1][1]) - (decode[-1][2] == "tokens")
    if steps != generate - 1 or not milliseconds > 0:
        raise StageError(f"generated {steps + 1} of the {generate} tokens that were asked for")
    return Timings(tokens, prefill_rate, 1000 * steps / milliseconds)


def read_settings(log: str) -> dict[str, str]:
    settings: dict[str, str] = {}
    if threads := _THREADS.search(log):
        settings |= {"n_threads": threads[1], "n_threads_batch": threads[2] or threads[1]}
    if sizes := _SIZES.search(log):
        settings |= {"n_ctx": sizes[1], "n_batch": sizes[2]}
    return settings
