"""From an interval to a verdict."""

import math
from typing import Literal

from llama_assay.verdicts.interval import Estimate

Better = Literal["higher", "lower"]
Verdict = Literal["better", "worse", "tie", "inconclusive"]


def verdict(ratio: Estimate | None, margin: float, better: Better) -> Verdict:
    if ratio is None or ratio.low is None or ratio.high is None:
        return "inconclusive"
    if 1 - margin <= ratio.low and ratio.high <= 1 + margin:
        return "tie"
    if ratio.low > 1 and ratio.median > 1 + margin:
        return "better" if better == "higher" else "worse"
    if ratio.high < 1 and ratio.median < 1 - margin:
        return "worse" if better == "higher" else "better"
    return "inconclusive"


def corrected(found: Verdict, joint: Estimate | None) -> Verdict:
    """A difference stands only if it also shows in the interval that holds for all cells."""
    return found if found == "tie" or differs(joint) else "inconclusive"


def differs(ratio: Estimate | None) -> bool:
    return beyond(ratio, 0)


def beyond(ratio: Estimate | None, margin: float) -> bool:
    if ratio is None or ratio.low is None or ratio.high is None:
        return False
    return ratio.low > 1 + margin or ratio.high < 1 - margin


def settled(ratio: Estimate | None, margin: float) -> bool:
    """Whether the interval is wholly inside the margin or wholly beyond it."""
    return beyond(ratio, margin) or verdict(ratio, margin, "higher") == "tie"


def rounds_needed(ratio: Estimate, margin: float) -> int | None:
    """A rough count of rounds for a verdict, if the median stayed where it is.

    An interval narrows with the root of the rounds. None when no interval says how fast.
    """
    if ratio.low is None or ratio.high is None:
        return None
    if abs(ratio.median - 1) > margin:
        reach = ratio.median - ratio.low if ratio.median > 1 else ratio.high - ratio.median
        shrink = reach / abs(ratio.median - 1)
    else:
        room_above, room_below = 1 + margin - ratio.median, ratio.median - (1 - margin)
        if min(room_above, room_below) <= 0:
            return None
        shrink = max(
            (ratio.high - ratio.median) / room_above, (ratio.median - ratio.low) / room_below
        )
    return max(ratio.rounds + 2, math.ceil(ratio.rounds * shrink**2))
