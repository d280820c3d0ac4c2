"""Time a scan against gguf.GGUFReader on a header with a vocabulary of 150,000 tokens.

Both are timed by CPU time in this one process. Exits 1 if they disagree about a tensor, or if the
scan is under 30 times as fast.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gguf
import numpy as np

from llama_assay.llamacpp.scan.model import scan_model

TOKENS = 150_000
TENSORS = 340
REQUIRED_RATIO = 30

Table = list[tuple[str, str, int]]


def write_model(path: Path) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list([f"token{number}" for number in range(TOKENS)])
    writer.add_token_types([1] * TOKENS)
    writer.add_token_merges([f"to ken{number}" for number in range(TOKENS)])
    for number in range(TENSORS):
        blocks = np.zeros((8, 18), np.uint8)
        writer.add_tensor(
            f"blk.{number}.ffn_up.weight", blocks, raw_dtype=gguf.GGMLQuantizationType.Q4_0
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def by_scan(path: Path) -> Table:
    return [(t.name, t.type, t.bytes) for t in scan_model(path).tensors]


def by_reader(path: Path) -> Table:
    return [(t.name, t.tensor_type.name, t.n_bytes) for t in gguf.GGUFReader(path).tensors]


def timed(read: Callable[[Path], Table], path: Path) -> tuple[float, Table]:
    start = time.process_time()
    table = read(path)
    return time.process_time() - start, table


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.gguf"
        write_model(path)
        header = scan_model(path).header_bytes
        scans = [timed(by_scan, path) for _ in range(5)]
        theirs, expected = timed(by_reader, path)
    ours = statistics.median(seconds for seconds, _ in scans)
    same = all(table == expected for _, table in scans)
    print(f"header      {header / 2**20:.1f} MiB, {TOKENS:,} tokens, {TENSORS} tensors")
    print(f"GGUFReader  {theirs:.3f} s of CPU (one run)")
    print(f"scan        {ours:.3f} s of CPU (median of {len(scans)})")
    print(f"ratio       {theirs / ours:.0f}x, tensors {'the same' if same else 'DIFFERENT'}")
    return 0 if same and theirs / ours >= REQUIRED_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
