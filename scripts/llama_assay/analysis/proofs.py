"""All that an experiment shows without a timing: outputs, dispatch and compatibility."""

from llama_assay.analysis import kernels, levels, rows
from llama_assay.analysis.outputs import SAME, WRONG, Outputs
from llama_assay.analysis.stock import FAILED, NOT_RUN, Stock
from llama_assay.plan.views import ProofView

RIGHT, RUNS_WRONG, RUNS, DIES = "runs right", "runs wrong", "runs unchecked", "dies"


def add_proofs(view: ProofView, stock: Stock, outputs: Outputs, tables: rows.Tables) -> list[str]:
    """Returns warnings."""
    traces = list(kernels.read_traces(view, stock, outputs))
    tables.outputs += outputs.rows
    for traced in traces:
        tables.dispatch += kernels.dispatch(traced, view)
        tables.expectations += levels.expectations(traced)
        if view.driver != "command" and not view.own_symbols and not traced.arm.must_die:
            tables.levels.append(levels.levels(traced))
    for number, arm in enumerate(view.arms if view.emulated else ()):
        cell = _cell(view, number, [t for t in traces if t.arm is arm], outputs, stock)
        tables.compatibility.append(cell)
        if arm.must_die or cell.result == DIES:
            tables.expectations.append(_fate(cell, must_die=arm.must_die))
    return [text for traced in traces for text in kernels.unmatched_patterns(traced, view, stock)]


def _cell(
    view: ProofView, number: int, traces: list[kernels.Traced], outputs: Outputs, stock: Stock
) -> rows.Compatibility:
    arm = view.arms[number]
    function = next((traced.illegal_in for traced in traces if traced.illegal_in), "")
    broken = next(
        (stock[ref] for ref in (arm.trace, arm.output) if ref and not stock[ref].ok), None
    )
    patched = any(build.patches for build in stock.plan.builds if build.name == arm.build)
    reason = next((r.reason for r in outputs.rows if r.arm == arm.name and r.reason), "")
    result = {SAME: RIGHT, WRONG: RUNS_WRONG}.get(outputs.of_arm(number), RUNS)
    if function:
        result, reason = DIES, f"of an illegal instruction in {function}"
    elif number in outputs.illegal:
        result = DIES
    elif broken:
        result, reason = broken.status, broken.reason
    elif result == RIGHT and patched and arm.build == view.arms[0].build:
        result, reason = RUNS, "it was held against its own patch; put an unpatched arm first"
    return rows.Compatibility(
        experiment=view.name,
        cpu=view.cpu,
        arm=arm.name,
        build=arm.build or "",
        result=result,
        function=function,
        reason=reason,
    )


def _fate(cell: rows.Compatibility, *, must_die: bool) -> rows.Expectation:
    met = (cell.result == DIES) == must_die
    return rows.Expectation(
        experiment=cell.experiment,
        arm=cell.arm,
        expected="dies" if must_die else "runs",
        outcome="undetermined" if cell.result in (FAILED, NOT_RUN) else "pass" if met else "fail",
        found=f"{cell.result} {cell.reason}".strip(),
        cpu=cell.cpu,
    )
