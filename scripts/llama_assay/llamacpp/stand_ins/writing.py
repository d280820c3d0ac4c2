"""Writing a blueprint as a GGUF."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import cast

import gguf
import numpy as np
from numpy.typing import NDArray

from llama_assay.llamacpp.scan.header import SIZES
from llama_assay.llamacpp.stand_ins.blueprint import Blueprint, Weights

_KINDS = gguf.TokenType
# A token for each byte, so that the tools that need text can read any.
_TOKENS = {"<unk>": _KINDS.UNKNOWN, "<s>": _KINDS.CONTROL, "</s>": _KINDS.CONTROL}
_TOKENS |= {f"<0x{byte:02X}>": _KINDS.BYTE for byte in range(256)} | {"\u2581": _KINDS.NORMAL}

Contents = Callable[[Weights], Iterable[NDArray[np.generic]]]


def write_gguf(path: Path, model: Blueprint, name: str, contents: Contents) -> None:
    writer = gguf.GGUFWriter(path, model.architecture)
    writer.add_name(name)
    for key, setting in model.settings.items():
        key, kind = f"{model.architecture}.{key}", gguf.GGUFValueType(setting.type)
        if not isinstance(setting.value, tuple):
            writer.add_key_value(key, setting.value, kind)
        elif setting.value:
            writer.add_key_value(key, setting.value, gguf.GGUFValueType.ARRAY, kind)
    if model.vocabulary >= len(_TOKENS):
        add_vocabulary(writer, model.vocabulary)
    else:
        writer.add_tokenizer_model("none")
        if "vocab_size" not in model.settings:
            writer.add_vocab_size(model.vocabulary)
    for each in model.tensors:
        # The package may be older than the type.
        stored_as = cast(gguf.GGMLQuantizationType, SIZES[each.type].id)
        writer.add_tensor_info(each.name, each.shape[::-1], np.dtype("f"), each.bytes, stored_as)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with path.open("ab") as file:
        for each in model.tensors:
            file.write(bytes(-file.tell() % gguf.GGUF_DEFAULT_ALIGNMENT))
            file.writelines(piece.data for piece in contents(each))
        file.write(bytes(-file.tell() % gguf.GGUF_DEFAULT_ALIGNMENT))


def add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    tokens = _TOKENS | {f"word{n}": _KINDS.NORMAL for n in range(size - len(_TOKENS))}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    writer.add_token_scores([0.0] * len(tokens))


def write_flat_imatrix(path: Path, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """The smallest types refuse to be made without an importance matrix."""
    writer = gguf.GGUFWriter(path, "")
    writer.add_type("imatrix")
    writer.add_array("imatrix.datasets", ["flat"])
    writer.add_uint32("imatrix.chunk_count", 1)
    writer.add_uint32("imatrix.chunk_size", 1)
    for name, shape in shapes.items():
        stack = (*shape[2:3], 1)[0]
        writer.add_tensor(f"{name}.in_sum2", np.ones((stack, shape[0]), np.float32))
        writer.add_tensor(f"{name}.counts", np.ones((stack, 1), np.float32))
    finish(writer)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
