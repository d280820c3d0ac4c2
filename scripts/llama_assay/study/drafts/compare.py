"""The study behind `llama-assay compare`, `ops`, `profile` or `bisect`."""

import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from llama_assay.errors import InputError
from llama_assay.llamacpp import arm_kit, bench, commits, instruction_sets
from llama_assay.llamacpp.shapes import STAND_IN
from llama_assay.records import write_whole
from llama_assay.secrets import finding, naming
from llama_assay.store.keys import digest
from llama_assay.store.results import Results
from llama_assay.study.document import Document
from llama_assay.study.drafts import git, models, rows, saving
from llama_assay.study.drafts.changes import Change, Side, read_change, read_side
from llama_assay.study.drafts.repository import Folder
from llama_assay.study.drafts.sharing import for_others
from llama_assay.study.drafts.work import Request, work
from llama_assay.system.progress import tell
from llama_assay.text import suggestion

# Counting kernels takes seconds for each cell, and reach shows whether the change ran.
_MOST_TRACED = 8
_MOST_LEFT_OUT = 1000
_TOKENS = 32


@dataclass(frozen=True)
class Comparison:
    study: dict[str, Any]
    path: Path
    for_others: tuple[str, str]

    def save(self, choice: rows.Choice | None = None) -> Document:
        if choice:
            rows.apply(choice, self.study)
        return saving.save_study(self.study, self.path, *self.for_others)


def draft_comparison(
    words: Sequence[str],
    baseline: Sequence[str],
    request: Request,
    flags: Sequence[str],
    path: Path,
) -> Comparison:
    """`flags` are those that another machine needs to do the same."""
    change = _change(words, baseline, request.repo, path)
    settings = dict(request.settings)
    if settings.get("output") is not False and (isa := _for_other_cpus(change)):
        settings["cases"] = settings.get("cases") or {"isa": isa}
    request = replace(request, settings=settings)
    study = _study("compare", [change.baseline, change.candidate], request, path)
    return Comparison(study, path, for_others("compare", change, request.models, flags))


def save_ops(
    words: Sequence[str],
    baseline: Sequence[str],
    built_from: tuple[str | None, Mapping[str, str]],
    cases: Mapping[str, object],
    settings: Mapping[str, object],
    flags: Sequence[str],
    path: Path,
) -> Document:
    """`built_from` has the repository and CMake's options."""
    change = _change(words, baseline, built_from[0], path)
    sources, builds = _builds([change.baseline, change.candidate], built_from[1], path)
    cases = _given({**cases, "isa": cases["isa"] or _for_other_cpus(change)})
    experiment = {
        "driver": "ops",
        "arms": {name: {"build": name} for name in builds},
        "cases": cases,
    }
    study = {
        "sources": sources,
        "builds": builds,
        "experiments": {"ops": _given({**experiment, **settings})},
    }
    return saving.save_study(dict(study), path, *for_others("ops", change, (), flags))


def _change(words: Sequence[str], baseline: Sequence[str], repo: str | None, path: Path) -> Change:
    saving.require_replaceable(path)
    patches = filter(Path.is_file, map(Path, (*baseline, *words)))
    return read_change(words, baseline, repo, [path, *patches])


def _for_other_cpus(change: Change) -> list[str]:
    """A plan sees the files of patches, and not those that differ between two commits."""
    older, newer = change.baseline, change.candidate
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
        _check_flags([*request.args, *request.variants[0]], sides)
    check_types(request.types, sides[0])
    sources, builds = _builds(sides, request.cmake, path)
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
    experiments = {name: _given(experiment)}
    return {"sources": sources, "builds": builds, "models": section, "experiments": experiments}


def _builds(
    sides: Sequence[Side], cmake: Mapping[str, str], path: Path
) -> tuple[dict[str, object], dict[str, object]]:
    """With their sources, which come first."""
    sources: dict[str, object] = {}
    builds: dict[str, object] = {}
    for side in sides:
        source = "llama" if side.commit == sides[0].commit else "changed"
        sources.setdefault(source, source_entry(side, path))
        _keep_edits(side)
        patches = [saving.path_entry(patch, path) for patch in side.patch_files]
        build = {"source": source, "patches": patches, "cmake": dict(cmake)}
        build["left_out"] = list(side.left_out[:_MOST_LEFT_OUT])
        builds[side.name + (" again" if side.name in builds else "")] = _given(build)
    return sources, builds


def _check_flags(args: Sequence[str], sides: Sequence[Side]) -> None:
    """A fork or a patch may have flags of its own."""
    for flag, _ in bench.flags(args):
        for side in () if flag in bench.KNOWN or not flag.startswith("-") else sides:
            patches = (patch.read_bytes() for patch in side.patches if patch.is_file())
            if any(f'"{flag}"'.encode() in each for each in (side.uncommitted or b"", *patches)):
                continue
            if isinstance(side.repository, Folder):
                files = "*llama-bench*.cpp"
                has_source = side.repository.mentions(side.commit, "--n-gen", files)
                lacks = has_source and not side.repository.mentions(side.commit, f'"{flag}"', files)
            else:
                lacks = side.commit == commits.PIN
            if lacks:
                advice = "for another program's flags, give its line to --command"
                raise InputError(f"the llama-bench of {side.name} has no flag {flag}; {advice}")


def _keep_edits(side: Side) -> None:
    if side.uncommitted:
        finding.learn_from_code(diff := side.uncommitted.decode("latin-1"))
        write_whole(
            side.patch_files[-1], (kept := naming.named(diff, own_only=True)).encode("latin-1")
        )
        if kept != diff:
            names = ", ".join(naming.variables_in(kept))
            tell(f"your edits hold a token; to use {side.patch_files[-1]} later, set {names}")


def check_types(types: Sequence[str], side: Side) -> None:
    """A fork has types of its own, so where we cannot look at the source, any may be right."""
    if not types:
        return
    import gguf

    known = [kind.name.partition("_")[2] for kind in gguf.LlamaFileType]
    known += ["COPY", "Q3_K", "Q4_K", "Q5_K"]
    for kind in (kind for kind in types if kind.upper() not in known):
        if isinstance(side.repository, Folder):
            right = side.repository.mentions(side.commit, f'"{kind}"', "*quantize*")
        else:
            right = side.repository.url != commits.UPSTREAM or bool(re.search(r"\d_\d$", kind))
        if not right:
            raise InputError(f"--quantize: no type is named '{kind}'; {suggestion(kind, known)}")


def _given(entries: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in entries.items() if value not in (None, [], {})}


def source_entry(side: Side, study: Path) -> dict[str, object]:
    repository, commit = side.repository, side.commit
    if isinstance(repository, Folder):
        return {"git": saving.path_entry(repository.path, study), "commit": commit}
    mirrors = [commits.MIRRORS[commit]] if commit in commits.MIRRORS else []
    return _given({"git": repository.url, "commit": commit, "mirrors": mirrors})
