"""Having a source's test-backend-ops write its graphs, in place of computing them."""

from llama_assay.errors import StageError
from llama_assay.plan.context import Context
from llama_assay.stages.harness import INDEX, OWN_FOLDER, PROBLEM, UpstreamRecipe
from llama_assay.stages.harness.run import COMPILER_ERROR, HEADERS, LIBRARIES, options_for
from llama_assay.stages.source.patch import with_trees
from llama_assay.system import environment
from llama_assay.system.process import Command

_TESTS = "tests/test-backend-ops.cpp"
_MOST_SECONDS = 600


def make(recipe: UpstreamRecipe, context: Context) -> None:
    if problem := _export(recipe, context):
        (context.draft.folder / PROBLEM).write_text(problem)


def _export(recipe: UpstreamRecipe, context: Context) -> str:
    git, (tree,) = with_trees(context, recipe.source)
    files, libraries, ours = git.files, context.programs(recipe.use), OWN_FOLDER / "export.c"
    assert files
    if git.attempt("checkout", tree, "--", "tests", "ggml").fault or not (files / _TESTS).exists():
        return f"the source has no {_TESTS}"
    c, cxx = (str(context.user_file(each)) for each in recipe.compilers)
    options = [*options_for(files / HEADERS, [ours]), f"-I{files}/ggml/src"]
    linking = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", *LIBRARIES]
    for argv in (
        (c, "-c", *options, str(ours), "-o", "export.o"),
        (cxx, "-std=c++17", *options, _TESTS, "export.o", "-o", "export", *linking),
    ):
        if (compiled := context.log.attempt(Command(argv, environment.for_build(), files))).fault:
            if COMPILER_ERROR.search(compiled.stderr) or "undefined" in compiled.stderr.lower():
                return f"{_TESTS} does not compile by itself"
            raise StageError(compiled.describe("the compiler"))
    env = environment.for_arm(files) | {"GGML_NO_BACKTRACE": "1"}
    argv, folder = (str(files / "export"), "test", "-b", "CPU"), context.draft.folder
    context.log.command(command := Command(argv, env, folder, timeout=_MOST_SECONDS))
    # It prints a line for each case, and counts those that we leave out as failed.
    ended = context.ask(command)
    context.log.note(f"{ended.fault or 'ended'} after {ended.seconds:.2f} s")
    has_ended = ended.status is not None and ended.status >= 0
    return "" if has_ended and (folder / INDEX).exists() else ended.describe("test-backend-ops")
