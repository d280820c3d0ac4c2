"""Traces as rows of the dispatch table."""

from collections.abc import Iterator
from dataclasses import replace

from llama_assay.analysis import rows
from llama_assay.analysis.outputs import Outputs
from llama_assay.analysis.stock import OK, Stock
from llama_assay.dispatch.counts import TRACE, Counts, Trace
from llama_assay.llamacpp.kernels import family
from llama_assay.plan.views import ExperimentView

UNTRACEABLE = "untraceable"


def dispatch(view: ExperimentView, stock: Stock, outputs: Outputs) -> Iterator[rows.Dispatch]:
    for number, arm in enumerate(view.arms):
        if arm.trace is None:
            continue
        state = stock[arm.trace]
        trace = Trace.read(stock.file(arm.trace, TRACE)) if state.ok else None
        for run, workload in enumerate(view.run_names):
            blank = rows.Dispatch(
                experiment=view.name,
                cpu=stock.plan.host.cpu.model,
                workload=workload,
                arm=arm.name,
                status=state.status,
                output=outputs.of_arm(number),
                reason=state.reason,
            )
            yield from (
                _counted(trace.runs[run], blank, list_all=view.own_symbols) if trace else [blank]
            )


def _counted(counts: Counts, blank: rows.Dispatch, *, list_all: bool) -> list[rows.Dispatch]:
    """llama.cpp has hundreds of kernels, so its zeros are left out; a study's own are listed."""
    if counts.untraceable:
        return [replace(blank, status=UNTRACEABLE, reason=counts.untraceable)]
    made = [
        replace(
            blank,
            status=UNTRACEABLE if hits is None else OK,
            symbol=symbol,
            family=family(symbol),
            hits=hits,
            reason="Frida cannot hook this function" if hits is None else "",
        )
        for symbol, hits in sorted(counts.hits.items())
        if list_all or hits != 0
    ]
    return made or [
        replace(blank, hits=0, reason=f"none of {len(counts.hits)} kernels was entered")
    ]
