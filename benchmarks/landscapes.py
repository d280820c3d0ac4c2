"""Seeded stand-ins for a machine's settings, and tune's strategy on them.

Usage: landscapes.py [LANDSCAPES]
"""

import itertools
import sys

import numpy as np

from llama_assay.search.tune.strategy import Search

# Models, threads, micro-batches, attention, caches and repacking.
SHAPE = (3, 4, 3, 2, 2, 2)
NOISE, DRIFT = 0.03, 0.1
GRID_ROUNDS, ARMS, ROUNDS = 8, 5, 2


def landscape(chance, shape=SHAPE):
    """Log times: 8% from each setting, 4% from each pair of them, and 1% of each point's own."""
    logs = chance.normal(0, 0.01, shape)
    for size, spread in ((1, 0.08), (2, 0.04)):
        for axes in itertools.combinations(range(len(shape)), size):
            logs += chance.normal(0, spread, [n if a in axes else 1 for a, n in enumerate(shape)])
    return logs


def search(logs, chance):
    """With at most a quarter of the grid's samples. Returns the choice, and the share it took."""
    strategy, samples = Search(np.ones(logs.shape, bool), {"decode": logs.shape}), 0
    grid = GRID_ROUNDS * logs.size
    while (points := strategy.next_points(ARMS)) and samples + ARMS * ROUNDS <= grid / 4:
        noise = chance.normal(0, NOISE, (len(points), ROUNDS)) + chance.normal(0, DRIFT, ROUNDS)
        strategy.landscapes["decode"].add(points, np.exp(noise + [[logs[p]] for p in points]))
        samples += len(points) * ROUNDS
    return strategy.plainest([(0, 0.003)] * logs.ndim), samples / grid


def regret(seed, shape=SHAPE):
    logs = landscape(chance := np.random.default_rng(seed), shape)
    choice, share = search(logs, chance)
    return np.exp(logs[choice] - logs.min()) - 1, share


if __name__ == "__main__":
    regrets, shares = np.transpose([regret(seed) for seed in range(int((*sys.argv, 100)[1]))])
    print(f"within 2% of the best: {sum(regrets <= 0.02)} of {len(regrets)}")
    print(f"the worst: {max(regrets):.1%}; of the grid's samples: {np.mean(shares):.0%} on average")
