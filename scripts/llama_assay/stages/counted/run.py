"""Finding what a change has changed, and compiling that again with counters."""

import contextlib
from collections.abc import Collection, Sequence

from llama_assay.errors import InputError
from llama_assay.llamacpp import backends, building
from llama_assay.plan.context import Context
from llama_assay.stages.build.run import configured
from llama_assay.stages.counted import (
    COUNTS,
    INSTRUMENTS,
    CountedRecipe,
    gpu_kernels,
    hunks,
    tables,
)
from llama_assay.stages.counted.building import CountingBuild, NoCoverage, functions_in
from llama_assay.stages.counted.counters import Counters
from llama_assay.stages.counted.evidence import Change, Counted, ReachEvidence, assess
from llama_assay.stages.counted.hunks import Hunk
from llama_assay.stages.gpu import Kernel
from llama_assay.stages.gpu.counting import NotCounted, compile_counter
from llama_assay.stages.gpu.shaders import key_of, shaders_in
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
    of_code = _of_code(diff, source)
    on_a_gpu = [hunk for hunk in of_code if backends.is_device_code(hunk.file, recipe.gpus)]
    kernels, shaders = _gpu_kernels(recipe, on_a_gpu, build, source, context)
    every = list(dict.fromkeys(kernel for own in kernels.values() for kernel in own))
    numbers = {kernel: number for number, kernel in enumerate(every)}
    of_the_host = (hunk.file for hunk in of_code if hunk not in kernels)
    change = Change(
        diff=diff,
        compiled=frozenset(filter(build.compiles, of_the_host)),
        on_a_gpu=frozenset(hunk.file for hunk in on_a_gpu),
        own_check=building.MEASURING_FOLDERS.get(recipe.target, ()),
        kernels=tuple(every),
        kernels_of={h.place: tuple(numbers[each] for each in own) for h, own in kernels.items()},
    )
    instruments, counts = build.without_counters(), {}
    if change.compiled and not kernels and "Vulkan" in recipe.gpus:
        # Without its empty shaders, the search for cases would compute every one of them.
        with contextlib.suppress(NotCounted):
            compile_counter(recipe.gpus, folder, context)
    if change.compiled:
        names = {
            name
            for hunk in of_code
            if hunk.file in change.compiled
            and (table := hunks.declared_name(hunk, source.code(hunk.file)))
            for row in tables.changed_rows(hunk, source.code(hunk.file), table)
            for name in row.names
        }
        counters = Counters(folder, context, build.instrument(change.compiled, names))
        symbols = functions_in(exported := counters.exported())
        instruments = counters.instruments.model_copy(update={"symbols": symbols})
        own = (
            each for _, each in symbols if each.file in change.compiled or each.bare_name in names
        )
        change = change.model_copy(update={"functions": tuple(dict.fromkeys(own))})
        counts = counters.line_counts(exported, _Source(build).code)
    instruments.model_copy(update={"shaders": shaders}).write(folder / INSTRUMENTS)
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


def _of_code(diff: str, source: _Source) -> list[Hunk]:
    try:
        return [h for h in hunks.read_hunks(diff) if hunks.changed_code(h, source.code(h.file))]
    except InputError as error:
        raise NoCoverage(str(error)) from None


def _gpu_kernels(
    recipe: CountedRecipe,
    changes: Sequence[Hunk],
    build: CountingBuild,
    source: _Source,
    context: Context,
) -> tuple[dict[Hunk, list[Kernel]], frozenset[str]]:
    """Those of each hunk for which they can be told and counted, and the keys of all shaders."""
    found: dict[Hunk, list[Kernel]] = {}
    ours: dict[str, bytes] = {}
    own = {
        name: some
        for name in ("Vulkan", "CUDA")
        if name in recipe.gpus
        and (some := [hunk for hunk in changes if backends.is_device_code(hunk.file, [name])])
    }
    if not own:
        return {}, frozenset()
    try:
        compile_counter(own, context.draft.folder, context)
        for name, some in own.items():
            code = {hunk.file: source.code(hunk.file) for hunk in some}
            if name == "CUDA":
                found |= gpu_kernels.of_cuda(some, code, build, context)
            elif recipe.older_build:
                theirs = shaders_in(context.programs(recipe.older_build).iterdir(), context)
                ours = shaders_in(build.programs.iterdir(), context)
                found |= gpu_kernels.of_shaders(some, code, (theirs, ours), build, context)
    except (NotCounted, NoCoverage) as reason:
        context.warn(f"the changed kernels are not counted, since {reason}")
        context.only_for_now(str(reason))
    return found, frozenset(map(key_of, ours.values()))
