"""Finding what a change has changed, and compiling that again with counters."""

from collections.abc import Collection, Sequence

from llama_assay.errors import InputError
from llama_assay.llamacpp import backends, building
from llama_assay.plan.context import Context
from llama_assay.stages.build.run import configured
from llama_assay.stages.counted import COUNTS, INSTRUMENTS, CountedRecipe, hunks, tables
from llama_assay.stages.counted.building import CountingBuild, NoCoverage, functions_in
from llama_assay.stages.counted.counters import Counters
from llama_assay.stages.counted.evidence import Change, Counted, ReachEvidence, assess
from llama_assay.stages.source.patch import with_trees
from llama_assay.text import redact

_MOST_FILES = 200


def make(recipe: CountedRecipe, context: Context) -> None:
    build, file = recipe.build, context.draft.folder / COUNTS
    git, trees = with_trees(context, recipe.older, (build.checkout, build.patched))
    # Sources so far apart, such as a fork's, would have to be compiled again as a whole.
    if (count := len(git("diff-tree", "-r", "--name-only", *trees).splitlines())) > _MOST_FILES:
        ReachEvidence(too_many_files=count).write(file)
        return
    diff = context.empty_folder() / "change.diff"
    git("diff-tree", "-p", "--no-renames", f"--output={diff}", *trees)
    # read_text would take a lone carriage return for the end of a line.
    text = redact(diff.read_bytes().decode(errors="replace"))
    stored = [each.name for each in context.programs(recipe.use).iterdir()]
    compiler = context.user_file(build.toolchain.programs[0])
    with configured(build, context, afresh=False) as tree:
        try:
            targets = [recipe.target] if recipe.target else stored
            counting = CountingBuild(tree, compiler, targets, context)
            evidence = _instrumented(recipe, text, counting, context)
        except NoCoverage as reason:
            evidence = ReachEvidence(unknown=str(reason))
    evidence.write(file)


class _Source:
    """The files of a build, which keeps what it is asked for."""

    def __init__(self, build: CountingBuild) -> None:
        self._build = build
        self.files: dict[str, tuple[str, ...]] = {}
        self.preprocessed: dict[str, frozenset[int]] = {}

    def code(self, file: str) -> Sequence[str]:
        if file not in self.files:
            self.files[file] = tuple(hunks.code_lines(redact(self._build.text(file))))
        return self.files[file]

    def survivors(self, file: str) -> Collection[int]:
        if file not in self.preprocessed:
            self.preprocessed[file] = frozenset(self._build.survivors(file))
        return self.preprocessed[file]


def _instrumented(
    recipe: CountedRecipe, diff: str, build: CountingBuild, context: Context
) -> ReachEvidence:
    source, folder = _Source(build), context.draft.folder
    change, counts = _change(recipe, diff, build, source), {}
    if change.compiled:
        names = {
            name
            for hunk in hunks.read_hunks(diff)
            if hunk.file in change.compiled
            and (table := hunks.declared_name(hunk, source.code(hunk.file)))
            for row in tables.changed_rows(hunk, source.code(hunk.file), table)
            for name in row.names
        }
        counters = Counters(folder, context, build.instrument(change.compiled, names))
        symbols = functions_in(exported := counters.exported())
        counters.instruments.model_copy(update={"symbols": symbols}).write(folder / INSTRUMENTS)
        own = (
            each for _, each in symbols if each.file in change.compiled or each.bare_name in names
        )
        change = change.model_copy(update={"functions": tuple(dict.fromkeys(own))})
        counts = counters.line_counts(exported, _Source(build).code)
    # Which files this asks for does not depend on what has run.
    assess(change, Counted(whole=counts), source)
    for function in change.functions:
        source.code(function.file)
    return ReachEvidence(
        change=change,
        counted=Counted(whole={f: lines for f, lines in counts.items() if f in source.files}),
        files=source.files,
        preprocessed=source.preprocessed,
    )


def _change(recipe: CountedRecipe, diff: str, build: CountingBuild, source: _Source) -> Change:
    try:
        of_code = [h for h in hunks.read_hunks(diff) if hunks.changed_code(h, source.code(h.file))]
    except InputError as error:
        raise NoCoverage(str(error)) from None
    on_a_gpu = {hunk.file for hunk in of_code if backends.is_device_code(hunk.file, recipe.gpus)}
    return Change(
        diff=diff,
        compiled=frozenset({hunk.file for hunk in of_code if build.compiles(hunk.file)} - on_a_gpu),
        on_a_gpu=frozenset(on_a_gpu),
        own_check=building.MEASURING_FOLDERS.get(recipe.target, ()),
    )
