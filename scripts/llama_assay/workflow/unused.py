"""What in a store no current study uses. A study is current while its file exists."""

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from llama_assay.errors import AssayError
from llama_assay.plan.planned import Plan
from llama_assay.stages.build import build_tree
from llama_assay.store import older, register
from llama_assay.store.keys import KEY, Ref
from llama_assay.store.results import EVIDENCE, Results
from llama_assay.workflow.planner import plan_file


@dataclass(frozen=True)
class Unused:
    path: Path
    what: str
    ref: Ref | None = None
    measured: bool = False

    def delete(self, results: Results) -> None:
        if self.ref:
            results.delete(self.ref)
        elif self.path.is_dir():
            shutil.rmtree(self.path)
        else:
            self.path.unlink()


@dataclass
class Survey:
    studies: dict[str, str] = field(default_factory=dict)
    """Each study that has used the store, and what is kept for it."""
    unused: list[Unused] = field(default_factory=list)
    unknown: set[Ref] = field(default_factory=set)
    """The store has lost its memory of who made these, so anyone may be using them."""


def survey(results: Results, *, spare_searches: bool = True) -> Survey:
    found, used, names = Survey(), set[Ref](), dict[Ref, str]()
    for entry in register.entries(results):
        names |= {use.ref: use.name for use in entry.history}
        file = entry.file(results)
        if entry.searching and spare_searches:
            used.update(use.ref for use in entry.history)
            found.studies[str(file)] = "its search is unfinished, so all is kept; see --unfinished"
            continue
        if _is_gone(file):
            found.studies[str(file)] = "gone, so nothing is kept for it"
            continue
        used.update(entry.current)
        try:
            plans = [plan_file(file, results, label) for label in {"", entry.label}]
            used.update(job.ref for plan in plans for job in plan.jobs)
            found.studies[str(file)] = "current"
        except AssayError as error:
            used.update(use.ref for use in entry.history)
            found.studies[str(file)] = f"all that it ever used is kept, since {error}"
    with contextlib.suppress(OSError, ValueError):
        # The tables point at these, wherever their study has gone.
        used.update(job.ref for job in Plan.read(results.plan).jobs)
    found.unknown = {ref for ref in results.stored() if ref not in used and ref not in names}
    used |= found.unknown
    for ref in (ref for ref in results.stored() if ref not in used):
        what = f"{ref.stage} {names[ref]}"
        measured = ref.stage in (*EVIDENCE, *older.STAGES_WITH_OUTPUT)
        found.unused.append(Unused(results.artifact(ref), what, ref, measured))
    found.unused += _beside_the_store(used, results)
    return found


def _is_gone(file: Path) -> bool:
    """Another user's study may lie where we cannot look."""
    try:
        file.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _beside_the_store(used: set[Ref], results: Results) -> Iterator[Unused]:
    keys = {ref.key for ref in used}
    for rounds in sorted(results.unfinished.glob("*")):
        if (KEY.match(rounds.name) and rounds.name not in keys) or rounds.match("requests-*.jsonl"):
            yield Unused(rounds, "unfinished rounds", measured=True)
    for download in sorted(results.downloads.glob("*")):
        if download.name not in keys:
            yield Unused(download, "unfinished download")
    for tree in sorted(build_tree.home(results).glob("*/")):
        if KEY.fullmatch(tree.name) and not build_tree.builds_of(tree) & keys:
            yield Unused(tree, "Ninja tree")
