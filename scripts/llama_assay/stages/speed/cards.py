"""What a GPU's own readings say about the rounds that it has run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from llama_assay.stages.measure.samples import RunResult
from llama_assay.system.cards import CardReading
from llama_assay.text import some_of


def conditions(results: Sequence[RunResult]) -> Iterator[str]:
    by_card = defaultdict[str, list[CardReading]](list)
    for reading in (reading for result in results for reading in result.cards):
        by_card[reading.card].append(reading)
    for number, own in enumerate(by_card.values(), 1):
        spans = (_span((r.megahertz for r in own), "MHz"), _span((r.celsius for r in own), "°C"))
        if told := " and ".join(filter(None, spans)):
            yield f"Card{f' {number}' if len(by_card) > 1 else ''}: {told} during the rounds."


def warnings(results: Sequence[RunResult]) -> Iterator[str]:
    reasons = [{why for card in result.cards for why in card.throttled_by} for result in results]
    if count := sum(map(bool, reasons)):
        why = some_of(sorted(set().union(*reasons)))
        yield f"throttling: the GPU was held back by {why} in {count} of {len(results)} rounds"
    if count := sum(any(card.used_by_others for card in result.cards) for result in results):
        yield f"contention: others were using the GPU before {count} of {len(results)} rounds"


def _span(values: Iterable[float | None], unit: str) -> str:
    known = sorted(value for value in values if value is not None)
    ends = dict.fromkeys(f"{value:,.0f}" for value in (*known[:1], *known[-1:]))
    return f"{' to '.join(ends)} {unit}" if known else ""
