"""The patch and check stages. A series applied to a commit is kept as the git objects it adds."""

import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from llama_assay.errors import BadPatch, StageError
from llama_assay.plan.context import Context
from llama_assay.plan.inputs import Checkout
from llama_assay.stages.source import CheckRecipe, Patch, PatchRecipe
from llama_assay.stages.source.git import Git, stored_repository
from llama_assay.store.keys import Ref
from llama_assay.study.patches import touched_files
from llama_assay.system.process import Finished

TREE = "tree.txt"
OBJECTS = "objects"
_COPY_AND_FILE = re.compile(r"^--- (?![abciow]/)(\w[\w./-]*)\n\+\+\+ (\w[\w./-]*)\n@@", re.M | re.A)


def make(recipe: PatchRecipe, context: Context) -> None:
    folder = context.draft.folder
    git = Git(context.empty_folder(), context.log)
    git.create(stored_repository(recipe.checkout, context) / "objects")
    git("read-tree", recipe.checkout.commit)
    trees = [git("write-tree")]
    for patch in recipe.patches:
        _apply(patch, git, context.empty_folder(), "--cached")
        trees.append(git("write-tree"))
        if trees[-1] == trees[-2]:
            raise BadPatch(f"the patch {patch.name} changes nothing")
    if recipe.patches and trees[-1] == trees[0]:
        raise BadPatch("the patches undo each other, so the series changes nothing")
    git("diff-tree", "-p", "--binary", f"--output={folder / 'changes.diff'}", trees[0], trees[-1])
    shutil.copytree(git.folder / "objects", folder / OBJECTS, ignore=shutil.ignore_patterns("info"))
    (folder / TREE).write_text(f"{trees[-1]}\n")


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
        _apply(each, clone, context.empty_folder(), "--index")
    tree = clone.tree_of_files()
    expected = (context.folder(recipe.patched) / TREE).read_text().strip()
    if tree != expected:
        raise BadPatch(f"a fresh clone with the patches gives tree {tree}, and ours is {expected}")
    context.log.note(f"a fresh clone of {commit} with the patches gives our tree, {tree}")
    (context.draft.folder / TREE).write_text(f"{tree}\n")


def _apply(patch: Patch, git: Git, scratch: Path, target: str) -> None:
    file = scratch / "patch.diff"
    diff = _COPY_AND_FILE.sub(lambda pair: _known(pair, git), patch.diff)
    file.write_bytes(diff.encode("latin-1"))
    git.log.note(f"applying {patch.name}, SHA-256 {patch.sha256}")
    options = [target, "--whitespace=nowarn", f"-p{_depth(patch.diff, git)}"]
    if not re.search(r"^ ", patch.diff, re.M):
        # Or git would put the added lines of a diff without context at the end of the file.
        options.append("--unidiff-zero")
    applied = git.attempt("apply", "--verbose", *options, file)
    if applied.fault and "No space left on device" in applied.stderr:
        raise StageError(applied.describe("git"))
    if applied.fault:
        undoable = not git.attempt("apply", "--check", "--reverse", *options, file).fault
        hint = "its changes are already there" if undoable else "rebase it onto the pinned commit"
        if not undoable and ", part 1 of " in patch.name:
            hint += ", and if it is from git log -p, add --reverse"
        raise BadPatch(
            f"the patch {patch.name} does not apply: {_conflict(patch, applied)}; {hint}"
        )


def _known(pair: re.Match[str], git: Git) -> str:
    """Of the two names in `diff -u x.c x_new.c`, the one that the tree has, for both."""
    known = [n for n in pair.groups() if git("--literal-pathspecs", "ls-files", "--", n)]
    return f"--- {known[0]}\n+++ {known[0]}\n@@" if len(known) == 1 else pair[0]


def _depth(diff: str, git: Git) -> int:
    """How many folders lead each name: a/ and b/ in git's diffs, anything in diff -u's."""
    if re.search(r"^diff --git (.+) \1$", diff, re.M):
        return 0
    names = [
        name.encode("latin-1").decode(errors="replace").strip('"') for name in touched_files(diff)
    ]
    lettered = all(re.match("[abciow]/", name) for name in names)
    paths: Sequence[list[str]] = [name.lstrip("/").split("/") for name in names]
    # Files that it adds are not there to be found, and could be taken for their namesakes.
    changes = re.search(r"^--- (?!/dev/null$).*\n\+\+\+ ", diff, re.M)
    if lettered and (not changes or re.search(r"^diff --git a/(.+) b/\1$", diff, re.M)):
        return 1
    for depth in range(lettered, max(map(len, paths))):
        candidates = ["/".join(path[depth:]) for path in paths if path[depth:]]
        if git("--literal-pathspecs", "ls-files", "--", *candidates):
            return depth + names[0].startswith("/")
    if lettered:
        return 1
    # It only adds files. Their folders tell, or else nothing leads them.
    folders = ["/".join(path[1:-1]) for path in paths if len(path) > 2]
    known = git("--literal-pathspecs", "ls-files", "--", *(path[0] for path in paths))
    return int(not known and bool(folders))


def _conflict(patch: Patch, applied: Finished) -> str:
    if not (failed := re.search(r"^error: patch failed: (.*):(\d+)$", applied.stderr, re.M)):
        return applied.last_words().replace("error: ", "").replace("in index", "at this commit")
    file, line = failed.groups()
    for section in re.split(r"^(?=--- .*\n\+\+\+ )", patch.diff, flags=re.M):
        names = section.encode("latin-1").decode(errors="replace").split("\n")[:2]
        for number, hunk in enumerate(re.findall(r"^@@ .* @@$", section, re.M), 1):
            if any(name.endswith(file) for name in names) and re.match(rf"@@ -{line}\b", hunk):
                return f"hunk {number} of {file} ({hunk}) does not match"
    return f"the hunk at line {line} of {file} does not match"


def with_trees(context: Context, *patched: tuple[Checkout, Ref]) -> tuple[Git, list[str]]:
    """An empty checkout that knows these patched trees, and their hashes."""
    scratch, folders = context.empty_folder(), [context.folder(ref) for _, ref in patched]
    sources = (stored_repository(checkout, context) / "objects" for checkout, _ in patched)
    git = Git(scratch / "git", context.log, scratch / "files")
    git.create(*sources, *(folder / OBJECTS for folder in folders))
    return git, [(folder / TREE).read_text().strip() for folder in folders]
