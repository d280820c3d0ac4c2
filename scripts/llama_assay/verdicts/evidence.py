"""What is known about an arm. The stages report it, and only the judge draws conclusions."""

from dataclasses import dataclass

from llama_assay.verdicts.gate import Limit, Outcome
from llama_assay.verdicts.interval import Estimate
from llama_assay.verdicts.verdict import Better

PATCH, EXPECTATIONS, DISPATCH, OUTPUT = "patch_check", "expectations", "dispatch", "output"
QUALITY, STABILITY, MICROBENCHMARK, SERVING = "quality", "stability", "microbenchmark", "serving"


@dataclass(frozen=True, order=True)
class Check:
    """The result of one step for one arm."""

    step: str
    outcome: Outcome
    text: str = ""
    """What is wrong or unknown. On a check that passed, something that a reader must know."""
    word: str = ""
    """Stands for `pass` in the decisions table."""
    only_to_keep: bool = False
    """It holds back a candidate, and is no fault in an arm that has no gate."""


@dataclass(frozen=True)
class LimitResult:
    metric: str
    limit: Limit
    found: Estimate | None = None
    unusable: str = ""
    """Why there is no estimate, or why it says nothing about this limit."""
    baseline: str = ""


@dataclass(frozen=True)
class UngatedRatio:
    """A comparison with the baseline that no limit covers."""

    metric: str
    better: Better
    margin: float
    found: Estimate | None = None
    rival: str = ""
    """The other arm, where that is no baseline here. It counts if a gate elsewhere makes it one."""


@dataclass(frozen=True)
class Speed:
    step: str
    limits: tuple[LimitResult, ...] = ()
    ungated: tuple[UngatedRatio, ...] = ()
    unmeasured: str = ""
    lost_requests: int = 0


@dataclass(frozen=True)
class Evidence:
    """One arm in one experiment."""

    experiment: str
    speed: Speed | None = None
    """None where the study asks for no timing."""
    checks: tuple[Check, ...] = ()
    required: frozenset[str] = frozenset()
    """The steps that were planned for it. Each of them owes a check."""
    baselines: tuple["Evidence", ...] = ()
    """The arms that its speed is compared with."""
