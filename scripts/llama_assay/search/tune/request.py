"""What `tune` was asked for, and the builds and models that it takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llama_assay.errors import InputError
from llama_assay.llamacpp.scan.model import scan_model
from llama_assay.plan.metrics import DECODE, PREFILL
from llama_assay.secrets import finding
from llama_assay.study.drafts import saving
from llama_assay.study.drafts.changes import read_side
from llama_assay.study.drafts.sides import check_types, source_entry

Content = dict[str, Any]
PLAIN_BUILD, TEXT = "stock", "yours"
_USUAL_TYPES = ("Q8_0", "Q6_K", "Q4_K_M", "Q4_0")
_MOST_BUILDS, _MOST_DECODED = 8, 32


@dataclass(frozen=True)
class Goal:
    purpose: str
    prompt: int
    generate: int
    depth: int
    max_kl: float | None
    max_mib: float | None
    seconds: float

    @property
    def phases(self) -> tuple[str, ...]:
        return (PREFILL, DECODE) if self.purpose == "chat" else (self.purpose,)

    def tokens(self, phase: str) -> int:
        return self.prompt if phase == PREFILL else self.generate

    def depth_of(self, phase: str) -> int:
        """Under a limit of memory, the last phase is timed in the request's whole context."""
        if phase == PREFILL:
            # llama-server refuses a prompt that leaves no room for one token.
            return self.depth + (self.purpose == PREFILL and bool(self.max_mib))
        untimed = self.generate - self.timed_tokens(DECODE) if self.max_mib else 0
        return self.depth + self.prompt * (self.purpose == "chat") + untimed

    def timed_tokens(self, phase: str) -> int:
        return self.prompt if phase == PREFILL else min(self.generate, _MOST_DECODED)

    @property
    def context(self) -> int:
        return max(self.depth_of(phase) + self.timed_tokens(phase) for phase in self.phases)


@dataclass(frozen=True)
class Materials:
    sections: Content
    """Of a study: sources, builds, corpora and models."""
    models: Sequence[str]
    """The best first."""
    args: Sequence[str]
    chunks: int


def read_builds(
    commit: str | None,
    repo: str | None,
    programs: Path | None,
    cmake: Mapping[str, str],
    tried: Mapping[str, str],
    types: Sequence[str],
    study: Path,
) -> Content:
    """A study's sources and builds. The plain build comes first."""
    pinned = saving.default_section("sources")["llama"]
    if programs:
        if commit or repo or cmake or tried:
            raise InputError("--programs are built already, and go with no commit or build option")
        builds: Content = {PLAIN_BUILD: {"path": saving.path_entry(programs, study)}}
        return {"sources": {"llama": pinned}, "builds": builds}
    side = read_side([commit] if commit else [], repo, [study])
    if side.patches or side.uncommitted:
        raise InputError("--commit takes a commit, a branch or a tag")
    check_types(types, side)
    options: list[dict[str, str]] = [{}]
    for name, values in tried.items():
        options += [each | {name: value} for each in options for value in values.split(",")]
    if len(options) > _MOST_BUILDS:
        raise InputError(f"--try gives more than {_MOST_BUILDS} builds")
    finding.learn(options)
    others = {
        " ".join(f"{k}=#{n}" if finding.found_in(v) else f"{k}={v}" for k, v in each.items()): each
        for n, each in enumerate(options[1:], 1)
    }
    builds = {
        name: {"source": "llama", "cmake": {**cmake, **others.get(name, {})}}
        for name in (PLAIN_BUILD, *others)
    }
    return {"sources": {"llama": source_entry(side, study)}, "builds": builds}


def read_models(
    texts: Sequence[str], types: Sequence[str], study: Path, *, can_quantize: bool
) -> Content:
    """The largest is taken for the best. At full precision it is also quantized."""
    found = []
    for text in dict.fromkeys(texts):
        entry = saving.model_entry(text, study)
        scanned = None if "hf" in entry and "file" not in entry else scan_model(text)
        size = scanned.tensor_bytes if scanned else float("inf")
        found.append(
            (size, Path(entry.get("path") or entry.get("file") or entry["hf"]).name, entry, scanned)
        )
    found.sort(key=lambda each: -each[0])
    _, best, _, first = found[0]
    models: Content = {}
    for _, name, entry, scanned in found:
        if scanned and first and scanned.architecture != first.architecture:
            raise InputError(f"{name} and {best} are not two forms of one model")
        models[name + (f" ({len(models) + 1})" if name in models else "")] = entry
    if first and first.is_quantized and types:
        raise InputError(f"{best} is already quantized; give the original weights for --quantize")
    usual = () if (first and first.is_quantized) or found[1:] or not can_quantize else _USUAL_TYPES
    made = {k.upper(): {"from": best, "quantize": k, "build": PLAIN_BUILD} for k in types or usual}
    return models | made
