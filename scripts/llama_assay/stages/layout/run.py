"""Linking the library of CPU kernels with padding before its code."""

import filecmp
import re
import shlex

from llama_assay.plan.context import Context
from llama_assay.stages.build import cmake
from llama_assay.stages.build.run import compile_targets, configured, environment_of
from llama_assay.stages.layout import PADDINGS, LayoutRecipe, library_name

_TARGET = "ggml-cpu"


def make(recipe: LayoutRecipe, context: Context) -> None:
    stored = context.programs(recipe.use) / f"lib{_TARGET}.so"
    if not stored.exists():
        context.log.note(f"the build has no {stored.name}")
        return
    with configured(recipe.build, context, afresh=False) as tree:
        env, name = environment_of(tree), stored.resolve().name
        files = compile_targets(tree, [_TARGET], (), context)
        made = next(file.with_name(name) for file in files if file.resolve().name == name)
        goal = str(made.relative_to(tree.build))
        asked = [cmake.tool("ninja"), "-t", "commands", "-s", goal]
        linking = context.log.run(asked, env, tree.build).stdout
        linking = re.sub(r" -Wl,--dependency-file=\S+", "", linking)
        # Without a name of its own it is loaded by its path, and no other can stand in for it.
        replaceable = "-soname" in linking and f" -o {goal} " in linking
        if not (replaceable and filecmp.cmp(made, stored, shallow=False)):
            context.log.note("the library cannot be linked again as it was")
            return
        for size in PADDINGS:
            padding = context.draft.scratch / "padding.s"
            padding.write_text(f'.text\n.skip {size}\n.section .note.GNU-stack,"",%progbits\n')
            ours = shlex.join(["-o", str(context.draft.folder / library_name(size)), str(padding)])
            context.log.run(["sh", "-c", linking.replace(f"-o {goal}", ours)], env, tree.build)
