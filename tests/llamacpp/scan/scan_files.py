"""GGUF files and records for the scanner's tests."""

import math
import struct

import gguf
import numpy as np

from llama_assay.llamacpp.scan.header import Tensor
from llama_assay.llamacpp.scan.model import ScannedModel

SMALL = (
    ("token_embd.weight", "Q8_0", (256, 64)),
    ("blk.0.attn_norm.weight", "F32", (256,)),
    ("blk.0.attn_q.weight", "Q4_0", (256, 256)),
    ("blk.0.ffn_down.weight", "Q4_K", (512, 256)),
)
SMALL_BYTES = {"Q4_K": 73728, "Q4_0": 36864, "Q8_0": 17408, "F32": 1024}


def size_of(kind, shape):
    block, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    return math.prod(shape) // block * block_bytes


def write_gguf(path, tensors=SMALL, *, tokens=("a", "b"), alignment=None, **writer_options):
    writer = gguf.GGUFWriter(path, "llama", **writer_options)
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_token_list(list(tokens))
    writer.add_token_scores([0.5, 1.5])
    writer.add_bool("a.flag", True)
    writer.add_array("a.nest", [[1, 2], [3]])
    for name, kind, shape in tensors:
        raw = np.zeros(size_of(kind, shape), np.int8)
        writer.add_tensor(
            name, raw, raw_shape=shape[::-1], raw_dtype=gguf.GGMLQuantizationType[kind]
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def text(value):
    return struct.pack("<Q", len(value)) + value


def raw_gguf(*, version=3, keys=(), tensors=(), counts=None, data=0):
    """What gguf's writer refuses to write. A tensor is (name, shape, type id, offset)."""
    header = b"GGUF" + struct.pack("<IQQ", version, *(counts or (len(tensors), len(keys))))
    header += b"".join(keys)
    for name, shape, kind, offset in tensors:
        header += text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, offset)
    return header + bytes(-len(header) % 32 + data)


def record(*tensors, architecture="llama"):
    return ScannedModel(
        model="m.gguf",
        architecture=architecture,
        kind="model",
        version=3,
        byte_order="little",
        shards=1,
        header_bytes=0,
        transferred=0,
        tensors=tuple(
            Tensor(name=name, type=kind, shape=shape, bytes=size_of(kind, shape))
            for name, kind, shape in tensors
        ),
    )
