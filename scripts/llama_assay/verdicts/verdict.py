"""From an interval to a verdict."""

import math
from typing import Literal

from llama_assay.verdicts.interval import Estimate

Better = Literal["higher", "lower"]
Verdict = Literal["better", "worse", "tie", "inconclusive"]

# The half-widths, as shares of the margin, that are enough for an effect near the margin.
_AT_THE_MARGIN, _PAST_IT = 0.2, 0.75
_WITHIN_NOISE = 0.75
# The next set's ratio falls elsewhere, and its interval has to fit all the same.
_HEADROOM = 1.5


def verdict(ratio: Estimate | None, margin: float, better: Better) -> Verdict:
    if ratio is None or ratio.low is None or ratio.high is None:
        return "inconclusive"
    if 1 - margin <= ratio.low and ratio.high <= 1 + margin:
        return "tie"
    if ratio.low > 1 and ratio.value > 1 + margin:
        return "better" if better == "higher" else "worse"
    if ratio.high < 1 and ratio.value < 1 - margin:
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
    """Whether more rounds are unlikely to change the answer.

    An interval around an effect that lies at the margin would straddle it for ever.
    """
    if beyond(ratio, margin) or (found := verdict(ratio, margin, "higher")) == "tie":
        return True
    reach = ratio.noise_floor if ratio else None
    return reach is not None and reach <= margin * (
        _AT_THE_MARGIN if found == "inconclusive" else _PAST_IT
    )


def rounds_needed(ratio: Estimate, margin: float) -> int | None:
    """The rounds with which a new set is likely to get a verdict. None if nothing tells.

    An interval narrows with the root of the rounds. A ratio that is well within the noise says
    nothing of where the truth lies, so the count is then for a tie of equal arms.
    """
    if (reach := ratio.noise_floor) is None:
        return None
    effect = abs(ratio.value - 1)
    if effect > max(margin, _WITHIN_NOISE * reach):
        room = effect
    else:
        room = margin - effect * differs(ratio)
    return _rounds_to_fit(ratio, reach, room)


def rounds_to_confirm(joint: Estimate | None) -> int | None:
    """The same for a difference that shows by itself, but not yet among all cells.

    Only the end of the interval that faces 1 has to move. The other may be one stalled round.
    """
    if joint is None or joint.low is None or joint.high is None:
        return None
    near = joint.low if joint.value > 1 else joint.high
    return _rounds_to_fit(joint, abs(near - joint.value), abs(joint.value - 1))


def _rounds_to_fit(found: Estimate, reach: float, room: float) -> int | None:
    if room <= found.allowance:
        return None
    return max(found.rounds + 2, math.ceil(found.rounds * (_HEADROOM * reach / room) ** 2))
