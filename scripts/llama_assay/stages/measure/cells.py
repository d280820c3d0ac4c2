"""One measurement set from those of its runs, which a cluster has timed on several nodes."""

from collections import ChainMap
from collections.abc import Sequence

from llama_assay.errors import StageError
from llama_assay.stages.measure.samples import Measurement, Round


def gathered(parts: Sequence[Measurement], names: Sequence[str]) -> Measurement:
    for name, part in zip(names, parts, strict=True):
        if part.method != parts[0].method:
            raise StageError(
                f"{names[0]} and {name} were timed in different ways ({parts[0].method_reason}; "
                f"{part.method_reason}); name one for all with mode"
            )
    longest = max(parts, key=lambda part: (len(part.rounds), not part.early))
    rounds = (
        Round(
            period=max(each.period for part in parts for each in part.rounds[: number + 1]),
            runs=tuple(
                part.rounds[number].runs[run] if part.rounds[number:] else None
                for run, part in enumerate(parts)
            ),
        )
        for number in range(len(longest.rounds))
    )
    return longest.model_copy(
        update={
            "periods": max((part.periods for part in parts), key=len),
            "rounds": tuple(rounds),
            "early": tuple(run for part in parts for run in part.early),
            "libraries": tuple(
                dict(ChainMap(*of_arm))
                for of_arm in zip(*(p.libraries for p in parts), strict=True)
            ),
            "nodes": tuple(part.periods[-1].host.name for part in parts),
        }
    )
