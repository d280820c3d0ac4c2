import os
import random
import struct
import tracemalloc

import gguf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scan_files import SMALL, SMALL_BYTES, raw_gguf, text, write_gguf

from llama_assay.errors import InputError
from llama_assay.llamacpp.scan.header import read_header
from llama_assay.llamacpp.scan.model import ScannedModel, scan_model


class Pieces:
    def __init__(self, data, step=1 << 16, *, sized=True):
        self.size = len(data) if sized else None
        self._pieces = (data[at : at + step] for at in range(0, len(data), step))

    def read(self):
        return next(self._pieces, b"")


@st.composite
def tensor_tables(draw):
    names = draw(st.lists(st.text(min_size=1, max_size=12), max_size=5, unique=True))
    table = []
    for name in names:
        kind = draw(st.sampled_from(list(gguf.GGML_QUANT_SIZES)))
        first, *rest = draw(st.lists(st.integers(1, 3), min_size=1, max_size=4))
        table.append((name, kind.name, (first * gguf.GGML_QUANT_SIZES[kind][0], *rest)))
    return table


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    table=tensor_tables(),
    tokens=st.lists(st.text(max_size=20), min_size=1, max_size=20),
    order=st.sampled_from(gguf.GGUFEndian),
    alignment=st.sampled_from([None, 8, 256]),
    step=st.integers(1, 200),
)
def test_agrees_with_the_gguf_package(tmp_path_factory, table, tokens, order, alignment, step):
    path = tmp_path_factory.mktemp("gguf") / "m.gguf"
    write_gguf(path, table, tokens=tokens, endianess=order, alignment=alignment)
    header = read_header(Pieces(path.read_bytes(), step))
    assert header.byte_order == order.name.lower()
    assert [(t.name, t.type, t.shape) for t in header.tensors] == table
    assert [t.bytes for t in header.tensors] == [t.n_bytes for t in gguf.GGUFReader(path).tensors]


def test_a_scan_survives_json(small):
    scanned = scan_model(small)
    assert scanned.bytes_by_type == SMALL_BYTES
    assert ScannedModel.model_validate_json(scanned.model_dump_json()) == scanned


@pytest.mark.parametrize(("kind", "quantized"), [("BF16", False), ("F32", False), ("Q8_0", True)])
def test_tells_whether_a_model_is_quantized(tmp_path, kind, quantized):
    path = write_gguf(tmp_path / "m.gguf", [("w", kind, (32, 2))])
    assert scan_model(path).is_quantized is quantized


def test_version_2_and_unknown_types():
    tensors = [(b"a", (32, 2), 200, 0), (b"b", (8,), 0, 96), (b"c", (32, 2), 201, 128)]
    header = read_header(Pieces(raw_gguf(version=2, tensors=tensors, data=192)))
    assert header.version == 2
    assert [(t.type, t.bytes) for t in header.tensors] == [
        ("TYPE_200", 96),
        ("F32", 32),
        ("TYPE_201", 64),
    ]


def test_types_that_are_newer_than_the_gguf_package():
    tensors = [(b"a", (64, 16), 42, 0), (b"b", (32, 2), 43, 288)]
    header = read_header(Pieces(raw_gguf(tensors=tensors, data=352)))
    assert [(t.type, t.bytes) for t in header.tensors] == [("Q2_0", 288), ("F8_E4M3", 64)]


@pytest.mark.parametrize("kind", [42, 200])
def test_a_file_that_ends_in_its_last_tensor_is_truncated(tmp_path, kind):
    tensors = [(b"a", (64, 64), kind, 0), (b"b", (64, 64), kind, 1152)]
    (path := tmp_path / "m.gguf").write_bytes(raw_gguf(tensors=tensors, data=2200))
    with pytest.raises(InputError, match="truncated"):
        scan_model(path)


def array(kind, count):
    return text(b"k") + struct.pack("<IIQ", 9, kind, count)


BAD = {
    "empty": b"",
    "HTML": b"\n<!DOCTYPE html><html>Not found</html>",
    "LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "safetensors": struct.pack("<Q", 123) + b'{"a":1}',
    "JSON": b'{"error": "no"}',
    "not a GGUF": b"PK\x03\x04",
    "version 1": raw_gguf(version=1),
    "tensors, and the limit": raw_gguf(counts=(1 << 60, 0)),
    "metadata keys, and the limit": raw_gguf(counts=(0, 1 << 60)),
    "bytes in a key": raw_gguf(keys=[struct.pack("<Q", 1 << 40)]),
    "strings, and the limit": raw_gguf(keys=[array(8, 1 << 50)]),
    "limit is 256 MiB": raw_gguf(keys=[array(8, 1) + struct.pack("<Q", (1 << 64) - 1)]),
    "claims to run to byte": raw_gguf(keys=[array(6, 1 << 40)]),
    "arrays inside arrays": raw_gguf(keys=[array(9, 1) + struct.pack("<IQ", 9, 1) * 9]),
    "unknown value type 77": raw_gguf(keys=[text(b"k") + struct.pack("<I", 77)]),
    "power of two": raw_gguf(keys=[text(b"general.alignment") + struct.pack("<II", 4, 0)]),
    "5 dimensions": raw_gguf(tensors=[(b"a", (1,) * 5, 0, 0)]),
    "claims the shape": raw_gguf(tensors=[(b"a", (1 << 40, 1 << 40), 0, 0)]),
    "no multiple of 32": raw_gguf(tensors=[(b"a", (31,), 2, 0)], data=32),
    "listed 2 times": raw_gguf(tensors=[(b"a", (8,), 0, 0)] * 2, data=32),
    "truncated: the tensors need": raw_gguf(tensors=[(b"a", (8,), 0, 0)], data=31),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_named_for_what_it_is(tmp_path, monkeypatch, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.gguf").write_bytes(BAD[cause])
    with pytest.raises(InputError, match=rf"^m\.gguf: .*{cause}"):
        scan_model("m.gguf")


def test_what_is_no_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in (("pipe", "regular"), ("gone", "no such file"), ("", "holds no .gguf")):
        with pytest.raises(InputError, match=cause):
            scan_model(tmp_path / name)


@pytest.mark.parametrize("sized", [True, False])
def test_every_cut_of_the_header_is_truncated(small, sized):
    data = small.read_bytes()
    for length in range(1, scan_model(small).header_bytes):
        with pytest.raises(InputError, match="truncated"):
            read_header(Pieces(data[:length], 50, sized=sized))


def test_memory_does_not_grow_with_the_header(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", tokens=["x" * 20_000] * 1500)
    scan_model(path)
    tracemalloc.start()
    scanned = scan_model(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scanned.header_bytes > 30e6
    assert peak < 2e6


def test_a_damaged_header_is_read_or_refused(small):
    data, length = small.read_bytes(), scan_model(small).header_bytes
    rng = random.Random(0)
    refused = 0
    for _ in range(1000):
        damaged = bytearray(data)
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(length)] = rng.choice([0, 1, 255, rng.randrange(256)])
        try:
            header = read_header(Pieces(bytes(damaged)))
        except InputError:
            refused += 1
        else:
            assert all(0 <= tensor.bytes <= len(data) for tensor in header.tensors)
    assert 100 < refused < 1000


@pytest.fixture
def shards(tmp_path):
    write_gguf(tmp_path / "m.gguf", split_max_tensors=2, small_first_shard=True)
    return sorted(tmp_path.iterdir())


def test_any_shard_stands_for_the_model(shards):
    for reference in (*shards, shards[0].parent):
        scanned = scan_model(reference)
        assert (scanned.shards, scanned.architecture) == (3, "llama")
        assert [tensor.name for tensor in scanned.tensors] == [name for name, _, _ in SMALL]


def test_a_missing_or_misplaced_shard(shards):
    shards[1].unlink()
    with pytest.raises(InputError, match=r"shard 2 of 3 \(m-00002-of-00003.gguf\) is missing"):
        scan_model(shards[0])
    shards[1].write_bytes(shards[2].read_bytes())
    with pytest.raises(InputError, match=r"shard 2 of 3 .* is not that shard"):
        scan_model(shards[0])
    with pytest.raises(InputError, match="one of 3 shards"):
        scan_model(shards[0].rename(shards[0].with_name("renamed.gguf")))
