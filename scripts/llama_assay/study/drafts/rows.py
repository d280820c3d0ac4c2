"""Rows that were chosen because they run a change, as a study has them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from llama_assay.llamacpp import bench, building, completion
from llama_assay.study.drafts import models as drafted

DECODE, PREFILL, CONTROL = "decode", "prefill", "control"
_SAMPLING = {"pattern": completion.SAMPLING_TIME, "better": "lower", "unit": "ms"}
_LONG_PROMPTS = {"prompt": 256, "generate": 16, "requests": 4}


@dataclass(frozen=True)
class Row:
    model: Mapping[str, str]
    args: tuple[str, ...]
    prompt: bool
    generate: bool


@dataclass(frozen=True)
class Choice:
    why: str
    rows: tuple[Row, ...] = ()
    keeps_the_usual: bool = False
    """Since they run another part of the change. Otherwise one of them stays as a control."""
    program: str = ""
    """It runs code that llama-bench does not."""


def apply(choice: Choice, study: dict[str, Any]) -> None:
    """`study` has the usual rows, and gets the chosen ones."""
    (experiment,) = study["experiments"].values()
    build, usual = next(iter(study["builds"])), experiment["workloads"]
    experiment["why"] = choice.why
    if choice.program:
        study["models"], (experiment["model"],) = drafted.small_and_real(study["sources"], build)
        experiment |= _of_program(choice.program, usual)
        return
    if "tiny" in choice.rows[0].model:
        # Its steps are too short for turns, without which a stand-in's layers cannot be weighted.
        study["models"] = {"tiny-llama": {"tiny": "llama", "build": build}}
        experiment["model"] = "tiny-llama"
    usual = {phase: {**each, "model": experiment["model"]} for phase, each in usual.items()}
    workloads = dict(usual) if choice.keeps_the_usual else {}
    for row in choice.rows:
        name, is_deep = drafted.name_of(row.model), bool(bench.depth(row.args))
        study["models"][name] = {**row.model, "build": build}
        # Filling a depth takes long, and longer still while kernels are counted.
        experiment |= {"dispatch": False} if is_deep else {}
        phases = (DECODE,) * row.generate + (PREFILL,) * row.prompt
        for phase in phases[:1] if is_deep else phases:
            own = {**usual[phase], "model": name, **({"args": list(row.args)} if row.args else {})}
            several = choice.keeps_the_usual or choice.rows[1:]
            workloads[" ".join((phase, name, *row.args)) if several else phase] = own
    if not choice.keeps_the_usual:
        workloads[CONTROL] = {**usual[DECODE], "control": True}
    experiment["workloads"] = workloads


def _of_program(program: str, usual: Mapping[str, Mapping[str, int]]) -> dict[str, object]:
    """These need a real vocabulary, and real logits."""
    if program == building.SERVER:
        return {"driver": "server", "workloads": {"chat": _LONG_PROMPTS}}
    workloads = {DECODE: usual[DECODE], CONTROL: {**usual[PREFILL], "control": True}}
    return {"driver": "completion", "workloads": workloads, "metrics": {"sampling": _SAMPLING}}
