"""One decision for each candidate, over all experiments that have an arm of its name."""

from collections.abc import Iterable, Iterator

from llama_assay.analysis import rows
from llama_assay.analysis.outputs import SAME, UNCHECKED, WRONG
from llama_assay.analysis.stock import FAILED, OK, Stock
from llama_assay.plan.slots import PEAK_MEMORY
from llama_assay.plan.supplies import BuildRecipe
from llama_assay.plan.views import ArmView, ProofView
from llama_assay.stats.gate import Decision

PASS, FAIL, OPEN, NOT_ASKED = "pass", "fail", "undetermined", "not asked"
_NOT_SPEED = (PEAK_MEMORY, "startup")
_OF_GATES = {"KEEP_CANDIDATE": PASS, "ROLLBACK_TO_BASELINE": FAIL, "UNDETERMINED": OPEN}
_OF_OUTPUTS = {SAME: PASS, WRONG: FAIL, UNCHECKED: OPEN}


def decisions(stock: Stock, tables: rows.Tables) -> Iterator[rows.Promotion]:
    """A candidate is an arm that some gate judges."""
    for name in dict.fromkeys(row.arm for row in tables.gates):
        places = [
            (v, arm) for v in stock.plan.proofs for arm in v.arms if name in (arm.name, arm.family)
        ]
        names = {arm.name for _, arm in places}
        steps = {
            "patch_check": _worst(_patch_check(arm, stock) for _, arm in places),
            "expectations": _worst(row.outcome for row in tables.expectations if row.arm in names),
            "dispatch": _dispatch(names, tables),
            "output": _worst(_OF_OUTPUTS[r.output] for r in tables.outputs if r.arm in names),
            "microbenchmark": _speed(names, [v for v, _ in places if v.driver != "server"], tables),
            "serving": _speed(names, [v for v, _ in places if v.driver == "server"], tables),
        }
        if steps["output"] == PASS and any(view.driver == "server" for view, _ in places):
            steps["output"] = "kernels pass"
        decision, reason = _decide(steps)
        if len({arm.launch.build for view, arm in places if not view.emulated}) > 1:
            reason += "; this name stands for different builds"
        yield rows.Promotion(candidate=name, decision=decision, reason=reason, **steps)


def _worst(outcomes: Iterable[str]) -> str:
    seen = set(outcomes)
    return next((outcome for outcome in (FAIL, OPEN, PASS) if outcome in seen), NOT_ASKED)


def _patch_check(arm: ArmView, stock: Stock) -> str:
    built = arm.launch.build and stock.plan.by_ref[stock.plan.built[arm.launch.build.identity]]
    if not built or not isinstance(built.recipe, BuildRecipe):
        return NOT_ASKED
    return {OK: PASS, FAILED: FAIL}.get(stock[built.recipe.check].status, OPEN)


def _dispatch(names: set[str], tables: rows.Tables) -> str:
    """The verdicts are shown as they are. Only an expectation makes a fallback fail."""
    statuses = {row.status for row in tables.dispatch if row.arm in names}
    verdicts = {row.verdict for row in tables.levels if row.arm in names}
    if statuses - {OK} or OPEN in verdicts:
        return OPEN
    return ", ".join(sorted(verdicts)) or ("traced" if statuses else NOT_ASKED)


def _speed(names: set[str], views: list[ProofView], tables: rows.Tables) -> str:
    """By its gates. Where it was timed without one, the verdicts; `worse` leaves it open."""
    ours = {view.name for view in views}
    gates = [row for row in tables.gates if row.arm in names and row.experiment in ours]
    outcomes = [_OF_GATES[row.decision] for row in gates]
    ungated = ours - {row.experiment for row in gates}
    verdicts = {
        row.verdict
        for row in tables.comparisons
        if row.arm in names and row.experiment in ungated and row.metric not in _NOT_SPEED
    }
    broken = any(r.status != OK for r in tables.experiments if r.experiment in ungated)
    if outcomes or broken or "worse" in verdicts:
        return _worst([*outcomes, *([OPEN] if broken or "worse" in verdicts else [])])
    return ", ".join(sorted(verdicts)) or NOT_ASKED


def _decide(steps: dict[str, str]) -> tuple[Decision, str]:
    def that(outcome: str) -> str:
        return ", ".join(step.replace("_", " ") for step in steps if steps[step] == outcome)

    won = steps["microbenchmark"] in (PASS, "better")
    opening = "not promoted, despite its microbenchmark" if won else "not promoted"
    if that(FAIL):
        return "ROLLBACK_TO_BASELINE", f"{opening}: failed {that(FAIL)}"
    if that(OPEN):
        return "UNDETERMINED", f"{opening}: undetermined in {that(OPEN)}"
    unserved = steps["serving"] != PASS
    return "KEEP_CANDIDATE", "promoted" + ", though no serving gate judged it" * unserved
