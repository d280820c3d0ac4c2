"""The build stage: programs and their libraries in one folder that runs from anywhere."""

import contextlib
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from llama_assay.errors import StageError
from llama_assay.llamacpp import building
from llama_assay.plan.context import PROGRAMS, Context
from llama_assay.plan.inputs import UserFile
from llama_assay.records import Record, write_whole
from llama_assay.secrets import finding
from llama_assay.stages.build import (
    BuildRecipe,
    build_tree,
    cmake,
    dependencies,
    leftovers,
    programs,
    with_counters,
)
from llama_assay.stages.source import patch
from llama_assay.store.keys import Ref, digest, find, keyed
from llama_assay.system import environment
from llama_assay.system.host import probe_compiler
from llama_assay.system.process import Command
from llama_assay.text import one_line


class _Configured(Record):
    commit: str
    given: str
    """The places of the user's files, which are in no key."""
    files: str = ""
    unused: tuple[str, ...] = ()
    """The options that the project does not know."""

    def serves(self, wanted: "_Configured", tree: build_tree.BuildTree) -> bool:
        return (self.commit, self.given, self.files) == (wanted.commit, wanted.given, tree.before)


def make(recipe: BuildRecipe, context: Context) -> None:
    tree_hash = (context.folder(recipe.patched) / patch.TREE).read_text()
    same = digest(
        [build_tree.method_of(recipe), tree_hash, keyed([recipe.targets, recipe.optional_targets])]
    )
    note, folder = context.results.shared_work / "built" / same, context.draft.folder / PROGRAMS
    if note.exists() and context.results.has(twin := Ref(stage="build", key=note.read_text())):
        context.log.note(f"the same files have been built as {twin.key}")
        shutil.copytree(context.folder(twin) / PROGRAMS, folder, symlinks=True)
        return
    of_clang = "clang" in recipe.toolchain.c.version
    with (
        configured(recipe, context) as tree,
        with_counters.ahead(tree, recipe.counted, environment_of(tree), of_clang, context),
    ):
        copy_out(compile_targets(tree, recipe.targets, recipe.optional_targets, context), folder)
    asked = (*recipe.targets, *recipe.optional_targets)
    for name, former in building.FORMER_NAMES.items():
        if (folder / former).exists() and not (folder / name).exists() and name in asked:
            (folder / name).symlink_to(former)
    commit = programs.embedded_commit(recipe).encode()
    if not context.draft.warnings and not any(
        commit in file.read_bytes() for file in folder.iterdir() if not file.is_symlink()
    ):
        write_whole(note, recipe.key())


@contextlib.contextmanager
def configured(
    recipe: BuildRecipe, context: Context, *, afresh: bool = True
) -> Iterator[build_tree.BuildTree]:
    """The build tree, ours alone, with this build's source and options."""
    with build_tree.holding(recipe, context, spread=afresh and context.in_cluster) as tree:
        mark = tree.build / "llama-assay-configured.json"
        secrets = [s for value in recipe.options.values() for s in finding.found_in(value)]
        secrets += patch.secrets_of(recipe.patched, context)
        try:
            last = _Configured.read(mark) if mark.is_file() and mark.stat().st_size else None
            mark.unlink(missing_ok=True)
            given = [str(context.user_file(file)) for file in find(UserFile, recipe)]
            wanted = _Configured(commit=recipe.checkout.commit, given=digest([*given]))
            if last and tree.only_sources_changed and last.serves(wanted, tree):
                context.log.note("CMake's files are as in the last turn, and so is its result")
                wanted = last
            else:
                unused = _configure(recipe, tree, environment_of(tree), context)
                wanted = wanted.model_copy(update={"unused": unused})
                leftovers.restore_times(tree.build)
            wanted.model_copy(update={"files": tree.files}).write(mark)
            for name in wanted.unused if afresh else ():
                context.warn(
                    f"the project does not use the CMake option {name}, so it changed nothing"
                )
            yield tree
        finally:
            if secrets:
                mark.unlink(missing_ok=True)
                leftovers.remove_secrets((tree.source, tree.build), secrets)


def environment_of(tree: build_tree.BuildTree) -> dict[str, str]:
    return environment.for_build() | {
        # Or the build would embed the commit of whatever repository encloses the results.
        "GIT_CEILING_DIRECTORIES": str(tree.folder),
        # These let ccache, where the project uses it, serve trees in other folders.
        "CCACHE_BASEDIR": str(tree.folder),
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_SLOPPINESS": "pch_defines,time_macros",
    }


def compile_targets(
    tree: build_tree.BuildTree,
    wanted: Sequence[str],
    optional_targets: Sequence[str],
    context: Context,
) -> set[Path]:
    """Returns their programs and libraries."""
    targets = cmake.read_targets(tree.build)
    former = {name: old for name, old in building.FORMER_NAMES.items() if name not in targets}
    wanted, optional_targets = (
        [former.get(name, name) for name in names] for names in (wanted, optional_targets)
    )
    if not (chosen := cmake.choose(targets, wanted, optional_targets)):
        raise cmake.no_target(optional_targets[0], targets)
    argv = (cmake.tool("ninja"), f"-j{context.threads}", *chosen)
    built = context.log.attempt(Command(argv, environment_of(tree), tree.build))
    if built.fault:
        signs = (r"\berror\b:|undefined reference", "^FAILED: ")
        lines = built.stdout.splitlines()
        causes = (line for sign in signs for line in lines if re.search(sign, line))
        cause = next(causes, built.last_words())
        raise StageError(f"compiling failed: {cause.replace(f'{tree.source}/', '')[:400]}")
    return cmake.files_of(targets, chosen)


def _configure(
    recipe: BuildRecipe, tree: build_tree.BuildTree, env: dict[str, str], context: Context
) -> tuple[str, ...]:
    """Returns the options that had no use."""
    c, cxx = _compilers(recipe, context)
    # A build sees no repository, so it is told its commit.
    presets = recipe.presets | {"LLAMA_BUILD_COMMIT": programs.embedded_commit(recipe)}
    presets |= {"CMAKE_C_COMPILER": c, "CMAKE_CXX_COMPILER": cxx}
    cache = cmake.prepare(tree.build, presets)
    context.log.note(f"{cache.name}:\n{cache.read_text()}")
    paths = [str(context.user_file(file)) for file in recipe.files]
    options = [
        re.sub(r"\{study#(\d+)\}", lambda found: paths[int(found[1])], f"-D{name}={value}")
        for name, value in sorted(recipe.options.items())
    ]
    for name, file in recipe.dependencies:
        folder = dependencies.supply(context.user_file(file), tree.folder / "dependencies" / name)
        options.append(f"-DFETCHCONTENT_SOURCE_DIR_{name}={folder}")
    folders = ["-S", str(tree.source), "-B", str(tree.build)]
    argv = (cmake.tool("cmake"), "-G", "Ninja", "-C", str(cache), *folders, *options)
    configured = context.log.attempt(Command(argv, env, tree.folder))
    if configured.fault:
        error = re.search(r"CMake Error.*?(?:\n\n\n|\Z)", configured.stderr, re.S)
        cause = one_line(error[0] if error else configured.stderr)
        raise StageError(f"configuring failed: {cause[:400]}")
    return tuple(cmake.unused_options(configured.stderr))


def _compilers(recipe: BuildRecipe, context: Context) -> list[str]:
    """Those of the key. Another node of a cluster may have others at the same paths."""
    toolchain = recipe.toolchain
    for program, planned in zip(toolchain.programs, (toolchain.c, toolchain.cxx), strict=True):
        found = probe_compiler(program.path)
        if not found or found.identity != planned:
            raise StageError(f"{program.path} is not {planned.version} here, as it was planned")
    return [str(context.user_file(program)) for program in toolchain.programs]


def copy_out(files: set[Path], folder: Path) -> None:
    folder.mkdir()
    for file in sorted(files):
        real = file.resolve()
        if (folder / real.name).exists():
            raise StageError(f"two targets make a file named {real.name}")
        shutil.copy2(real, folder / real.name)
        # A program asks for libggml.so.1, which is a link to libggml.so.1.0.0.
        for link in real.parent.iterdir():
            if link.is_symlink() and link.resolve() == real:
                (folder / link.name).symlink_to(real.name)
