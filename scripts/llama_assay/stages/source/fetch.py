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
from llama_assay.study import pins
from llama_assay.system import environment
from llama_assay.system.process import Command
from llama_assay.text import redact

# All that we take from an archive: no hook, no configuration, and no name of its choosing.
_GIT_DATA = re.compile(
    r"(?P<repository>.*\.git(?:/modules/.+?)?)/"
    r"(?P<file>shallow|objects/[0-9a-f]{2}/[0-9a-f]{38}|objects/pack/pack-[0-9a-f]+\.(?:pack|idx))"
)
_OBJECTS_AT_ONCE = 2000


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
    if Path(address).is_dir():
        address = _completed(Path(address), commit, context)
    try:
        _fetch(git, "--depth=1", "--", address, commit)
    except StageError as error:
        if "not our ref" in str(error):
            raise StageError("it has no such commit") from None
        if not re.search("unadvertised|shallow", str(error)):
            raise
        # Some servers hand out a commit only along with a branch or a tag.
        whole = Git(context.empty_folder(), context.log).create()
        _fetch(whole, "--", address, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
        if whole.attempt("cat-file", "-e", commit).fault:
            _fetch(whole, "--", address, "+refs/pull/*:refs/pull/*")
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


def _completed(folder: Path, commit: str, context: Context) -> Path:
    """For a partial clone, a repository that also has the files which it left on its server."""
    env = environment.for_git()

    def ask(*words: str) -> str:
        return context.log.attempt(Command(("git", "-C", str(folder), *words), env)).stdout.strip()

    if not (promisor := ask("config", "--get-regexp", r"^remote\..*\.promisor$", "true")):
        return folder
    url = ask("remote", "get-url", promisor.partition(".")[2].partition(".promisor ")[0])
    url = url if pins.is_address(url) else str(folder / url)
    objects = Path(ask("rev-parse", "--path-format=absolute", "--git-path", "objects"))
    whole = Git(context.empty_folder(), context.log).create(objects)
    if whole.attempt("cat-file", "-e", commit).fault:
        _fetch(whole, "--depth=1", "--", url, commit)
    (whole.folder / "shallow").write_text(f"{commit}\n")
    before: list[str] = []
    listing = ("rev-list", "--objects", "--missing=print", "--quiet", commit)
    while (missing := re.findall(r"^\?(\w+)", whole(*listing), re.M)) not in ([], before):
        context.log.say(f"it is a partial clone; fetching {len(missing)} objects from {url}")
        for start in range(0, len(missing), _OBJECTS_AT_ONCE):
            _fetch(whole, "--", url, *missing[start : start + _OBJECTS_AT_ONCE], blindly=True)
        before = missing
    return whole.folder


def _fetch(git: Git, *args: str | Path, blindly: bool = False) -> None:
    """The one call that reads the user's git settings, for their proxies and credentials."""
    env = environment.for_git()
    settings = {"protocol.version": "2", "fetch.unpackLimit": "1"} | environment.GIT_PATIENCE
    # A server would leave out what belongs to a commit that we say we have.
    settings |= {"fetch.negotiationAlgorithm": "noop"} if blindly else {}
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
