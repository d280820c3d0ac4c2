"""The results folder: where everything lies, and how an artifact comes to be whole."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from pydantic import ValidationError

from llama_assay.errors import MachineFault, NewerFormat, StageError
from llama_assay.records import Record
from llama_assay.store.digests import Digests, sha256_file
from llama_assay.store.keys import KEY, Recipe, Ref, digest
from llama_assay.store.manifest import MANIFEST, Draft, Manifest, files_of, seal

MEASURE = "measure"
EVIDENCE = (MEASURE, "output", "text", "probe", "reach", "cases", "timing", "architectures")
"""The stages whose artifacts may hold a wrong output, which counts until the arm changes."""
PROVISIONAL = "provisional.txt"
"""An artifact with this file serves only the run that made it."""
# A stray file matters only where a program might load it.
_LOADED_FROM = ("build", "environment", "hub")


class Failure(Record):
    """Why a job of the latest run left no artifact."""

    cause: str
    unmet: bool = False
    bad_patch: bool = False
    arm: str = ""
    by_machine: bool = False


class Results:
    def __init__(self, root: Path = Path("results")) -> None:
        self.root: Final = root
        self.store: Final = root / "store"
        self.logs: Final = root / "logs"
        self.unfinished: Final = root / "unfinished"
        self.tables: Final = root / "tables"
        self.tables_log: Final = self.logs / "tables.log"
        self.report: Final = root / "report.md"
        self.summary: Final = root / "summary.md"
        self.for_scripts: Final = root / "summary.json"
        self.history: Final = root / "history"
        self.exports: Final = root / "exports"
        self.page: Final = root / "report.html"

        self.work: Final = root / "work"
        """What may be deleted between runs at no cost but time."""
        self.plan: Final = self.work / "plan.json"
        self.failures: Final = self.work / "failures"

        # Path.is_symlink would raise in a folder that we may not read.
        joined = os.path.islink(self.store)  # noqa: PTH114
        self.shared: Final = Path(os.path.realpath(self.store)).parent if joined else root
        """The folder that really holds the store: this one, or the one that it has joined."""
        self.studies: Final = self.shared / "studies"
        self.notes: Final = self.shared / "notes"
        """What runs have learned that no artifact holds, such as a crash."""
        self.shared_work: Final = self.shared / "work"
        """Like `work`, for what serves every study of the store."""
        self.drafts: Final = self.shared_work / "drafts"
        self.downloads: Final = self.shared_work / "downloads"
        self.lock: Final = self.shared_work / "run.lock"
        """Whoever may change the store holds it."""

    def artifact(self, ref: Ref) -> Path:
        return self.store / ref.stage / ref.key

    def has(self, ref: Ref) -> bool:
        return (self.artifact(ref) / MANIFEST).is_file()

    def manifest(self, ref: Ref) -> Manifest:
        try:
            return Manifest.read(self.artifact(ref) / MANIFEST)
        except (OSError, ValidationError):
            raise self.damaged(ref, MANIFEST) from None

    def verified(self, ref: Ref) -> Path:
        """An artifact's folder, once its files are known to be those that its manifest lists."""
        folder = self.artifact(ref)
        for name, expected in self.manifest(ref).outputs.items():
            if not (folder / name).is_file() or self.digests.of(folder / name) != expected:
                raise self.damaged(ref, name)
        return folder

    def damaged(self, ref: Ref, name: str) -> StageError:
        folder = self.artifact(ref)
        advice = "run llama-assay check --repair, and then the study"
        return MachineFault(f"{folder / name} is missing or damaged; {advice}")

    def log(self, ref: Ref) -> Path:
        return self.logs / ref.stage / f"{ref.key}.log"

    def failure_file(self, ref: Ref) -> Path:
        return self.failures / f"{ref.stage}-{ref.key}.json"

    def failure(self, ref: Ref) -> Failure | None:
        path = self.failure_file(ref)
        return Failure.read(path) if path.is_file() else None

    def journal(self, ref: Ref) -> Path:
        """Where a measurement keeps its finished rounds until it is whole."""
        return self.unfinished / ref.key

    @property
    def digests(self) -> Digests:
        return Digests(self.root, self.shared)

    def draft_lock(self, draft: Path) -> Path:
        """A cluster's job can outlive the run that sent it, and so the lock of that run."""
        return self.shared_work / "locks" / draft.name

    def draft(self, ref: Ref) -> Path:
        """Without the stage's name: an arm's HOME lies there, and must not give that away."""
        return self.drafts / ref.key

    def stored(self, stage: str = "*") -> list[Ref]:
        """Every artifact's folder, whole or not. What we did not name is not ours to delete."""
        folders = sorted(path for path in self.store.glob(f"{stage}/*") if path.is_dir())
        return [Ref(stage=f.parent.name, key=f.name) for f in folders if KEY.fullmatch(f.name)]

    def discard(self, ref: Ref, why: str) -> None:
        """What was measured cannot be made again, so it is only set aside."""
        if ref.stage == MEASURE and any(self.artifact(ref).glob("*")):
            self.unfinished.mkdir(exist_ok=True)
            self.artifact(ref).rename(f"{self.journal(ref)}-{why}-{time.time_ns()}")
        self.delete(ref)

    def _keep_check(self, recipe: Recipe, inputs: tuple[Ref, ...]) -> None:
        """One that is forced to run again stays under another key, with what it has found."""
        folder = self.artifact(recipe.ref())
        if recipe.stage in EVIDENCE and recipe.stage != MEASURE and any(folder.glob("*")):
            kept = folder.rename(folder.with_name(digest([folder.name, time.time_ns()])))
            seal(Draft(kept, kept, kept, warnings=[]), recipe, inputs, 0)

    def delete(self, ref: Ref) -> None:
        if self.artifact(ref).exists():
            # The manifest goes first, so that what an interruption leaves is no artifact.
            (self.artifact(ref) / MANIFEST).unlink(missing_ok=True)
            shutil.rmtree(self.artifact(ref))

    @contextlib.contextmanager
    def making(self, recipe: Recipe, inputs: tuple[Ref, ...]) -> Iterator[Draft]:
        """An empty folder that becomes the artifact, in one rename, if the block ends well."""
        ref = recipe.ref()
        home = self.draft(ref)
        draft = Draft(home / "artifact", home / "scratch", self.artifact(ref), warnings=[])
        self._keep_check(recipe, inputs)
        self.discard(ref, "replaced")
        shutil.rmtree(home, ignore_errors=True)
        draft.folder.mkdir(parents=True)
        draft.scratch.mkdir()
        began = time.monotonic()
        try:
            yield draft
            seal(draft, recipe, inputs, time.monotonic() - began)
            self.artifact(ref).parent.mkdir(parents=True, exist_ok=True)
            draft.folder.replace(self.artifact(ref))
        finally:
            shutil.rmtree(home, ignore_errors=True)


def damage(ref: Ref, results: Results) -> str | None:
    """How an artifact differs from its manifest, found by hashing all of it again."""
    folder = results.artifact(ref)
    try:
        manifest = results.manifest(ref)
    except NewerFormat:
        raise
    except StageError:
        return f"{MANIFEST} is {'damaged' if (folder / MANIFEST).exists() else 'missing'}"
    if manifest.ref != ref:
        return f"it holds {manifest.stage}/{manifest.key}"
    present = files_of(folder)
    for name in sorted({*present, *manifest.outputs}):
        if name not in present:
            return f"{name} is missing"
        if name in manifest.outputs and sha256_file(present[name]) != manifest.outputs[name]:
            return f"{name} has changed"
        if name not in manifest.outputs and ref.stage in _LOADED_FROM:
            return f"{name} does not belong there"
    return None


def size_of(path: Path) -> int:
    """The bytes of a file, or of all in a folder."""
    files = (Path(top, name) for top, _, names in os.walk(path) for name in names)
    return path.stat().st_size if path.is_file() else sum(file.lstat().st_size for file in files)
