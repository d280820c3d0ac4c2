"""The order of the arms in each round."""

import itertools
import random
from collections.abc import Iterator


def williams(arms: int) -> list[tuple[int, ...]]:
    """Rows in which each arm has each position, and follows each other arm, equally often."""
    first = [(step + 1) // 2 if step % 2 else -(step // 2) for step in range(arms)]
    rows = [tuple((arm + shift) % arms for arm in first) for shift in range(arms)]
    return rows + [row[::-1] for row in rows] if arms % 2 else rows


def orders(arms: int, seed: int) -> Iterator[tuple[int, ...]]:
    """Whole Williams designs, without end.

    Each row is followed by its mirror image, so after any even number of rounds every arm has
    run before every other as often as after it, even if the last design is not complete.
    """
    chance = random.Random(seed)
    while True:
        labels = chance.sample(range(arms), arms)
        rows = sorted({min(row, row[::-1]) for row in williams(arms)})
        chance.shuffle(rows)
        mirrored = (chance.sample([row, row[::-1]], 2) for row in rows)
        for row in itertools.chain.from_iterable(mirrored):
            yield tuple(labels[arm] for arm in row)
