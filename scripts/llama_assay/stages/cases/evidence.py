"""What a job of cases has seen, as it is stored."""

from llama_assay.records import Packed, Record
from llama_assay.stages.counted.evidence import ReachEvidence
from llama_assay.verdicts.cases import Trial, finding

CASES = "cases.json.gz"
UNPACKED = "usual"
"""The buffer type of weights that are left as they are."""


class Tally(Record):
    """The cases of one operation and type that could be compared."""

    op: str
    type: str
    cases: int = 0
    identical: int = 0
    failed: int = 0
    reaching: int = 0
    """Those that were seen to enter a changed function. Only some cases run with counters."""
    upstream: int = 0
    widths: tuple[int, int] = (0, 0)
    threads: tuple[int, int] = (0, 0)
    buffers: dict[str, bool] = {}  # noqa: RUF012
    """The buffer types of its weights, and whether a case with each was seen to enter."""


class Example(Record):
    """A case that has failed, or that the arm gets right and the baseline does not."""

    op: str
    type: str
    case: str
    file: str
    trial: Trial
    seen: str
    """What a reader is to see of it, such as a value, or the signal that ended it."""
    is_upstreams: bool = False


class CasesEvidence(Packed):
    seed: int
    program: tuple[str, ...] = ()
    """What goes before the arm's harness in a command: variables, and an emulator."""
    tallies: tuple[Tally, ...] = ()
    examples: tuple[Example, ...] = ()
    uncompared: int = 0
    """The cases that one side does not take, or whose result ggml leaves undefined."""
    lines: ReachEvidence | None = None
    """With the counts of the cases that were compared."""
    open_branches: tuple[str, ...] = ()
    """Changed lines that ran, and have a branch that was never taken."""
    chosen: frozenset[str] = frozenset()
    """The keys of a GPU's changed kernels that it chose for any case, compared or not."""
    had_counters: bool = False
    same_code: bool = False
    """Whether both builds' libraries of ggml have the same bytes. Then nothing has run."""
    problem: str = ""
    """Why no case could run."""
    by_its_own_doing: bool = False
    """Whether the baseline's could have."""
    without_upstream: str = ""
    """Why the source's own cases are not all among them."""

    @property
    def is_wrong(self) -> bool:
        return any(finding(each.trial) == "wrong" for each in self.examples)
