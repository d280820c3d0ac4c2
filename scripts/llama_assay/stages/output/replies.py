"""What two servers have replied to the same requests. Only this sees them under load."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from llama_assay.drivers.serving.replies import Reply
from llama_assay.stages.measure.samples import Measurement


@dataclass(frozen=True)
class Agreement:
    requests: int
    differing: int
    """The requests for which no round of one server has the text of any round of the other."""
    differing_alone: int
    """Those of them that never shared the server with another request."""

    @property
    def is_beyond_batching(self) -> bool:
        """Which requests share a batch is luck, and can tip a token even with equal kernels."""
        return bool(self.differing_alone) or self.differing > self.requests / 2

    def __str__(self) -> str:
        if not self.differing:
            return f"all {self.requests} replies are the same"
        return f"{self.differing} of {self.requests} replies differ"


def agreement(measurement: Measurement, arm: int, baseline: int) -> Agreement:
    requests = differing = alone = 0
    for run in range(len(measurement.rounds[0].runs)):
        results = measurement.tries_of_run(run)
        sides = [[result.readings[n].replies for result in results] for n in (arm, baseline)]
        shared = {number for side in sides for sample in side for number in _overlapping(sample)}
        for number in range(len(sides[0][0])):
            ours, theirs = (
                {sample[number].text_hash for sample in side if not sample[number].fault}
                for side in sides
            )
            if ours and theirs:
                requests += 1
                differing += ours.isdisjoint(theirs)
                alone += ours.isdisjoint(theirs) and number not in shared
    return Agreement(requests, differing, alone)


def _overlapping(replies: Sequence[Reply]) -> Iterator[int]:
    latest = None
    for number in sorted(range(len(replies)), key=lambda n: replies[n].sent):
        if latest is not None and replies[number].sent < replies[latest].ended:
            yield from (latest, number)
        if latest is None or replies[number].ended > replies[latest].ended:
            latest = number
