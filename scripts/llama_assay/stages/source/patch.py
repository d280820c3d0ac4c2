"""The patch and check stages. A series applied to a commit is kept as the git objects it adds."""

import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from llama_assay.errors import BadPatch, MachineFault
from llama_assay.plan.context import Context
from llama_assay.plan.inputs import Checkout
from llama_assay.plan.planned import Plan
from llama_assay.secrets import finding
from llama_assay.stages.source import CheckRecipe, PatchRecipe
from llama_assay.stages.source.applying import apply
from llama_assay.stages.source.git import Git, stored_repository
from llama_assay.store.keys import Ref

TREE = "tree.txt"
_OBJECTS = "objects"


def make(recipe: PatchRecipe, context: Context) -> None:
    folder = context.draft.folder
    git, trees = _applied(recipe, context, context.warn)
    if recipe.patches and trees[-1] == trees[0]:
        raise BadPatch("the patches undo each other, so the series changes nothing")
    (folder / TREE).write_text(f"{trees[-1]}\n")
    if _secrets_in(recipe):
        context.log.note("the patches hold a secret, so each job applies them for itself")
        return
    git("diff-tree", "-p", "--binary", f"--output={folder / 'changes.diff'}", trees[0], trees[-1])
    shutil.copytree(
        git.folder / "objects", folder / _OBJECTS, ignore=shutil.ignore_patterns("info")
    )


def objects_of(patched: Ref, context: Context) -> Path:
    """The folder of the git objects that the patches add."""
    folder = context.folder(patched)
    if (folder / _OBJECTS).is_dir():
        return folder / _OBJECTS
    git, _ = _applied(_recipe(patched, context), context, context.log.note)
    return git.folder / "objects"


def secrets_of(patched: Ref, context: Context) -> list[str]:
    stored = (context.folder(patched) / _OBJECTS).is_dir()
    return [] if stored else _secrets_in(_recipe(patched, context))


def _secrets_in(recipe: PatchRecipe) -> list[str]:
    return [secret for patch in recipe.patches for secret in finding.learn_from_code(patch.diff)]


def _recipe(patched: Ref, context: Context) -> PatchRecipe:
    job = Plan.read(context.results.plan).by_ref.get(patched)
    if not (job and isinstance(job.recipe, PatchRecipe)):
        raise MachineFault("another study has started in this folder; run this one again")
    return job.recipe


def _applied(
    recipe: PatchRecipe, context: Context, tell: Callable[[str], None]
) -> tuple[Git, list[str]]:
    """With the commit's tree, and the tree after each patch."""
    git = Git(context.empty_folder(), context.log, context.empty_folder())
    git.create(stored_repository(recipe.checkout, context) / "objects")
    git("read-tree", recipe.checkout.commit)
    trees = [git("write-tree")]
    for patch in recipe.patches:
        for note in apply(patch, git, context.empty_folder(), "--cached"):
            tell(note)
        trees.append(git("write-tree"))
        if trees[-1] == trees[-2]:
            raise BadPatch(f"the patch {patch.name} changes nothing")
    return git, trees


def make_check(recipe: CheckRecipe, context: Context) -> None:
    """Anyone who clones the commit and applies the series must get our tree."""
    scratch, commit = context.draft.scratch, recipe.checkout.commit
    # Objects of its own, each hashed on arrival, and real files: nothing of the patch stage's.
    clone = Git(scratch / "clone.git", context.log, scratch / "clone").create()
    origin = stored_repository(recipe.checkout, context).resolve()
    # In a shared store it may be another user's. Its manifest has just vouched for it.
    serve = shlex.join(["git", "-c", f"safe.directory={origin}", "upload-pack"])
    clone("fetch", "--quiet", "--depth=1", f"--upload-pack={serve}", "--", origin, commit)
    clone("-c", "checkout.workers=0", "checkout", "--quiet", "--detach", commit)
    for each in recipe.patches:
        apply(each, clone, context.empty_folder(), "--index")
    tree = clone.tree_of_files()
    expected = (context.folder(recipe.patched) / TREE).read_text().strip()
    if tree != expected:
        raise BadPatch(f"a fresh clone with the patches gives tree {tree}, and ours is {expected}")
    context.log.note(f"a fresh clone of {commit} with the patches gives our tree, {tree}")
    (context.draft.folder / TREE).write_text(f"{tree}\n")


def with_trees(context: Context, *patched: tuple[Checkout, Ref]) -> tuple[Git, list[str]]:
    """An empty checkout that knows these patched trees, and their hashes."""
    scratch, folders = context.empty_folder(), [context.folder(ref) for _, ref in patched]
    sources = (stored_repository(checkout, context) / "objects" for checkout, _ in patched)
    git = Git(scratch / "git", context.log, scratch / "files")
    git.create(*sources, *(objects_of(ref, context) for _, ref in patched))
    return git, [(folder / TREE).read_text().strip() for folder in folders]
