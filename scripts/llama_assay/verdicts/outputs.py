"""From what two builds' hooks have reported to how their results differ, kind of batch by kind."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import ConfigDict

from llama_assay.records import Packed, Record
from llama_assay.verdicts.precision import Difference, EqualNodes, Precision, precision

# Mean KL divergence from the baseline, in nats. Beyond it, a control shows what rounding alone does
# to the model, and an arm may be off by a few times that.
DEFAULT_TOLERANCE, _TIMES_THE_CONTROL = 0.02, 4
_FUSED = "its fused operations could be compared only when cut apart, which changes its logits"
_WITH_INFINITY = ConfigDict(ser_json_inf_nan="constants")


class ScriptLine(Record):
    section: str
    text: str
    what: str = ""
    """For a reader, as in "a batch of 3 tokens"."""
    loads_depth: bool = False
    """Whether the arm takes over the baseline's context here."""


class Score(Record):
    """Of some tokens' logits. `unlike` have other bits, and `agreeing` the same top token."""

    model_config = _WITH_INFINITY

    scored: int
    unlike: int
    agreeing: int
    divergence: float
    """Their sum."""


class Failure(Record):
    kind: Literal["arm", "baseline", "while paired", "cannot load the depth"]
    line: int
    text: str


class Pairing(Record):
    """All that one run of a script has shown."""

    model_config = _WITH_INFINITY

    lines: tuple[ScriptLine, ...]
    differences: tuple[Difference, ...] = ()
    equal: tuple[EqualNodes, ...] = ()
    unpaired: dict[str, int] = {}  # noqa: RUF012
    """How many of the arm's nodes had no counterpart, by operation."""
    scores: dict[int, Score] = {}  # noqa: RUF012
    unwatched: str = ""
    """Why operations could not be compared one by one."""
    baseline_unwatched: bool = False
    fused: bool = False
    """Whether the comparison had to cut the graphs, and its fewest cuts change the logits."""
    other_batches: bool = False
    """Whether the two cut a batch into other pieces, which alone changes the last bits."""
    other_state: bool = False
    """Whether the two saved the same context as other bytes."""
    failure: Failure | None = None
    one_way: bool = False
    """Whether one side ran after the other."""


class Batches(Record):
    """One kind of batch, and how the arm's results differ there."""

    model_config = _WITH_INFINITY

    name: str
    tokens: int = 0
    kl_divergence: float | None = None
    top_token_agreement: float | None = None
    equal_logits: bool | None = None
    """Bit for bit, where that is known."""
    precision: Precision | None = None
    node: Difference | None = None
    batch: str = ""
    """In which that node was computed."""
    wrong: str = ""
    """What is wrong beyond the numbers, such as a crash."""
    unchecked: str = ""


class OutputEvidence(Packed):
    """What the check of one set of flags has seen."""

    model_config = _WITH_INFINITY

    prefix: str = ""
    """It goes before the name of each section."""
    attempts: tuple[Pairing, ...] = ()
    """With the baseline's depth. Then, if that went wrong, with each side's own."""
    control: Pairing | None = None
    """The baseline against itself, if there was anything to accuse the arm of."""
    rounded: Pairing | None = None
    """The baseline against itself with other rounding, if the arm's logits were far off."""
    not_attached: str = ""
    baseline_attached: bool = False
    by_logits: tuple[Batches, ...] = ()
    """What llama-perplexity gave, where the hook did not attach."""
    illegal_instruction: bool = False


class OutputCheck(Record):
    sections: tuple[Batches, ...]
    fallback: str = ""
    """Why the operations were not compared one by one."""
    by_its_own_doing: bool = False
    """Whether the baseline's could have been."""
    other_batches: bool = False
    """Then one side's operations were compared in smaller batches than it uses."""
    unstable: str = ""
    """How the baseline has failed against itself. Then nothing here is held against the arm."""
    unpaired: dict[str, int] = {}  # noqa: RUF012
    illegal_instruction: bool = False
    off: frozenset[tuple[str, str]] = frozenset()
    """The operations, with their types, that differ beyond rounding, if nothing else can."""
    drift: float = 0
    """The KL divergence that rounding can explain on this model, by its control."""

    @property
    def only_rounds(self) -> bool:
        """Whether all operations were compared as they run, and none is off by more."""
        found = {each.precision for each in self.sections}
        return not self.other_batches and found - {"identical"} == {"rounding"}


def assess(evidence: OutputEvidence) -> OutputCheck:
    pairings = standing(evidence.attempts)
    found = [*evidence.by_logits, *(each for pairing in pairings for each in sections(pairing))]
    if evidence.illegal_instruction:
        found.append(Batches(name="logits", unchecked="it dies of an illegal instruction"))
    fused = _FUSED if any(pairing.fused for pairing in pairings) else ""
    unwatched = next((pairing for pairing in pairings if pairing.unwatched), None)
    return OutputCheck(
        sections=tuple(b.model_copy(update={"name": evidence.prefix + b.name}) for b in found),
        fallback=unwatched.unwatched if unwatched else evidence.not_attached or fused,
        by_its_own_doing=evidence.baseline_attached
        or bool(unwatched and not unwatched.baseline_unwatched),
        other_batches=any(pairing.other_batches for pairing in pairings),
        unstable=instability(evidence.control) if evidence.control else "",
        unpaired=pairings[-1].unpaired if pairings else {},
        illegal_instruction=evidence.illegal_instruction,
        off=frozenset()
        if any(p.failure or p.unwatched or p.fused for p in pairings)
        else _off(pairings),
        drift=_TIMES_THE_CONTROL * _most_divergence(evidence.rounded) if evidence.rounded else 0,
    )


def _most_divergence(control: Pairing) -> float:
    found = () if control.failure else (each.kl_divergence or 0 for each in sections(control))
    return max(filter(math.isfinite, found), default=0)


def has_drifted(pairing: Pairing) -> bool:
    """Whether its logits are far off, and no single operation is."""
    found = list(sections(pairing))
    far = any(DEFAULT_TOLERANCE < (each.kl_divergence or 0) < math.inf for each in found)
    return far and not any(each.wrong or each.precision == "wrong" for each in found)


def _off(pairings: Sequence[Pairing]) -> frozenset[tuple[str, str]]:
    kinds = defaultdict(list)
    for each in (each for pairing in pairings for each in pairing.differences):
        kinds[each.op, each.type].append(each)
    equal = [each for pairing in pairings for each in pairing.equal]
    return frozenset(
        k for k, own in kinds.items() if precision(own, equal)[0] in ("approximate", "wrong")
    )


def may_misread_the_depth(pairing: Pairing) -> bool:
    """An arm that keeps its cache in another form is off only after loading the baseline's."""
    if pairing.failure:
        return pairing.failure.kind == "cannot load the depth"
    deep = {line.section for line in pairing.lines if line.loads_depth}
    off = {each.name for each in sections(pairing) if each.precision in ("approximate", "wrong")}
    return bool(off) and off <= deep


def standing(attempts: Sequence[Pairing]) -> Sequence[Pairing]:
    """A second attempt replaces the first only where the arm is seen to have another form."""
    if len(attempts) < 2:
        return attempts
    first, second = attempts
    return [second] if first.failure or second.other_state else attempts


def accusation(pairing: Pairing, *, other_build: bool) -> Batches | None:
    """The first section that would make the arm wrong, unless a study's tolerance allows it."""
    for each in sections(pairing):
        far = each.kl_divergence is not None and not each.kl_divergence <= DEFAULT_TOLERANCE
        if each.wrong or far or (other_build and each.precision == "wrong"):
            return each
    return None


def instability(control: Pairing) -> str:
    if control.failure:
        fails = control.failure.kind in ("arm", "baseline")
        return f"the baseline fails: {control.failure.text}" if fails else ""
    off = accusation(control, other_build=True)
    return f"the baseline differs from itself in {off.name}" if off else ""


def sections(pairing: Pairing) -> Iterator[Batches]:
    lines = pairing.lines
    if pairing.failure:
        yield _of_failure(pairing.failure, lines[pairing.failure.line])
        return
    exact = not (pairing.unwatched or pairing.fused or pairing.other_batches or pairing.differences)
    for name in dict.fromkeys(line.section for line in lines):
        numbers = {n for n, line in enumerate(lines) if line.section == name}
        scores = {n: score for n, score in pairing.scores.items() if n in numbers}
        tokens = sum(score.scored for score in scores.values())
        found, node = precision(
            [each for each in pairing.differences if each.line in numbers],
            [each for each in pairing.equal if each.line in numbers],
        )
        # Cut apart, a fusion shows the faults of its operations, and none of its own.
        known = not pairing.unwatched and (not pairing.fused or found in ("approximate", "wrong"))
        unlike, wrong = [lines[n].what for n, score in scores.items() if score.unlike], ""
        if unlike and found == "identical" and not exact:
            # An earlier batch has left other bits in the cache, or the two cut this one otherwise.
            found = "rounding"
        if unlike and exact:
            wrong = (
                f"with {unlike[0]}, each operation is right by itself and the logits are not: "
                "threads race between two operations"
            )
        yield Batches(
            name=name,
            tokens=tokens,
            kl_divergence=max(0, sum(score.divergence for score in scores.values()) / tokens),
            top_token_agreement=sum(score.agreeing for score in scores.values()) / tokens,
            equal_logits=not unlike,
            precision=found if known else None,
            node=node if known else None,
            batch=lines[node.line].what if node else "",
            wrong=wrong,
        )


def _of_failure(failure: Failure, line: ScriptLine) -> Batches:
    if failure.kind == "baseline":
        return Batches(name=line.section, unchecked=f"the baseline fails: {failure.text}")
    if failure.kind == "while paired":
        # It has just run the same batches without the hook's handling its results.
        text = f"only while its operations were compared, {failure.text}"
        return Batches(name=line.section, unchecked=text)
    return Batches(name=line.section, wrong=f"with {line.what or 'a new context'}, {failure.text}")
