"""Scan one model, over all its shards, into a record that outlives the file."""

from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Literal

from llama_assay.errors import InputError
from llama_assay.llamacpp.building import shard_name, split_shards
from llama_assay.llamacpp.scan.cursor import LocalStream
from llama_assay.llamacpp.scan.header import MAX_TENSORS, Header, Tensor, read_header
from llama_assay.llamacpp.scan.hub import hub_models, open_on_hub
from llama_assay.llamacpp.scan.references import (
    HubPath,
    LocalFile,
    Reference,
    label,
    models_among,
    parse_reference,
)
from llama_assay.llamacpp.scan.remote import RemoteStream
from llama_assay.records import Record

_UNQUANTIZED = {"F64", "F32", "F16", "BF16", "I8", "I16", "I32", "I64"}


class ScannedModel(Record):
    model: str
    architecture: str
    kind: str
    """The header's `general.type`: a model, an adapter, a projector, an imatrix."""
    version: int
    byte_order: Literal["little", "big"]
    shards: int
    header_bytes: int
    transferred: int
    """Bytes received over the network; 0 for a local file."""
    tensors: tuple[Tensor, ...]

    @property
    def bytes_by_type(self) -> dict[str, int]:
        """Largest first."""
        sizes: Counter[str] = Counter()
        for tensor in self.tensors:
            sizes[tensor.type] += tensor.bytes
        return dict(sizes.most_common())

    @property
    def tensor_bytes(self) -> int:
        return sum(tensor.bytes for tensor in self.tensors)

    @property
    def loaded_tensors(self) -> tuple[Tensor, ...]:
        """Without the layers for multi-token prediction, unless the file has no others."""
        layers = [".".join(tensor.name.split(".")[:2]) for tensor in self.tensors]
        skipped = {n for n, t in zip(layers, self.tensors, strict=True) if ".nextn." in t.name}
        pairs = zip(layers, self.tensors, strict=True)
        return tuple(t for layer, t in pairs if layer not in skipped or "blk.0" in skipped)

    @property
    def quantized_types(self) -> tuple[str, ...]:
        """An unknown type counts, so that it is not quantized again by mistake."""
        return tuple(kind for kind in self.bytes_by_type if kind not in _UNQUANTIZED)

    @property
    def is_quantized(self) -> bool:
        return bool(self.quantized_types)


class ScanError(InputError):
    def __init__(self, model: str, cause: str, transferred: int = 0) -> None:
        super().__init__(f"{model}: {cause}")
        self.model = model
        self.cause = cause
        self.transferred = transferred


def scan_model(reference: str | Path) -> ScannedModel:
    """Any shard stands for its whole model, and a repository or folder for its only model."""
    scan, model = _Scan(), only_model(str(reference))
    try:
        return scan.run(model)
    except InputError as error:
        raise ScanError(label(model), str(error), scan.transferred) from None


def model_headers(reference: str) -> tuple[str, list[Header]]:
    """Its name, and each shard's header with its settings."""
    model = only_model(reference)
    try:
        return label(model), _Scan(alone=True).headers(model)
    except InputError as error:
        raise ScanError(label(model), str(error)) from None


def only_model(reference: str) -> str:
    if len(models := expand(reference)) > 1:
        raise ScanError(
            label(reference), f"holds {len(models)} models; name one, such as {models[0]}"
        )
    return models[0]


def expand(text: str) -> list[str]:
    """The models in a repository or a folder; any other reference stands for itself."""
    try:
        reference = parse_reference(text)
        if isinstance(reference, HubPath) and not reference.is_file:
            return [str(model) for model in hub_models(reference)]
        if isinstance(reference, LocalFile) and (folder := Path(reference.path)).is_dir():
            if models := models_among([str(path) for path in folder.iterdir()]):
                return models
            raise InputError("the folder holds no .gguf file")
    except InputError as error:
        raise ScanError(label(text), str(error)) from None
    except OSError as error:
        raise ScanError(label(text), f"cannot be opened: {error.strerror}") from None
    return [text]


class _Scan:
    def __init__(self, *, alone: bool = False) -> None:
        self.transferred, self._alone = 0, alone

    def headers(self, text: str) -> list[Header]:
        headers = self._headers(parse_reference(text))
        first = headers[0]
        tensors = tuple(tensor for header in headers for tensor in header.tensors)
        for name, times in Counter(tensor.name for tensor in tensors).most_common(1):
            if times > 1:
                raise InputError(f"corrupt header: tensor {name!r} is listed {times} times")
        promised = first.numbers.get("split.tensors.count", len(tensors))
        if len(headers) > 1 and promised != len(tensors):
            raise InputError(
                f"the shards hold {len(tensors)} tensors and the first promises {promised}; "
                "they may come from different models"
            )
        return headers

    def run(self, text: str) -> ScannedModel:
        first = (headers := self.headers(text))[0]
        return ScannedModel(
            model=label(text),
            architecture=first.texts.get("general.architecture", ""),
            kind=first.texts.get("general.type", "model"),
            version=first.version,
            byte_order=first.byte_order,
            shards=len(headers),
            header_bytes=sum(header.length for header in headers),
            transferred=self.transferred,
            tensors=tuple(tensor for header in headers for tensor in header.tensors),
        )

    def _headers(self, reference: Reference) -> list[Header]:
        given = self._header(reference)
        count = given.numbers.get("split.count", 1)
        if count <= 1:
            return [given]
        paths = split_shards(reference.path)
        if len(paths) != count:
            raise InputError(
                f"one of {count} shards, but the others cannot be found from its name; "
                f"name them like {shard_name('model', 1, count)}"
            )
        headers = []
        tensors = 0
        for number, path in enumerate(paths, 1):
            where = f"shard {number} of {count} ({label(Path(path).name)})"
            try:
                header = given if path == reference.path else self._header(reference.at(path))
            except InputError as error:
                raise InputError(f"{where} is missing or unreadable: {error}") from None
            place = header.numbers.get("split.no"), header.numbers.get("split.count")
            if place != (number - 1, count):
                raise InputError(f"{where} is not that shard, by its own header")
            tensors += len(header.tensors)
            if tensors > MAX_TENSORS:
                raise InputError(f"the shards hold over {MAX_TENSORS:,} tensors, the limit")
            headers.append(header)
        return headers

    def _header(self, reference: Reference) -> Header:
        with closing(_open(reference)) as stream:
            try:
                return read_header(stream, alone=self._alone)
            finally:
                self.transferred += stream.transferred


def _open(reference: Reference) -> LocalStream | RemoteStream:
    if isinstance(reference, LocalFile):
        return LocalStream(Path(reference.path))
    if isinstance(reference, HubPath):
        return open_on_hub(reference)
    return RemoteStream(reference.url)
