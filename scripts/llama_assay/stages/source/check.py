"""The fresh-clone check: anyone who clones the commit and applies the series gets our tree."""

import shlex

from llama_assay.errors import BadPatch
from llama_assay.plan.context import Context
from llama_assay.stages.source import CheckRecipe, patch
from llama_assay.stages.source.git import Git, stored_repository


def make(recipe: CheckRecipe, context: Context) -> None:
    scratch, commit = context.draft.scratch, recipe.checkout.commit
    # Objects of its own, each hashed on arrival, and real files: nothing of the patch stage's.
    clone = Git(scratch / "clone.git", context.log, scratch / "clone").create()
    origin = stored_repository(recipe.checkout, context).resolve()
    # In a shared store it may be another user's. Its manifest has just vouched for it.
    serve = shlex.join(["git", "-c", f"safe.directory={origin}", "upload-pack"])
    clone("fetch", "--quiet", "--depth=1", f"--upload-pack={serve}", "--", origin, commit)
    clone("-c", "checkout.workers=0", "checkout", "--quiet", "--detach", commit)
    for each in recipe.patches:
        patch.apply(each, clone, context.empty_folder(), "--index")
    tree = clone.tree_of_files()
    expected = (context.folder(recipe.patched) / patch.TREE).read_text().strip()
    if tree != expected:
        raise BadPatch(f"a fresh clone with the patches gives tree {tree}, and ours is {expected}")
    context.log.note(f"a fresh clone of {commit} with the patches gives our tree, {tree}")
    (context.draft.folder / patch.TREE).write_text(f"{tree}\n")
