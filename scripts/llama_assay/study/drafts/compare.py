"""The study behind `llama-assay compare`, `ops`, `profile` or `bisect`."""

import copy
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from llama_assay.errors import InputError
from llama_assay.llamacpp import arm_kit, instruction_sets
from llama_assay.llamacpp.shapes import STAND_IN
from llama_assay.records import write_whole
from llama_assay.store.keys import digest
from llama_assay.store.results import Results
from llama_assay.study.document import Document
from llama_assay.study.drafts import contributing, git, models, rows, saving
from llama_assay.study.drafts.changes import (
    Change,
    Side,
    named,
    read_change,
    read_each,
    read_side,
    titles,
)
from llama_assay.study.drafts.repository import Folder
from llama_assay.study.drafts.sharing import for_others
from llama_assay.study.drafts.sides import builds_of, check_flags, check_types, given
from llama_assay.study.drafts.work import Request, work
from llama_assay.system.progress import tell

# Counting kernels takes seconds for each cell, and reach shows whether the change ran.
_MOST_TRACED = 8
_TOKENS = 32


@dataclass(frozen=True)
class Sides:
    """As a command was given them."""

    words: Sequence[str]
    baseline: Sequence[str]
    repo: str | None
    names: Sequence[str] = ()
    each: bool = False

    def read(self, path: Path) -> Change:
        saving.require_replaceable(path)
        patches = filter(Path.is_file, map(Path, (*self.baseline, *self.words)))
        reader = read_each if self.each else read_change
        return named(reader(self.words, self.baseline, self.repo, [path, *patches]), self.names)


@dataclass
class Comparison:
    study: dict[str, Any]
    path: Path
    for_others: tuple[str, str]
    titles: Mapping[str, str]
    request: Request

    def choose(self, choice: rows.Choice) -> None:
        rows.apply(choice, self.study)

    def set_apart(self, arm: str) -> None:
        """In an experiment of its own, an arm that fails does not keep the others from a result."""
        usual = next(iter(self.study["experiments"].values()))
        arms = copy.deepcopy(dict([next(iter(usual["arms"].items()))])) | {
            arm: usual["arms"].pop(arm)
        }
        self.study["experiments"][f"{arm} alone"] = copy.deepcopy(usual) | {"arms": arms}

    def save(self) -> Document:
        study = copy.deepcopy(self.study)
        if self.request.contributing:
            contributing.add(study, self.request.types)
        return saving.save_study(study, self.path, *self.for_others, titles=self.titles)


def draft_comparison(
    sides: Sides, request: Request, flags: Sequence[str], path: Path
) -> Comparison:
    """`flags` are those that another machine needs to do the same."""
    change = sides.read(path)
    settings = dict(request.settings)
    if settings.get("output") is not False and (isa := _for_other_cpus(change)):
        settings["cases"] = settings.get("cases") or {"isa": isa}
    request = replace(request, settings=settings)
    study = _study("compare", change.sides, request, path)
    command = for_others("compare", change, request.models, flags)
    return Comparison(study, path, command, titles(change), request)


def save_ops(
    sides: Sides,
    cmake: Mapping[str, str],
    cases: Mapping[str, object],
    settings: Mapping[str, object],
    flags: Sequence[str],
    path: Path,
) -> Document:
    change = sides.read(path)
    sources, builds = builds_of(change.sides, cmake, path)
    cases = given({**cases, "isa": cases["isa"] or _for_other_cpus(change)})
    experiment = {
        "driver": "ops",
        "arms": {name: {"build": name} for name in builds},
        "cases": cases,
    }
    study = {
        "sources": sources,
        "builds": builds,
        "experiments": {"ops": given({**experiment, **settings})},
    }
    command = for_others("ops", change, (), flags)
    return saving.save_study(dict(study), path, *command, titles=titles(change))


def _for_other_cpus(change: Change) -> list[str]:
    """A plan sees the files of patches, and not those that differ between two commits."""
    older, newer = change.sides[:2]
    if (
        not isinstance(newer.repository, Folder)
        or older.commit == newer.commit
        or platform.machine() != "x86_64"
    ):
        return []
    files = git.ask(newer.repository.path, "diff", "--name-only", older.commit, newer.commit, "--")
    names = instruction_sets.only_for((files or "").splitlines())
    if lacking := arm_kit.lacking(names):
        tell(f"the change is for Arm, and {lacking}")
    return [] if lacking else names


def save_profile(words: Sequence[str], request: Request, path: Path) -> Document:
    saving.require_replaceable(path)
    side = read_side(words, request.repo, [path])
    return saving.save_study(_study("profile", [side], request, path), path)


def save_bisect(good: Side, request: Request, path: Path) -> Document:
    saving.require_replaceable(path)
    study = _study("bisect", [good], request, path)
    return saving.save_study(study, path, runner="bisect GOOD BAD --study")


def _study(name: str, sides: Sequence[Side], request: Request, path: Path) -> dict[str, object]:
    sizes = (*request.axes["generate"], *request.axes["prompt"], *request.together)
    if request.axes["generate"] and not any(sizes):
        raise InputError("--generate and --prompt are both 0, so there is nothing to time")
    if not request.of_its_program:
        check_flags([*request.args, *request.variants[0]], sides)
    check_types(request.types, sides[0])
    sources, builds = builds_of(sides, request.cmake, path)
    # A bisection measures dozens of commits, and old ones too.
    usual = (
        []
        if name == "bisect" or request.of_its_program
        else models.usual_stand_in(sides, request.cmake)
    )
    first = next(iter(builds))
    if texts := request.models or usual:
        section, timed = models.named(texts, request.types, first, path)
    else:
        section, timed = models.small_and_real(sources, first, request.types)
    # Most of a stand-in's decode is its output layer, which counts for little.
    is_stand_in = bool(texts) and all(text.startswith(STAND_IN) for text in texts)
    experiment, count = work(request, timed, _TOKENS // 2 if is_stand_in else _TOKENS)
    experiment |= (
        {"build": first} if name == "bisect" else {"arms": {b: {"build": b} for b in builds}}
    )
    experiment |= {"args": list(request.args), **request.settings}
    if request.text:
        file = Results().root / "prompts" / f"{digest(request.text)}.txt"
        write_whole(file, request.text)
        experiment["text"] = saving.path_entry(file, path)
    if count > _MOST_TRACED:
        experiment["dispatch"] = False
    experiments = {name: given(experiment)}
    return {"sources": sources, "builds": builds, "models": section, "experiments": experiments}
