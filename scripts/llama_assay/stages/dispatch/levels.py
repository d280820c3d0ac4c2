"""Built, selected and entered, and the verdict and the expectations that follow from them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from llama_assay.llamacpp import backends
from llama_assay.llamacpp.kernels import FAMILIES, NO_FAMILY, library, members
from llama_assay.llamacpp.selection import Selection, selections
from llama_assay.plan.launch import Launch
from llama_assay.stages.dispatch import LevelsRow
from llama_assay.stages.dispatch.traces import Traced
from llama_assay.stages.stored import OK
from llama_assay.verdicts.gate import Outcome

DISPATCHED, HYBRID, FALLBACK = "dispatched", "hybrid", "silent fallback"
NOT_BUILT, UNDETERMINED = "not built", "undetermined"
# The kernels of weights that stay as they are, the most advanced first.
_PLAIN = ("BLAS", "iqk", "tiled", "tinyBLAS", "vec_dot")


def levels(traced: Traced) -> LevelsRow:
    place, chosen = traced.row, selections(traced.log, traced.built)
    names = None if chosen is None else [selection.name for selection in chosen] or ["plain"]
    row = LevelsRow(
        experiment=place.experiment,
        cpu=place.cpu,
        workload=place.workload,
        arm=place.arm,
        built=", ".join(name for name in (*FAMILIES, NO_FAMILY) if name in traced.built),
        selected=", ".join(names or ()),
        verdict=UNDETERMINED,
        reason=place.reason,
        output=place.output,
    )
    if place.status != OK:
        return row
    entered = (f"{name} {hits}" for name, hits in sorted(traced.entered.items()))
    row = replace(row, entered=", ".join(entered))
    if (subject := _subject(traced, chosen)) is None:
        return replace(row, reason="the log does not show the weights in buffers of the CPU")
    verdict, reason = _judge(traced, subject, chosen)
    return replace(row, subject=subject.name, verdict=verdict, reason=reason)


def on_a_gpu(traced: Traced, launch: Launch, args: Sequence[str]) -> LevelsRow | None:
    """By the scheduler's account. None where the CPU's kernels are the subject."""
    elsewhere = sorted(traced.nodes.keys() - {*backends.ON_THE_CPU})
    of_the_cpu = backends.stays_on_the_cpu(args) or traced.stage_plan.kernels
    if not traced.nodes or (of_the_cpu and not elsewhere):
        return None
    products = {
        backend: sum(count for op, count in counts.items() if op.startswith("MUL_MAT"))
        for backend, counts in traced.nodes.items()
    }
    left = sum(products.get(name, 0) for name in backends.ON_THE_CPU)
    built = ", ".join(dict.fromkeys(device.backend for device in launch.devices))
    verdict, reason = DISPATCHED, "by the scheduler's account"
    if kernels := traced.gpu_kernels:
        reason = f"{sum(kernels.values()):,} dispatches of {len(kernels)} kernels"
    if not elsewhere:
        verdict, reason = FALLBACK, "built, and every operation ran on the CPU"
    elif left:
        verdict, reason = HYBRID, f"{left} of {sum(products.values())} products ran on the CPU"
    return replace(
        levels(traced),
        built=built,
        selected=", ".join(elsewhere) or "CPU",
        entered=", ".join(
            f"{name} {sum(ops.values())} nodes" for name, ops in traced.nodes.items()
        ),
        subject=built,
        verdict=verdict,
        reason=reason,
    )


def _subject(traced: Traced, chosen: list[Selection] | None) -> Selection | None:
    """What the verdict is about: what the study expects, or else the best that is promised."""
    if chosen is None:
        return None
    for wanted in traced.stage_plan.kernels:
        if wanted.entered and wanted.workload == traced.row.workload:
            # Expecting all of KleidiAI must not hide a fall from SME2 to NEON.
            within = (each for each in chosen if each.families <= members(wanted.group))
            return next(within, Selection(wanted.group, members(wanted.group)))
    kleidiai = members("kleidiai")
    # Its banner promises KleidiAI, whatever the model.
    if traced.built & kleidiai and not any(each.families & kleidiai for each in chosen):
        return Selection("kleidiai", kleidiai)
    plain = next((name for name in _PLAIN if name in traced.entered), _PLAIN[-1])
    return chosen[0] if chosen else Selection(plain, members(plain))


def _judge(traced: Traced, subject: Selection, chosen: list[Selection] | None) -> tuple[str, str]:
    selected = {name for each in chosen or () for name in each.families}
    if not traced.built & subject.families:
        return NOT_BUILT, "the binary has no such kernel"
    libraries = set(map(library, subject.families))
    # Kernels that can only have done the subject's own work.
    rivals = {name for name in traced.entered if library(name) in libraries}
    rivals -= selected | subject.families
    generic = [name for name, hits in traced.hits.items() if hits and "_generic" in name]
    if libraries & {"vec_dot" if "vec_dot" in name else "repack" for name in generic}:
        rivals.add("generic")
    if ran := subject.families & traced.entered.keys():
        if rivals:
            return HYBRID, f"shared with {', '.join(sorted(rivals))}"
        return DISPATCHED, "" if subject.name in ran else f"as {', '.join(sorted(ran))}"
    if traced.unwatched & subject.families:
        return UNDETERMINED, "one of its kernels could not be watched"
    said = "selected" if subject.families & selected else "built"
    instead = ", ".join(sorted(rivals or traced.entered)) or "no known kernel"
    return FALLBACK, f"{said}, and never entered; {instead} ran"


def expectations(traced: Traced) -> Iterator[tuple[str, Outcome, str]]:
    """What was expected, its outcome, and what was found."""
    place = traced.row
    for wanted in (each for each in traced.stage_plan.kernels if each.workload == place.workload):
        families = members(wanted.group)
        entries = sum(traced.entered[name] for name in families)
        outcome: Outcome = "pass" if bool(entries) == wanted.entered else "fail"
        found = f"{entries:,} entries" if traced.built & families else NOT_BUILT
        if place.status != OK:
            outcome, found = "undetermined", place.reason
        elif not entries and traced.unwatched & families:
            outcome, found = "undetermined", "one of its kernels could not be watched"
        verb = "enters" if wanted.entered else "never enters"
        yield f"{place.workload} {verb} {wanted.group}", outcome, found
