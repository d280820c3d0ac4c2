"""The source stage: one commit, from the first origin that has it."""

import re
import shutil
import tarfile
from pathlib import Path

from llama_assay.errors import StageError
from llama_assay.plan.context import Context
from llama_assay.stages.source import Origin, SourceRecipe
from llama_assay.stages.source.git import PINNED, REPOSITORY, Git
from llama_assay.store.digests import sha256_file
from llama_assay.system import environment
from llama_assay.text import redact

# All that we take from an archive: no hook, no configuration, and no name of its choosing.
_GIT_DATA = re.compile(
    r"(?P<repository>.*\.git(?:/modules/.+?)?)/"
    r"(?P<file>shallow|objects/[0-9a-f]{2}/[0-9a-f]{38}|objects/pack/pack-[0-9a-f]+\.(?:pack|idx))"
)
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE")


def make(recipe: SourceRecipe, context: Context) -> None:
    origins = recipe.origins
    if environment.mirrors_only() and any(origin.mirror for origin in origins):
        origins = tuple(origin for origin in origins if origin.mirror)
    failures = []
    for origin in origins:
        name = redact(str(origin.git or origin.sdist))
        context.log.say(f"fetching {recipe.commit[:12]} from {name}")
        try:
            return _take(origin, recipe.commit, context)
        except StageError as error:
            failures.append(f"{name}: {error}")
            context.log.say(f"not from {failures[-1]}")
    raise StageError(f"commit {recipe.commit} could not be fetched. {'; '.join(failures)}")


def _take(origin: Origin, commit: str, context: Context) -> None:
    git = Git(context.draft.folder / REPOSITORY, context.log)
    shutil.rmtree(git.folder, ignore_errors=True)
    git.create()
    address = origin.git or _unpack(_download(origin, context), commit, context)
    try:
        _fetch(git, "--depth=1", "--", address, commit)
    except StageError as error:
        if not re.search("unadvertised|not our ref|shallow", str(error)):
            raise
        # Some servers hand out a commit only along with a branch or a tag.
        whole = Git(context.empty_folder(), context.log).create()
        _fetch(whole, "--", address, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        if whole.attempt("cat-file", "-e", commit).fault:
            raise StageError("it has no such commit") from None
        _fetch(git, "--depth=1", "--", whole.folder, commit)
    if (actual := git("rev-parse", "--verify", f"{commit}^{{commit}}")) != commit:
        raise StageError(f"that hash is a tag; pin commit: {actual}")
    git("update-ref", PINNED, commit)
    git("symbolic-ref", "HEAD", PINNED)
    # Hashes every object again, so that the commit's hash vouches for the content by any route.
    git("fsck", "--no-dangling", "--no-progress")
    (git.folder / "FETCH_HEAD").unlink(missing_ok=True)


def _fetch(git: Git, *args: str | Path) -> None:
    """The one call that reads the user's git settings, for their proxies and credentials."""
    env = {k: v for k, v in environment.for_git().items() if k not in _LOCATING}
    settings = {"protocol.version": "2", "fetch.unpackLimit": "1"} | environment.GIT_PATIENCE
    options = [word for name, value in settings.items() for word in ("-c", f"{name}={value}")]
    git.log.run(git.argv(*options, "fetch", "--quiet", "--no-tags", *args), env, git.folder)


def _download(origin: Origin, context: Context) -> Path:
    folder = context.empty_folder()
    # With the hash in the requirement, pip checks it before it runs any of the archive's code.
    (folder / "wanted.txt").write_text(f"{origin.sdist} --hash=sha256:{origin.sha256}\n")
    package = str(origin.sdist).partition("==")[0]
    files = (f"--requirement={folder / 'wanted.txt'}", f"--dest={folder / 'got'}")
    context.run_pip("download", "--no-deps", "--no-binary", package, *files, cwd=folder)
    archive = next((folder / "got").iterdir())
    if sha256_file(archive) != origin.sha256:
        raise StageError(f"{archive.name} does not have the pinned SHA-256")
    return archive


def _unpack(archive: Path, commit: str, context: Context) -> Path:
    """The archive's repository that has the commit."""
    repositories: dict[str, Git] = {}
    try:
        with tarfile.open(archive, "r|*") as members:
            for member in members:
                found = _GIT_DATA.fullmatch(member.name)
                if not (found and member.isfile() and (content := members.extractfile(member))):
                    continue
                if (name := found["repository"]) not in repositories:
                    repositories[name] = Git(context.empty_folder(), context.log).create()
                target = repositories[name].folder / found["file"]
                target.parent.mkdir(exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
    except (tarfile.TarError, EOFError) as error:
        raise StageError(f"{archive.name} cannot be unpacked: {error}") from None
    for repository in repositories.values():
        if not repository.attempt("cat-file", "-e", commit).fault:
            return repository.folder
    raise StageError(f"{archive.name} holds no git repository with that commit; was the pin moved?")
