"""Whether others have spoilt a round of whole processes. segments.py tells that for steps."""

import math
from collections.abc import Sequence

from llama_assay.system.load import Load

_SPOILT = 0.1
# The kernel counts in ticks of 10 ms for each CPU, so less than this cannot be known.
_LEAST_SECONDS = 0.1
_OWN_STALL = 2


def is_spoilt(load: Load, threads: int, seconds: Sequence[float]) -> bool:
    """`seconds` are those of each arm. Being slow is no reason: others must have taken its CPUs."""
    if not (shares := load.shares):
        return False
    needed = max(threads, math.ceil(shares.ours / load.seconds - _SPOILT), 1)
    competing = needed + math.ceil(shares.others / load.seconds) > shares.cpus
    # A program that only waits loses nothing.
    lost = min(shares.hypervisor + (shares.others if competing else 0), shares.ours)
    stalled = max(seconds) - lost > _OWN_STALL * min(seconds)
    return lost > max(_SPOILT * load.seconds, _LEAST_SECONDS) and not stalled
