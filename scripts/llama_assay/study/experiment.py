"""The schema of a study's experiments."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    WithJsonSchema,
    model_validator,
)

from llama_assay.llamacpp.instruction_sets import ALL, INSTRUCTION_SETS
from llama_assay.llamacpp.kernels import GROUPS
from llama_assay.llamacpp.shapes import MODELS
from llama_assay.study.section import Section, Switch
from llama_assay.study.values import (
    MAX_IN_FLIGHT,
    MAX_REQUESTS,
    Capture,
    Count,
    Cpus,
    Factor,
    Label,
    Margin,
    Name,
    Offset,
    Percentage,
    Quantity,
    Rate,
    Ratio,
    Regexes,
    Rounds,
    Seconds,
    Text,
    Texts,
    Variable,
    Words,
    one_or_more,
)
from llama_assay.text import suggestion
from llama_assay.verdicts.verdict import Better


def _group(text: str) -> str:
    if known := next((group for group in GROUPS if group.lower() == text.lower()), None):
        return known
    raise ValueError(f"no kernel family is named '{text}'; {suggestion(text, GROUPS)}")


def _by_workload(content: object) -> object:
    return content if isinstance(content, dict) else {EVERY_WORKLOAD: content}


EVERY_WORKLOAD = "*"
_Groups = Annotated[tuple[Annotated[str, AfterValidator(_group)], ...], one_or_more(str)]
Families = Annotated[
    dict[Name, _Groups],
    BeforeValidator(_by_workload),
    WithJsonSchema({"type": ["string", "array", "object"]}),
]

ABOUT_TIMING = frozenset(
    ("gate", "compare", "rounds", "budget", "mode", "turns", "margin", "warmup", "seed", "counters")
)


class Expect(Section):
    """What an arm's log must show, the kernels that it must enter, and the arm to tie with."""

    log: Regexes = ()
    not_log: Regexes = ()
    threads: Count | None = None
    batch_threads: Count | None = None
    tie: Name | None = None
    enters: Families = Field(default_factory=dict)
    never_enters: Families = Field(default_factory=dict)
    dies_on: Texts = ()


class Arm(Section):
    """One way to run the workloads."""

    build: Name | None = None
    model: Name | None = None
    threads: Count | None = None
    args: Words = ()
    env: dict[Variable, Text | None] = Field(default_factory=dict)
    cpus: Cpus | None = None
    prefix: Words | None = None
    expect: Expect | None = None
    prompt_cache: bool = False


class Lengths(Section):
    """Token counts: even from min to max, or log-normal with this median and 95th percentile."""

    min: Count | None = None
    max: Count | None = None
    median: Count | None = None
    p95: Count | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        low, high = (self.median, self.p95) if self.median or self.p95 else (self.min, self.max)
        if not (low and high and low <= high and (self.min or 1) <= (self.max or 10**7)):
            raise ValueError("needs min and max, or median and p95, the smaller one first")
        return self


def _form(content: object) -> str:
    return "[lengths]" if isinstance(content, dict | Lengths) else "[number]"


Tokens = Annotated[
    Annotated[int, Field(ge=0, le=10**7), Tag("[number]")] | Annotated[Lengths, Tag("[lengths]")],
    Discriminator(_form),
]
Clients = Annotated[int, Field(ge=1, le=MAX_IN_FLIGHT)]


class Workload(Section):
    """Tokens to read and tokens to write; for a server, in each of many requests."""

    prompt: Tokens = 0
    generate: Tokens = 0
    model: Name | None = None
    control: bool = False
    args: Words = ()
    requests: Annotated[int, Field(ge=1, le=MAX_REQUESTS)] | None = None
    concurrency: Annotated[tuple[Clients, ...], one_or_more(int)] = ()
    rate: Rate | None = None
    seed: int | None = None
    shared_prefix: Count | None = None
    trace: Text | None = None
    start: Offset | None = None
    window: Seconds | None = None
    speedup: Factor | None = None
    context: Count | None = None
    deadline: Seconds | None = None


class Metric(Section):
    """A number in a command's output."""

    pattern: Capture
    better: Better
    unit: Text = ""


Settings = Annotated[tuple[Text | None, ...], Field(min_length=1)]


class Sweep(Section):
    """Values that expand into arms; null leaves the setting out."""

    threads: Annotated[tuple[Count | None, ...], Field(min_length=1)] | None = None
    args: dict[Name, Settings] = Field(default_factory=dict)
    env: dict[Variable, Settings] = Field(default_factory=dict)


_Sizes = Annotated[tuple[Annotated[int, Field(ge=0, le=10**7)], ...], one_or_more(int)]
_Counts = Annotated[tuple[Count, ...], one_or_more(int)]


class Matrix(Section):
    """Lists that expand into workloads. Every arm runs each of their combinations."""

    model: Annotated[tuple[Name, ...], one_or_more(str)] = ()
    threads: _Counts = ()
    prompt: _Sizes = ()
    generate: _Sizes = ()
    depth: _Sizes = ()
    ubatch: _Counts = ()


class Pair(Section):
    """A comparison beyond each arm with the first."""

    arm: Name
    baseline: Name


class Check(Section):
    """Limits that a candidate has to meet."""

    metric: Name
    workload: Name | None = None
    arms: Texts = ()
    baseline: Name | None = None
    uplift: Percentage | None = None
    min_ratio: Ratio | None = None
    max_ratio: Ratio | None = None
    min: Quantity | None = None
    max: Quantity | None = None

    @model_validator(mode="after")
    def _has_limit(self) -> Self:
        if not self.model_fields_set & {"uplift", "min_ratio", "max_ratio", "min", "max"}:
            raise ValueError("a check needs a limit: uplift, min_ratio, max_ratio, min or max")
        return self


class Dispatch(Switch):
    """Counting kernel entries, at llama.cpp's kernels or at these symbols."""

    symbols: Regexes = ()


class Output(Switch):
    """Comparing each arm's output with the baseline's."""

    tolerance: Ratio | None = None
    pattern: Capture | None = None
    architectures: Literal["changed", "all"] = "changed"


def _instruction_set(text: str) -> str:
    if text.lower() not in (known := (ALL, *INSTRUCTION_SETS)):
        raise ValueError(f"no instruction set is named '{text}'; {suggestion(text, known)}")
    return text.lower()


def _operation(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_+]*", text):
        raise ValueError(f"an operation has a name such as MUL_MAT, and '{text}' is none")
    return text.upper()


class Cases(Switch):
    """Running small graphs of the changed operations on each arm's build and on the baseline's."""

    ops: Annotated[tuple[Annotated[str, AfterValidator(_operation)], ...], one_or_more(str)] = ()
    threads: Annotated[tuple[Annotated[int, Field(ge=1, le=512)], ...], one_or_more(int)] = ()
    isa: Annotated[
        tuple[Annotated[str, AfterValidator(_instruction_set)], ...], one_or_more(str)
    ] = ()
    budget: Seconds | None = None
    seed: Annotated[int, Field(ge=0)] | None = None


def _model_shapes(name: str) -> str:
    if name not in MODELS:
        raise ValueError(f"we know no model named '{name}'; {suggestion(name, MODELS)}")
    return name


def _not_by_time(turns: object) -> object:
    if turns == "time":
        raise ValueError(
            "turns by time are gone, since they gave false verdicts; delete this line, or write "
            "mode: process in its place"
        )
    return turns


class Experiment(Arm):
    """Arms compared on workloads. An arm's field set here is the default of all arms."""

    why: Text = ""
    driver: Name = "bench"
    program: Literal["llama-completion", "llama-cli"] | None = None
    shapes: Annotated[
        tuple[Annotated[str, AfterValidator(_model_shapes)], ...], one_or_more(str)
    ] = ()
    tokens: Annotated[tuple[Annotated[int, Field(ge=1, le=8192)], ...], one_or_more(int)] = ()
    types: Annotated[
        tuple[Annotated[str, Field(pattern=r"^\w{1,24}$")], ...], one_or_more(str)
    ] = ()
    text: Text | None = None
    command: Words = ()
    inputs: Texts = ()
    metrics: dict[Name, Metric] = Field(default_factory=dict)
    counters: dict[Name, Capture] = Field(default_factory=dict)
    workloads: dict[Name, Workload] = Field(default_factory=dict)
    arms: dict[Name, Arm] = Field(default_factory=dict)
    sweep: Sweep | None = None
    matrix: Matrix | None = None
    compare: Annotated[tuple[Pair, ...], one_or_more(Pair)] = ()
    emulate: Texts = ()
    timed: bool | None = None
    rounds: Rounds = "auto"
    budget: Seconds | None = None
    warmup: Annotated[int, Field(ge=0, le=100)] = 1
    seed: int | None = None
    mode: Literal["auto", "lockstep", "process"] = "auto"
    turns: Annotated[Literal["auto", "steps"], BeforeValidator(_not_by_time)] = "auto"
    margin: Margin = 0.02
    timeout: Seconds = 600.0
    label: Label = ""
    dispatch: Dispatch | None = None
    output: Output | None = None
    cases: Cases | None = None
    test_backend_ops: bool = False
    reach: bool | None = None
    allow_unreached: bool = False
    gate: Annotated[tuple[Check, ...], one_or_more(Check)] = ()
