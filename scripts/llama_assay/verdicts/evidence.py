"""What is known about an arm. The stages report it, and only the judge draws conclusions."""

from dataclasses import dataclass
from typing import Literal

from llama_assay.verdicts.gate import Limit
from llama_assay.verdicts.interval import Estimate
from llama_assay.verdicts.verdict import Better

PATCH, EXPECTATIONS, DISPATCH, OUTPUT = "patch_check", "expectations", "dispatch", "output"
QUALITY, STABILITY, MICROBENCHMARK, SERVING = "quality", "stability", "microbenchmark", "serving"
REACH, WORK, NOTE = "reach", "work", "note"

Flaw = Literal[
    "",
    "failed_job",
    "no_answer",
    "bad_patch",
    "no_source",
    "missed_expectation",
    "open_expectation",
    "wrong_output",
    "unchecked_output",
    "approximate_build",
    "approximate_settings",
    "output_not_asked",
    "logits_alone",
    "no_cases",
    "corrected",
    "never_ran",
    "ran_unchecked",
    "unknown_reach",
    "partly_unreached",
    "uncounted_lines",
    "partly_untimed",
    "only_loading",
    "unknown_kernels",
    "idle_kernel",
    "idle_gpu",
    "broken_model",
    "diverging_build",
    "worse_perplexity",
    "over_max_kl",
    "lossy_model",
    "unscored_model",
    "wrong_prediction",
    "open_prediction",
    "stale",
    "crashed",
    "baseline_crashed",
    "unequal_work",
    "uncounted_work",
    "foreign_library",
    "biased_turns",
    "edits_measurer",
    "unweighted",
    "tiny_model",
    "moved_control",
    "lost_requests",
    "missed_limit",
    "open_limit",
    "not_timed",
    "flawed_baseline",
    "worse",
    "worse_elsewhere",
    "maybe_worse",
    "no_interval",
    "disturbed",
    "other_results",
    "measured_before",
]
"""The kind of thing that a check has found, or nothing. judge.py says what each one weighs."""
Waiver = Literal["tolerance", "allow_unreached"]


@dataclass(frozen=True, order=True)
class Check:
    """What was found about one aspect of one arm."""

    aspect: str
    flaw: Flaw = ""
    text: str = ""
    """The particulars, for a reader. No code looks into it."""
    subject: str = ""
    """The same in a few words."""
    word: str = ""
    """Stands for `pass` in the decisions table."""
    command: str = ""
    """It shows the flaw again, on this machine."""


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
    primary: bool = True


@dataclass(frozen=True)
class Speed:
    aspect: str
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
    """The aspects that were planned for it. Each of them owes a check."""
    waivers: frozenset[Waiver] = frozenset()
    baselines: tuple["Evidence", ...] = ()
    """The arms that its speed is compared with."""
