"""Predict which kernels a scanned model's matmul weights reach."""

from collections import defaultdict
from typing import Literal

from llama_assay.llamacpp.fastpaths import BUFFERS, NEWEST, Backend, KernelPath, Placement, rules_at
from llama_assay.llamacpp.fastpaths_cpu import Options, TargetCpu
from llama_assay.llamacpp.fastpaths_tensors import EMBEDDING, rank
from llama_assay.llamacpp.scan.header import Tensor
from llama_assay.llamacpp.scan.model import ScannedModel
from llama_assay.llamacpp.scan.placement import build_advice, caveats, model_advice, place_weights
from llama_assay.records import Record

Evidence = Literal["observed", "inferred"]


class Route(Record):
    """The matmul weights of one type that take one path."""

    type: str
    path: KernelPath
    evidence: Evidence
    why: str
    tensors: int
    bytes: int
    buffer_low: int
    buffer_high: int


class Prediction(Record):
    model: str
    cpu: TargetCpu
    commit: str
    rules_commit: str
    """The commit whose rules were used: the newest known one, if `commit` is not known."""
    tensors: int
    tensor_bytes: int
    routes: tuple[Route, ...]
    plain_bytes: int
    """Of all tensors that stay in an ordinary buffer, matmul weights or not."""
    advice: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def matmul_bytes(self) -> int:
        return sum(route.bytes for route in self.routes)

    @property
    def evidence(self) -> Evidence:
        seen = self.routes and all(route.evidence == "observed" for route in self.routes)
        return "observed" if seen else "inferred"

    def share(self, path: KernelPath) -> float:
        """Of the matmul weights, by their bytes in the file."""
        on_path = sum(route.bytes for route in self.routes if route.path == path)
        return on_path / max(self.matmul_bytes, 1)


def predict(
    scanned: ScannedModel,
    cpu: TargetCpu,
    commit: str = NEWEST.commit,
    options: Options | None = None,
    *,
    patched: bool = False,
) -> Prediction:
    """An option that is not in `options` has llama.cpp's default, so KleidiAI is off."""
    options = options or {}
    rules = rules_at(commit)
    backend = Backend(rules or NEWEST, cpu, options)
    placed = list(place_weights(scanned, backend))
    routes = _routes(placed, backend, as_read=rules is not None and not patched)
    moved = sum(w.bytes for w, at in placed if at.path in BUFFERS and w.name != EMBEDDING)

    notes = list(caveats(scanned, cpu, backend))
    if rules is None:
        notes.append(f"This commit's rules are not known; inferred from {NEWEST.commit[:8]}.")
    if patched:
        notes.append("The rules are those of the unpatched commit.")
    return Prediction(
        model=scanned.model,
        cpu=cpu,
        commit=commit,
        rules_commit=backend.rules.commit,
        tensors=len(scanned.tensors),
        tensor_bytes=scanned.tensor_bytes,
        routes=routes,
        plain_bytes=sum(tensor.bytes for tensor in scanned.loaded_tensors) - moved,
        advice=(
            *build_advice(scanned, cpu, backend, options),
            *model_advice(scanned, backend, placed),
        ),
        notes=tuple(notes),
    )


def _routes(
    placed: list[tuple[Tensor, Placement]], backend: Backend, *, as_read: bool
) -> tuple[Route, ...]:
    groups: defaultdict[tuple[str, Placement], list[Tensor]] = defaultdict(list)
    for weight, placement in placed:
        groups[weight.type, placement].append(weight)
    routes = []
    for (kind, (path, why)), weights in groups.items():
        ranges = [backend.buffer_range(path, kind, w.shape, w.bytes) for w in weights]
        # A type that was seen as a matrix was not thereby seen as a stack of experts.
        seen = backend.was_seen(kind, path) and all(rank(w.shape) == 2 for w in weights)
        routes.append(
            Route(
                type=kind,
                path=path,
                evidence="observed" if as_read and seen and not why else "inferred",
                why=why,
                tensors=len(weights),
                bytes=sum(weight.bytes for weight in weights),
                buffer_low=sum(low for low, _ in ranges),
                buffer_high=sum(high for _, high in ranges),
            )
        )
    return tuple(sorted(routes, key=lambda route: -route.bytes))
