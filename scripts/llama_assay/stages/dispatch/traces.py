"""Traces by arm and workload, and as rows of the dispatch table."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from llama_assay.llamacpp.kernels import (
    counted_once,
    family,
    is_of_floats,
    kernel_of,
    may_use_sve,
    own_work,
)
from llama_assay.plan.planned import PlannedArm, PlannedExperiment
from llama_assay.stages.dispatch import BackendRow, DispatchRow, TracePlan
from llama_assay.stages.dispatch.counts import TRACE, Trace, log_name
from llama_assay.stages.stored import OK, Stored

UNTRACEABLE, DIED = "untraceable", "died"
GPU = "GPU"


@dataclass(frozen=True)
class Traced:
    """What one arm did in one workload."""

    stage_plan: TracePlan
    row: DispatchRow
    """Its place and status, without a symbol."""
    machine: str
    hits: dict[str, int | None] = field(default_factory=dict)
    log: str = ""
    illegal_in: str | None = None
    has_sve: bool = False
    nodes: dict[str, dict[str, int]] = field(default_factory=dict)
    gpu_kernels: dict[str, int] = field(default_factory=dict)

    @property
    def built(self) -> set[str]:
        return {family(symbol, self.machine) for symbol in self.hits}

    @property
    def entered(self) -> Counter[str]:
        """Where generic dot products ran, the float ones of attention would cover that up."""
        work = own_work(self.hits)
        generic = any(n and re.search("vec_dot.*_generic", name) for name, n in work.items())
        found: Counter[str] = Counter()
        for symbol, hits in work.items():
            found[family(symbol, self.machine)] += 0 if generic and is_of_floats(symbol) else hits
        return +found

    @property
    def unwatched(self) -> set[str]:
        """The families that may have run without a count."""
        unhooked = {family(name, self.machine) for name, hits in self.hits.items() if hits is None}
        hidden = any(hits and may_use_sve(name) for name, hits in self.hits.items())
        return unhooked | ({"repack-sve"} if self.has_sve and hidden else set())

    def rows(self) -> list[DispatchRow]:
        """llama.cpp has hundreds of kernels, so zeros are listed only for a study's own symbols."""
        of_the_gpu = [
            replace(self.row, status=OK, reason="", symbol=name, family=GPU, hits=hits)
            for name, hits in sorted(self.gpu_kernels.items())
        ]
        if self.row.status != OK:
            return [self.row, *of_the_gpu]
        made = [
            replace(
                self.row,
                status=UNTRACEABLE if hits is None else OK,
                symbol=symbol,
                family=family(symbol, self.machine),
                hits=hits,
                reason="Frida cannot hook this function" if hits is None else "",
            )
            for symbol, hits in sorted(self.hits.items())
            if self.stage_plan.own_symbols or hits != 0
        ]
        none = f"none of {len(self.hits)} kernels was entered"
        return [*made, *of_the_gpu] or [replace(self.row, hits=0, reason=none)]

    def backend_rows(self) -> Iterator[BackendRow]:
        place = {
            "experiment": self.row.experiment,
            "workload": self.row.workload,
            "arm": self.row.arm,
        }
        for backend, counts in self.nodes.items():
            for op, nodes in counts.items():
                yield BackendRow(backend=backend, op=op, nodes=nodes, **place)

    def unmatched_patterns(self) -> Iterator[str]:
        names = [form for name in self.hits for form in (name, name.partition(".")[0])]
        for pattern in self.stage_plan.own_symbols if self.row.status == OK else ():
            # A pattern for mangled names cannot match the readable ones that are stored.
            if "_Z" not in pattern and not any(re.search(pattern, name) for name in names):
                yield (
                    f"no function of arm {self.row.arm} matches {pattern}: it is absent or "
                    "inlined, and its entries are not known"
                )


def read_traces(
    planned: PlannedExperiment, arm: PlannedArm, stage_plan: TracePlan, output: str, stored: Stored
) -> Iterator[Traced]:
    state, cpu = stored[stage_plan.trace], (arm.launch.emulator or stored.plan.host).cpu
    trace = Trace.read(stored.file(stage_plan.trace, TRACE)) if state.ok else None
    for workload, metric in planned.workloads.items():
        row = DispatchRow(
            experiment=planned.name,
            cpu=planned.cpu,
            workload=workload,
            arm=arm.name,
            status=state.status,
            output=output,
            reason=state.reason,
        )
        if trace is None:
            yield Traced(stage_plan, row, planned.machine)
            continue
        counts = trace.runs[metric.run]
        if counts.illegal_in:
            reason = f"it dies of an illegal instruction in {counts.illegal_in}"
            row = replace(row, status=DIED, reason=reason)
        elif counts.untraceable:
            row = replace(row, status=UNTRACEABLE, reason=counts.untraceable)
        hits = counts.hits(metric.phase)
        log = stored.file(stage_plan.trace, log_name(metric.run)).read_text(encoding="utf-8")
        hits = hits if stage_plan.own_symbols else counted_once(hits)
        yield Traced(
            stage_plan,
            row,
            planned.machine,
            hits,
            log,
            counts.illegal_in,
            "sve" in cpu.features,
            counts.nodes,
            counts.gpu_kernels.get(metric.phase or "", {}),
        )


def new_kernels(traces: Sequence[Traced], before: Sequence[Traced]) -> dict[str, bool]:
    """The kernels that an arm has and another had not, and whether any workload entered each."""
    if any(traced.row.status != OK for traced in (*traces, *before)):
        return {}
    known = {kernel_of(symbol) for traced in before for symbol in traced.hits}
    entered: dict[str, bool] = {}
    for symbol, hits in (item for traced in traces for item in traced.hits.items()):
        if (name := kernel_of(symbol)) not in known:
            entered[name] = entered.get(name, False) or bool(hits)
    return entered
