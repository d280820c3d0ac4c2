"""The results folder: where everything lies, and how an artifact comes to be whole."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from llama_assay.errors import StageError
from llama_assay.records import Record
from llama_assay.store.digests import Digests
from llama_assay.store.keys import KEY, Recipe, Ref
from llama_assay.store.manifest import MANIFEST, Draft, Manifest, seal

MEASURE = "measure"


class Failure(Record):
    """Why a job of the latest run left no artifact."""

    cause: str
    unmet: bool = False
    bad_patch: bool = False


@dataclass(frozen=True)
class Results:
    root: Path = Path("results")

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
        return StageError(f"{folder / name} is missing or damaged; {advice}")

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
    def store(self) -> Path:
        return self.root / "store"

    @cached_property
    def shared(self) -> Path:
        """The folder that really holds the store: this one, or the one that it has joined."""
        return self.store.resolve().parent if self.store.is_symlink() else self.root

    @property
    def studies(self) -> Path:
        return self.shared / "studies"

    @property
    def notes(self) -> Path:
        """What runs have learned that no artifact holds, such as a crash."""
        return self.shared / "notes"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def unfinished(self) -> Path:
        return self.root / "unfinished"

    @property
    def digests(self) -> Digests:
        return Digests(self.root, self.shared)

    @property
    def work(self) -> Path:
        """What may be deleted between runs at no cost but time."""
        return self.root / "work"

    @property
    def shared_work(self) -> Path:
        """The same, for what serves every study of the store."""
        return self.shared / "work"

    @property
    def lock(self) -> Path:
        """Whoever may change the store holds it."""
        return self.shared_work / "run.lock"

    @property
    def drafts(self) -> Path:
        return self.shared_work / "drafts"

    def draft_lock(self, draft: Path) -> Path:
        """A cluster's job can outlive the run that sent it, and so the lock of that run."""
        return self.shared_work / "locks" / draft.name

    def draft(self, ref: Ref) -> Path:
        return self.drafts / f"{ref.stage}-{ref.key}"

    @property
    def plan(self) -> Path:
        return self.work / "plan.json"

    @property
    def failures(self) -> Path:
        return self.work / "failures"

    @property
    def tables(self) -> Path:
        return self.root / "tables"

    @property
    def tables_log(self) -> Path:
        return self.logs / "tables.log"

    @property
    def report(self) -> Path:
        return self.root / "report.md"

    @property
    def page(self) -> Path:
        return self.root / "report.html"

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
        draft = Draft(folder=home / "artifact", scratch=home / "scratch", warnings=[])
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


def size_of(path: Path) -> int:
    """The bytes of a file, or of all in a folder."""
    files = (Path(top, name) for top, _, names in os.walk(path) for name in names)
    return path.stat().st_size if path.is_file() else sum(file.lstat().st_size for file in files)
