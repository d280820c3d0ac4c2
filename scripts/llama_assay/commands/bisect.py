"""`llama-assay bisect`."""

from pathlib import Path
from typing import Annotated

import typer

from llama_assay.commands import flags, options
from llama_assay.errors import InputError

_OF_A_STUDY = (
    *("model", "quantize", "cmake", "threads", "prompt", "generate", "depth", "ubatch", "args"),
    *("rounds", "budget", "margin", "timing_only", "tolerance", "env", "command"),
)


def bisect(
    context: typer.Context,
    good: Annotated[
        str, typer.Argument(help="The older commit, tag or release number, or GOOD..BAD.")
    ],
    bad: Annotated[str, typer.Argument(help="The newer one, which is slower or wrong.")] = "",
    study: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A YAML file to use instead of flags: one experiment, with 'build' and no 'arms'.",
        ),
    ] = None,
    metric: Annotated[
        flags.Texts, flags.listed(help="What got worse.", default="throughput", metavar="NAME,...")
    ] = None,
    model: flags.ModelsOfBisect = None,
    quantize: flags.Types = None,
    repo: flags.Repo = None,
    cmake: flags.Cmake = None,
    threads: flags.Threads = None,
    prompt: flags.Prompt = None,
    generate: flags.Generate = None,
    depth: flags.Depth = None,
    ubatch: flags.Ubatch = None,
    args: flags.Args = None,
    env: flags.Env = None,
    command: flags.Line = None,
    rounds: Annotated[
        int | None,
        typer.Option(min=1, help="How often to time a commit; more if unclear.", show_default="8"),
    ] = None,
    budget: Annotated[
        str | None, typer.Option(help="Time limit for each measurement.", show_default="5min")
    ] = None,
    tries: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=60,
            help="How often to look for a crash or a wrong output that only some runs show.",
        ),
    ] = None,
    margin: flags.Margin = None,
    timing_only: flags.TimingOnly = False,
    tolerance: flags.Tolerance = None,
    save: flags.Save = Path("results/bisect.yaml"),
    append_summary: flags.AppendSummary = None,
    dry_run: flags.DryRun = False,
    label: options.Label = None,
    store: options.Store = None,
    slurm: options.Slurm = False,
    snakemake: Annotated[
        flags.Texts,
        flags.listed(help="Arguments for Snakemake, such as a partition.", metavar="TEXT"),
    ] = None,
    as_json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Find the commits that made llama.cpp slower, its output wrong, or made it crash."""
    from llama_assay.commands import lists, requesting
    from llama_assay.commands.outcome import show_answer
    from llama_assay.search.bisect import bug_report, run
    from llama_assay.search.bisect.history import History, repository_of, the_experiment
    from llama_assay.search.bisect.measuring import RunOptions
    from llama_assay.store import register
    from llama_assay.study import pins
    from llama_assay.study.drafts.changes import read_commits
    from llama_assay.study.drafts.compare import save_bisect
    from llama_assay.study.drafts.sharing import with_flags
    from llama_assay.study.load import load_study
    from llama_assay.system.progress import tell

    if not bad:
        good, _, bad = good.partition("..")
    if not (good and bad) or bad.startswith("."):
        raise InputError("name the two ends, as GOOD BAD or GOOD..BAD")
    if study and (given := [name for name in _OF_A_STUDY if context.params[name]]):
        raise InputError(
            f"--{given[0].replace('_', '-')} does not go with --study; set it in {study}"
        )
    settings = {"rounds": rounds, "budget": budget, "margin": margin}
    request = requesting.request(context.params, settings | flags.checks(context.params))
    results = flags.begin(label, store)
    loaded, document = load_study(
        study or save_bisect(read_commits([good], repo)[0], request, save)
    )
    source = the_experiment(loaded, document)[2]
    older, newer = read_commits([good, bad], repo or repository_of(source, loaded, document))
    repository = newer.repository
    history = History(
        loaded, document, repository.address, repository.between(older.commit, newer.commit)
    )
    tell(f"commits to search: {len(history.commits) - 1}")
    if dry_run:
        return
    how = RunOptions(verbose, slurm, flags.words(snakemake, "--snakemake"))
    searched = run.bisect(history, lists.names(metric, "--metric"), how, tries or 1)

    def for_others(name: str, *commits: str) -> tuple[str, str]:
        own = (
            "good",
            "bad",
            "study",
            *(("metric", "rounds", "budget", "tries") * (name == "compare")),
        )
        words = [name, *commits, *(["--study", str(study)] if study else [])]
        words += ["--repo", repo] if study and repo and not pins.is_address(repo) else []
        return with_flags(words, repository, request.models, flags.for_others(context, *own))

    findings = bug_report.gather(searched)
    page = bug_report.summary(
        searched,
        findings,
        lambda *commits: for_others("bisect" if study else "compare", *commits),
        for_others("bisect", older.commit, newer.commit)[1],
    )
    show_answer(findings, context.params, page, searched.exit_code)
    register.end_search(document.path.absolute(), results)
    raise typer.Exit(searched.exit_code)
