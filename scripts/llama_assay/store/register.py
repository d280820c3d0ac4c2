"""What a store remembers of each study that has used it."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from llama_assay.errors import StageError
from llama_assay.records import Record, Versioned
from llama_assay.store.keys import Ref, digest
from llama_assay.store.results import Results


class Use(Record):
    ref: Ref
    name: str


class Entry(Versioned):
    study: str
    """From the store's folder if it lies beside or below it, so that both can move together."""
    label: str = ""
    current: tuple[Ref, ...] = ()
    history: tuple[Use, ...] = ()
    """The most recent last."""
    searching: bool = False
    """A bisection or a tuning has begun and not ended."""

    def file(self, results: Results) -> Path:
        return _base(results) / self.study

    def earlier(self, stage: str, name: str) -> list[Ref]:
        """What went by a name, the most recent first."""
        return [u.ref for u in reversed(self.history) if (u.ref.stage, u.name) == (stage, name)]


def entry_of(study: Path, results: Results) -> Entry:
    blank = Entry(study=_name(study, results))
    try:
        return Entry.read(_path(blank, results))
    except (OSError, ValidationError):
        return blank


def entries(results: Results) -> list[Entry]:
    found = []
    for path in sorted(results.studies.glob("*.json")):
        try:
            found.append(Entry.read(path))
        except (OSError, ValidationError):
            raise StageError(f"{path} is damaged; run its study again, or delete it") from None
    return found


def remember(
    study: Path, label: str, uses: Iterable[Use], results: Results, *, searching: bool = False
) -> None:
    before, now = entry_of(study, results), dict.fromkeys(uses)
    after = Entry(
        study=before.study,
        label=label,
        current=tuple(dict.fromkeys(use.ref for use in now)),
        history=(*(use for use in before.history if use not in now), *now),
        searching=searching or before.searching,
    )
    if after != before:
        after.write(_path(after, results))


def end_search(study: Path, results: Results) -> None:
    if (entry := entry_of(study, results)).searching:
        entry.model_copy(update={"searching": False}).write(_path(entry, results))
    shutil.rmtree(failures_of_search(study, results), ignore_errors=True)


def failures_of_search(study: Path, results: Results) -> Path:
    """Until it ends, a search does not try again what has failed, also when it is resumed."""
    return results.work / "failed-in-search" / digest(_name(study, results))


def _base(results: Results) -> Path:
    return results.shared.resolve().parent


def _name(study: Path, results: Results) -> str:
    path, base = Path(os.path.normpath(study.parent.resolve() / study.name)), _base(results)
    return str(path.relative_to(base) if path.is_relative_to(base) else path)


def _path(entry: Entry, results: Results) -> Path:
    return results.studies / f"{digest(entry.study)}.json"
