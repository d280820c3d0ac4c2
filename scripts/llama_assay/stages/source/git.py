"""git, without the user's settings, so that a tree is the same for everyone."""

import os
from dataclasses import dataclass
from pathlib import Path

from llama_assay.plan.context import Context
from llama_assay.plan.inputs import Checkout
from llama_assay.system import environment
from llama_assay.system.log import JobLog
from llama_assay.system.process import Command, Finished

REPOSITORY = "repository.git"
PINNED = "refs/heads/pinned"

# A repository's own attributes could otherwise change line ends or run filters.
_VERBATIM = "* -text -filter -ident -working-tree-encoding -export-ignore -export-subst\n"


def isolated() -> dict[str, str]:
    return environment.libraries() | {
        "PATH": os.environ.get("PATH", os.defpath),
        "LC_ALL": "C",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
    }


def stored_repository(checkout: Checkout, context: Context) -> Path:
    return context.folder(checkout.source) / REPOSITORY


@dataclass(frozen=True)
class Git:
    """A repository whose files, if it has any, lie apart from it."""

    folder: Path
    log: JobLog
    files: Path | None = None

    def create(self, *borrowed_objects: Path) -> "Git":
        self.log.run(["git", "init", "--quiet", "--bare", "--template=", self.folder], isolated())
        (self.folder / "info").mkdir(exist_ok=True)
        (self.folder / "info" / "attributes").write_text(_VERBATIM)
        if borrowed_objects:
            lines = b"".join(bytes(path) + b"\n" for path in borrowed_objects)
            (self.folder / "objects" / "info" / "alternates").write_bytes(lines)
        if self.files:
            self.files.mkdir(parents=True, exist_ok=True)
        return self

    def argv(self, *args: str | Path) -> tuple[str, ...]:
        tree = [f"--work-tree={self.files}"] if self.files else []
        settings = ["-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "core.quotePath=false"]
        return ("git", f"--git-dir={self.folder}", *tree, *settings, *map(str, args))

    def attempt(self, *args: str | Path) -> Finished:
        return self.log.attempt(Command(self.argv(*args), isolated(), self.files or self.folder))

    def __call__(self, *args: str | Path) -> str:
        return self.log.run(self.argv(*args), isolated(), self.files or self.folder).stdout.strip()

    def tree_of_files(self) -> str:
        """The hash of the files as they are on disk, ignored ones too."""
        self("add", "--all", "--force")
        return self("write-tree")


def checked_out(checkout: Checkout, context: Context) -> Path:
    """The pinned commit's files, in the job's scratch folder."""
    scratch = context.empty_folder()
    git = Git(scratch / "git", context.log, scratch / "files")
    git.create(stored_repository(checkout, context) / "objects")
    git("read-tree", "--reset", "-u", checkout.commit)
    return scratch / "files"
