"""The sides of a change as a study's sources and builds, and what they are known to lack."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.llamacpp import bench, commits
from llama_assay.records import write_whole
from llama_assay.secrets import finding, naming
from llama_assay.study.drafts import saving
from llama_assay.study.drafts.changes import Side
from llama_assay.study.drafts.repository import Folder
from llama_assay.study.patches import read_patch
from llama_assay.system.progress import tell
from llama_assay.text import suggestion

_MOST_LEFT_OUT = 1000


def builds_of(
    sides: Sequence[Side], cmake: Mapping[str, str], path: Path
) -> tuple[dict[str, object], dict[str, object]]:
    """With their sources, which come first."""
    sources: dict[str, object] = {}
    builds: dict[str, object] = {}
    for side in sides:
        place = list(dict.fromkeys(each.commit for each in sides)).index(side.commit)
        source = {0: "llama", 1: "changed"}.get(place, f"changed {place}")
        sources.setdefault(source, source_entry(side, path))
        _keep_edits(side)
        patches = [saving.path_entry(patch, path) for patch in side.patch_files]
        build = {"source": source, "patches": patches, "cmake": dict(cmake)}
        build["left_out"] = list(side.left_out[:_MOST_LEFT_OUT])
        names = (side.name, f"{side.name} again", f"{side.name} ({len(builds) + 1})")
        builds[next(name for name in names if name not in builds)] = given(build)
    return sources, builds


def check_flags(args: Sequence[str], sides: Sequence[Side]) -> None:
    """A fork or a patch may have flags of its own."""
    for flag, _ in bench.flags(args):
        for side in () if flag in bench.ADAPTED or not flag.startswith("-") else sides:
            if _is_in_patches(flag, side):
                continue
            if isinstance(side.repository, Folder):
                files = "*llama-bench*.cpp"
                has_source = side.repository.mentions(side.commit, "--n-gen", files)
                lacks = has_source and not side.repository.mentions(side.commit, f'"{flag}"', files)
            else:
                lacks = side.commit == commits.PIN and flag not in bench.AT_OUR_PIN
            if lacks:
                advice = "for another program's flags, give its line to --command"
                raise InputError(f"the llama-bench of {side.name} has no flag {flag}; {advice}")


def _is_in_patches(word: str, side: Side) -> bool:
    diffs = (diff for patch in side.patches for diff in read_patch(patch))
    return any(
        f'"{word}"'.lower() in d.lower() for d in (side.uncommitted.decode("latin-1"), *diffs)
    )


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
        if _is_in_patches(kind, side):
            continue
        if isinstance(side.repository, Folder):
            right = side.repository.mentions(side.commit, f'"{kind}"', "*quantize*")
        else:
            right = side.repository.url != commits.UPSTREAM or bool(re.search(r"\d_\d$", kind))
        if not right:
            raise InputError(f"no quantization type is named '{kind}'; {suggestion(kind, known)}")


def given(entries: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in entries.items() if value not in (None, [], {})}


def source_entry(side: Side, study: Path) -> dict[str, object]:
    repository, commit = side.repository, side.commit
    if isinstance(repository, Folder):
        return {"git": saving.path_entry(repository.path, study), "commit": commit}
    mirrors = [commits.MIRRORS[commit]] if commit in commits.MIRRORS else []
    return given({"git": repository.url, "commit": commit, "mirrors": mirrors})
