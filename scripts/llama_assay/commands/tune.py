"""`llama-assay tune`."""

import enum
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from llama_assay.commands import flags, options
from llama_assay.errors import InputError

_CACHES = ("f16", "q8_0", "q4_0")
_KNOWN_CACHES = (*_CACHES, "f32", "bf16", "q4_1", "q5_0", "q5_1", "q6_0", "iq4_nl")
_UBATCHES = (128, 256, 512, 1024, 2048)


class Purpose(enum.StrEnum):
    decode = "decode"
    prefill = "prefill"
    chat = "chat"


def _axis(*names: str, help: str, default: str, metavar: str = "N,...") -> Any:
    return flags.listed(*names, help=f"{help} to try.", default=default, metavar=metavar)


def tune(
    context: typer.Context,
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            help=f"GGUFs of one model, or a repository to convert, as {flags.EXAMPLE_MODEL}.",
        ),
    ],
    purpose: Annotated[Purpose, typer.Option("--for", help="What is to be fast.")] = Purpose.chat,
    max_kl: Annotated[
        float | None,
        typer.Option(
            help="Accept this KL divergence from the largest model given.",
            show_default="keep that model, and an f16 cache",
        ),
    ] = None,
    max_memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The most memory to use, as in 8GB.")
    ] = None,
    budget: Annotated[str, typer.Option(help="Time limit, without builds and quantizing.")] = "10m",
    prompt: Annotated[int, typer.Option("--prompt", "-p", min=1, help="Tokens to read.")] = 512,
    generate: Annotated[
        int, typer.Option("--generate", "-n", min=1, help="Tokens to write.")
    ] = 128,
    depth: Annotated[int, typer.Option("--depth", "-d", min=0, help="Tokens before those.")] = 0,
    text: Annotated[
        Path | None, typer.Option(help="Text to judge quality on.", show_default="llama.cpp's docs")
    ] = None,
    chunks: Annotated[int, typer.Option(min=1, help="Pieces of 512 tokens of that text.")] = 4,
    quantize: Annotated[
        flags.Texts, _axis(help="Types", default="Q8_0,Q6_K,Q4_K_M,Q4_0", metavar="TYPE,...")
    ] = None,
    threads: Annotated[
        flags.Texts, _axis("--threads", "-t", help="Threads for decode", default="by the host")
    ] = None,
    threads_batch: Annotated[
        flags.Texts, _axis("--threads-batch", "-tb", help="Threads for prefill", default="as -t")
    ] = None,
    ubatch: Annotated[
        flags.Texts,
        _axis("--ubatch-size", "-ub", help="Micro-batches", default="128 to the prompt"),
    ] = None,
    flash_attn: Annotated[
        flags.Texts,
        _axis("--flash-attn", "-fa", help="Attention", default="on,off", metavar="on,off"),
    ] = None,
    cache: Annotated[
        flags.Texts, _axis(help="Cache types", default=",".join(_CACHES), metavar="TYPE,...")
    ] = None,
    repack: Annotated[
        flags.Texts, _axis(help="Repacking", default="on,off", metavar="on,off")
    ] = None,
    tried: Annotated[
        flags.Texts,
        flags.listed(
            "--try", help="A build option to try. Each costs a build.", metavar="NAME=VALUE,..."
        ),
    ] = None,
    commit: Annotated[
        str | None,
        typer.Option(help="The commit to build.", show_default="HEAD here, or a tested commit"),
    ] = None,
    repo: flags.Repo = None,
    cmake: flags.Cmake = None,
    programs: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Use these programs, and build none.")
    ] = None,
    args: flags.Args = None,
    save: flags.Save = Path("tune.yaml"),
    label: options.Label = None,
    store: options.Store = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Find the fastest settings for a model on this machine that keep its quality."""
    import psutil

    from llama_assay.commands import lists
    from llama_assay.commands.outcome import show_answer
    from llama_assay.llamacpp import building
    from llama_assay.search.tune import request
    from llama_assay.search.tune.advice import Advice
    from llama_assay.search.tune.measuring import Trials
    from llama_assay.search.tune.run import Tuner
    from llama_assay.search.tune.space import thread_counts
    from llama_assay.store import register
    from llama_assay.study import values
    from llama_assay.study.drafts import saving
    from llama_assay.system.host import probe_record

    if max_kl is not None and not 0 < max_kl < math.inf:
        raise InputError("--max-kl has to be above 0; leave it out to keep the largest model")
    mebibytes = flags.read(values.mebibytes, max_memory, "--max-memory") if max_memory else None
    seconds = flags.read(values.seconds, budget, "--budget")
    goal = request.Goal(str(purpose), prompt, generate, depth, max_kl, mebibytes, seconds)
    counts = lists.numbers(threads, "--threads", 1)
    counts = counts or thread_counts(probe_record(), psutil.cpu_count(logical=False))
    exact = _CACHES[:1] if max_kl is None else ()
    axes: dict[str, Sequence[Any]] = {
        "threads": counts,
        "batch_threads": lists.numbers(threads_batch, "--threads-batch", 1) or counts,
        "ubatch": lists.numbers(ubatch, "--ubatch-size", 1)
        or [size for size in _UBATCHES if size < prompt or size in (512, prompt)],
        "attention": lists.switches(flash_attn, "--flash-attn") or [True, False],
        "cache": [*exact, *(lists.among(cache, "--cache", _KNOWN_CACHES) or _CACHES)],
        "repack": lists.switches(repack, "--repack"),
    }
    types, more = lists.names(quantize, "--quantize"), _bench_flags(args)
    saving.require_replaceable(save)
    variants = options.assignments(cmake, "--cmake"), options.assignments(tried, "--try")
    sections = request.read_builds(commit, repo, programs, *variants, types, save)
    sections |= {"corpora": {request.TEXT: {"path": saving.path_entry(text, save)}}} if text else {}
    can_quantize = not programs or (programs / building.QUANTIZE).exists()
    sections["models"] = request.read_models(models, types, save, can_quantize=can_quantize)
    if programs and text and not any("hf" in model for model in sections["models"].values()):
        # It would only have given the converter and the text.
        del sections["sources"]
    materials = request.Materials(sections, list(sections["models"]), more, chunks)
    axes |= {"model": [None, *materials.models[1:]], "build": [None, *list(sections["builds"])[1:]]}
    results = flags.begin(label, store)
    tuned = Tuner(Trials(goal, materials, save, verbose), axes).tune()
    advice = Advice(tuned)
    if advice.choice:
        saving.save_study(advice.study(), save)
    tuned.findings.tables.add(*advice.rows)
    show_answer(tuned.findings, context.params, advice.summary(), advice.exit_code)
    register.end_search(save.absolute(), results)
    raise typer.Exit(advice.exit_code)


def _bench_flags(texts: Sequence[str] | None) -> list[str]:
    """Those that every choice gets. They go into the lines to copy too."""
    from llama_assay.llamacpp import bench

    words = flags.words(texts)
    tuned = ("n_threads", "n_ubatch", "flash_attn", "type_k", "type_v", "repack")
    for flag, _ in bench.flags(words):
        if bench.field_of(flag) in tuned or flag in bench.DEPTH:
            raise InputError(f"--args: {flag} is among what tune sets; see llama-assay tune --help")
    try:
        bench.for_other_tools(words)
    except LookupError as flag:
        raise InputError(
            f"--args: tune cannot turn {flag.args[0]} into a flag of llama-server; leave it out"
        ) from None
    return words
