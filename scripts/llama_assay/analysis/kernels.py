"""Traces by arm and workload, and as rows of the dispatch table."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from llama_assay.analysis import rows
from llama_assay.analysis.outputs import Outputs
from llama_assay.analysis.stock import OK, Stock
from llama_assay.dispatch.counts import TRACE, Trace, log_name
from llama_assay.llamacpp.kernels import counted_once, family, is_of_floats, may_use_sve, own_work
from llama_assay.plan.trials import DispatchRecipe
from llama_assay.plan.views import ArmView, ProofView

UNTRACEABLE, DIED = "untraceable", "died"


@dataclass(frozen=True)
class Traced:
    """What one arm did in one workload."""

    arm: ArmView
    row: rows.Dispatch
    """Its place and status, without a symbol."""
    machine: str
    hits: dict[str, int | None] = field(default_factory=dict)
    log: str = ""
    illegal_in: str | None = None
    has_sve: bool = False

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
        hidden = self.has_sve and any(
            hits and may_use_sve(name) for name, hits in self.hits.items()
        )
        return unhooked | ({"repack-sve"} if hidden else set())


def read_traces(view: ProofView, stock: Stock, outputs: Outputs) -> Iterator[Traced]:
    for number, arm in enumerate(view.arms):
        if arm.trace is None:
            continue
        state, cpu = stock[arm.trace], (arm.launch.emulator or stock.plan.host).cpu
        trace = Trace.read(stock.file(arm.trace, TRACE)) if state.ok else None
        for workload, metric in view.workloads.items():
            row = rows.Dispatch(
                experiment=view.name,
                cpu=view.cpu,
                workload=workload,
                arm=arm.name,
                status=state.status,
                output=outputs.of_arm(number),
                reason=state.reason,
            )
            if trace is None:
                yield Traced(arm, row, view.machine)
                continue
            counts = trace.runs[metric.run]
            if counts.illegal_in:
                reason = f"it dies of an illegal instruction in {counts.illegal_in}"
                row = replace(row, status=DIED, reason=reason)
            elif counts.untraceable:
                row = replace(row, status=UNTRACEABLE, reason=counts.untraceable)
            hits = counts.hits(metric.phase)
            log = stock.file(arm.trace, log_name(metric.run)).read_text(encoding="utf-8")
            hits = hits if view.own_symbols else counted_once(hits)
            yield Traced(
                arm, row, view.machine, hits, log, counts.illegal_in, "sve" in cpu.features
            )


def dispatch(traced: Traced, view: ProofView) -> list[rows.Dispatch]:
    """llama.cpp has hundreds of kernels, so its zeros are left out; a study's own are listed."""
    if traced.row.status != OK:
        return [traced.row]
    made = [
        replace(
            traced.row,
            status=UNTRACEABLE if hits is None else OK,
            symbol=symbol,
            family=family(symbol, view.machine),
            hits=hits,
            reason="Frida cannot hook this function" if hits is None else "",
        )
        for symbol, hits in sorted(traced.hits.items())
        if view.own_symbols or hits != 0
    ]
    none = f"none of {len(traced.hits)} kernels was entered"
    return made or [replace(traced.row, hits=0, reason=none)]


def unmatched_patterns(traced: Traced, view: ProofView, stock: Stock) -> Iterator[str]:
    if not (view.own_symbols and traced.arm.trace and traced.row.status == OK):
        return
    recipe = stock.plan.by_ref[traced.arm.trace].recipe
    assert isinstance(recipe, DispatchRecipe)
    names = [form for name in traced.hits for form in (name, name.partition(".")[0])]
    for pattern in recipe.symbols:
        # A pattern for mangled names cannot be held against the readable ones that are stored.
        if "_Z" not in pattern and not any(re.search(pattern, name) for name in names):
            yield (
                f"no function of arm {traced.arm.name} matches {pattern}: it is absent or inlined, "
                "and its entries are not known"
            )
