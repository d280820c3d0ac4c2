"""Compare a prediction with the buffers of a real load."""

from typing import Literal

from llama_assay.llamacpp.buffers import PLAIN_BUFFERS, ROUNDING_BYTES, Load, model_loads
from llama_assay.llamacpp.fastpaths import BUFFERS, FastPath
from llama_assay.llamacpp.scan.prediction import Prediction
from llama_assay.records import Record

Status = Literal["confirmed", "contradicted", "undetermined"]

_ALIGNMENT = 64
_LOOSE = 1.15


class BufferCheck(Record):
    buffer: str
    predicted: int
    """The bytes that the tensors have in the file."""
    low: int
    high: int
    """What the log may show for them, after packing, alignment and rounding.

    `CPU` alone may exceed `high` and contradict nothing, since a mapping can span other tensors.
    """
    loaded: int

    @property
    def agrees(self) -> bool:
        return self.low <= self.loaded <= self.high


class Verification(Record):
    status: Status
    reason: str
    buffers: tuple[BufferCheck, ...] = ()


def verify(prediction: Prediction, verbose_log: str) -> Verification:
    """This shows where the weights were put; only a trace shows which kernel was entered."""
    loads = model_loads(verbose_log)
    if not loads:
        return Verification(
            status="undetermined", reason="the log has no model buffer sizes; load with -v"
        )
    loads = [load for load in loads if load.tensors in (None, prediction.tensors)]
    if not loads:
        return Verification(
            status="undetermined",
            reason=f"the log loads no model of {prediction.tensors} tensors, as this one has",
        )
    load = loads[-1]
    fast = [_fast_check(prediction, load, path) for path in BUFFERS]
    fast = [check for check in fast if check.predicted or check.loaded]
    plain = _plain_check(prediction, load)
    if any(other.bytes != load.bytes for other in loads):
        status: Status = "undetermined"
        reason = "the log holds several loads, and they differ"
    else:
        status, reason = _judge(prediction, load, fast, plain)
    return Verification(status=status, reason=reason, buffers=(*fast, plain))


def _fast_check(prediction: Prediction, load: Load, path: FastPath) -> BufferCheck:
    name = BUFFERS[path]
    routes = [route for route in prediction.routes if route.path == path]
    rounding = load.lines[name] * ROUNDING_BYTES
    return BufferCheck(
        buffer=name,
        predicted=sum(route.bytes for route in routes),
        low=max(sum(route.buffer_low for route in routes) - rounding, 0),
        high=sum(route.buffer_high + route.tensors * _ALIGNMENT for route in routes) + rounding,
        loaded=load.bytes[name],
    )


def _plain_check(prediction: Prediction, load: Load) -> BufferCheck:
    rounding = sum(load.lines[name] for name in PLAIN_BUFFERS) * ROUNDING_BYTES
    return BufferCheck(
        buffer="CPU",
        predicted=prediction.plain_bytes,
        low=max(prediction.plain_bytes - rounding, 0),
        high=prediction.plain_bytes + prediction.tensors * _ALIGNMENT + rounding,
        loaded=sum(load.bytes[name] for name in PLAIN_BUFFERS),
    )


def _judge(
    prediction: Prediction, load: Load, fast: list[BufferCheck], plain: BufferCheck
) -> tuple[Status, str]:
    known = {*PLAIN_BUFFERS, *BUFFERS.values()}
    if others := sorted(name for name, size in load.bytes.items() if size and name not in known):
        return "undetermined", f"weights went to {', '.join(others)}; the prediction is for the CPU"
    if any(route.path == "unknown" for route in prediction.routes):
        return "undetermined", "no path was predicted for this model on this CPU"

    # A mapped buffer may span tensors that were copied out of it, so it can only be too small.
    wrong = [check for check in fast if not check.agrees]
    if plain.loaded < plain.low:
        wrong.append(plain)
    if wrong:
        sizes = "; ".join(_describe(check) for check in wrong)
        if all(check.loaded < check.low for check in wrong):
            missing = sum(check.low - check.loaded for check in wrong)
            if missing <= load.unused_bytes:
                return "undetermined", f"llama.cpp skipped {_mib(load.unused_bytes)}: {sizes}"
            rounding = load.lines.total() * ROUNDING_BYTES
            if load.bytes.total() + rounding < prediction.tensor_bytes:
                return "undetermined", f"the log accounts for only a part of the model: {sizes}"
        return "contradicted", sizes

    sizes = "; ".join(_describe(check) for check in fast)
    # Where packing leaves a size open, an exact remainder is what pins the prediction down.
    if not plain.agrees and any(check.high > check.low * _LOOSE for check in fast):
        return "undetermined", f"once packed, other weights could have this size too: {sizes}"
    return "confirmed", sizes or "no weight is in a fast buffer, as predicted"


def _describe(check: BufferCheck) -> str:
    return f"{check.buffer} holds {_mib(check.loaded)} for {_mib(check.predicted)} predicted"


def _mib(size: int) -> str:
    return f"{size / 2**20:.2f} MiB"
