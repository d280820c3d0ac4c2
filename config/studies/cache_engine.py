"""A toy engine for cache-budget.yaml: it unpacks experts, and keeps CACHE_MB of them unpacked."""

import functools
import os
import random
import time
import zlib

EXPERTS, EXPERT_BYTES, LAYERS, TOKENS = 32, 2**18, 8, 30

chance = random.Random(0)
packed = [
    zlib.compress(chance.randbytes(EXPERT_BYTES // 2).hex().encode(), 1) for _ in range(EXPERTS)
]
budget = int(os.environ.get("CACHE_MB", "4"))


@functools.lru_cache(maxsize=budget * 2**20 // EXPERT_BYTES)
def expert(number: int) -> bytes:
    return zlib.decompress(packed[number])


checksum, began = 0, time.perf_counter()
for _ in range(TOKENS):
    # Each layer has experts of its own, so a cache smaller than one token's need never hits.
    for layer in range(LAYERS):
        checksum = zlib.crc32(
            expert(layer + LAYERS * chance.randrange(EXPERTS // LAYERS)), checksum
        )
speed = TOKENS / (time.perf_counter() - began)

cache = expert.cache_info()
print(f"the cache holds {budget} MB" if budget else "the cache is off")
print(f"hits={cache.hits} evictions={cache.misses - cache.currsize if budget else 0}")
print(f"checksum={checksum:08x} speed={speed:.2f}")
