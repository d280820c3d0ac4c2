"""Where a model's weights go, what would move more to a fast path, and what is not certain."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from llama_assay.llamacpp.fastpaths import BUFFERS, NEWEST, Backend, KernelPath, Placement
from llama_assay.llamacpp.fastpaths_cpu import Options, TargetCpu, is_on
from llama_assay.llamacpp.fastpaths_tensors import (
    EMBEDDING,
    OUTPUT_STAYS_PLAIN,
    has_tied_output,
    is_experts,
    is_multiplied,
    rank,
)
from llama_assay.llamacpp.scan.header import Tensor
from llama_assay.llamacpp.scan.model import ScannedModel

_WORTH_ADVICE = 0.05
_REMOVED_TYPES = {f"TYPE_{number}" for number in (4, 5, 31, 32, 33, 36, 37, 38)}


def is_language_model(scanned: ScannedModel) -> bool:
    return scanned.architecture != "clip" and scanned.kind not in ("adapter", "imatrix", "mmproj")


def place_weights(scanned: ScannedModel, backend: Backend) -> Iterator[tuple[Tensor, Placement]]:
    """Pick out the matmul weights, and offer each to the back end as the loader does."""
    tied = has_tied_output(scanned.architecture, {tensor.name for tensor in scanned.tensors})
    for tensor in scanned.loaded_tensors:
        output = tied and tensor.name == EMBEDDING and rank(tensor.shape) > 1
        if not (output or is_multiplied(tensor.name, tensor.shape)):
            continue
        if not (is_language_model(scanned) and tensor.known_type):
            yield tensor, Placement("unknown")
        elif output and scanned.architecture in OUTPUT_STAYS_PLAIN:
            yield tensor, Placement("neither", "used in place as the output")
        else:
            yield tensor, backend.place(tensor.type, tensor.shape, experts=is_experts(tensor.name))


def _share(scanned: ScannedModel, backend: Backend, *paths: str) -> float:
    placed = list(place_weights(scanned, backend))
    total = sum(weight.bytes for weight, _ in placed)
    return sum(weight.bytes for weight, at in placed if at.path in paths) / max(total, 1)


def build_advice(
    scanned: ScannedModel, cpu: TargetCpu, backend: Backend, options: Options
) -> Iterator[str]:
    rules = backend.rules
    kleidiai = _share(scanned, backend, "kleidiai")
    if cpu.machine == "aarch64" and not is_on(options, "GGML_CPU_KLEIDIAI", default=False):
        other = Backend(rules, cpu, {**options, "GGML_CPU_KLEIDIAI": True})
        if (share := _share(scanned, other, "kleidiai")) >= _WORTH_ADVICE:
            yield f"With GGML_CPU_KLEIDIAI=ON, {share:.0%} would reach KleidiAI."
    share = _share(scanned, Backend(NEWEST, cpu, options), "kleidiai")
    if share >= kleidiai + _WORTH_ADVICE:
        yield f"At commit {NEWEST.commit[:8]}, {share:.0%} would reach KleidiAI."
    for option in ("GGML_CPU_REPACK", "GGML_NATIVE"):
        share = _share(scanned, Backend(rules, cpu, {**options, option: True}), *BUFFERS)
        if share >= _share(scanned, backend, *BUFFERS) + _WORTH_ADVICE:
            yield f"With {option}=ON, {share:.0%} would reach a fast path."


def model_advice(
    scanned: ScannedModel, backend: Backend, placed: list[tuple[Tensor, Placement]]
) -> Iterator[str]:
    """What Q4_0 would change: of the small types, it alone has a fast path on every CPU."""
    total = max(sum(weight.bytes for weight, _ in placed), 1)
    gains: defaultdict[KernelPath, Counter[str]] = defaultdict(Counter)
    output: list[tuple[Tensor, KernelPath]] = []
    for weight, now in placed:
        then = backend.place("Q4_0", weight.shape, experts=is_experts(weight.name)).path
        better = then == "kleidiai" != now.path or (now.path == "neither" and then in BUFFERS)
        if not better or now.path == "unknown" or weight.shape[0] % 32 or now.why:
            continue
        if weight.name in (EMBEDDING, "output.weight"):
            output.append((weight, then))
        else:
            gains[then][weight.type] += weight.bytes
    names = {"amx": "AMX", "kleidiai": "KleidiAI", "repack": "the repacked kernels"}
    for path, types in gains.items():
        if (share := types.total() / total) >= _WORTH_ADVICE:
            yield (
                f"{share:.0%} ({', '.join(kind for kind, _ in types.most_common())}) would reach "
                f"{names[path]} as Q4_0. Quantize from the original weights, "
                "then measure speed and quality."
            )
    for weight, path in output:
        if (share := weight.bytes / total) >= _WORTH_ADVICE and scanned.is_quantized:
            name = weight.name.removesuffix(".weight")
            yield (
                f"The output matrix ({weight.type}, {share:.0%}) would reach {names[path]} as "
                f"Q4_0. To see what that costs in quality, give llama-assay fix the original "
                f"weights and --tensor-type {name}=Q4_0."
            )


def caveats(scanned: ScannedModel, cpu: TargetCpu, backend: Backend) -> Iterator[str]:
    types = scanned.bytes_by_type.keys()
    features = backend.kleidiai_features
    if not cpu.has_rules:
        yield f"There are no rules for {cpu.machine}, only for x86_64 and aarch64."
    if not is_language_model(scanned):
        yield "This is a projector, an adapter or an imatrix, to which the rules do not apply."
    if scanned.byte_order == "big" and cpu.has_rules:
        yield f"The file is big-endian, and llama.cpp on {cpu.machine} will not load it."
    if removed := sorted(types & _REMOVED_TYPES):
        yield f"ggml has dropped {', '.join(removed)}, so llama.cpp will not load this file."
    if unknown := sorted({tensor.type for tensor in scanned.tensors if not tensor.known_type}):
        yield (
            f"The gguf package does not know {', '.join(unknown)}; "
            "sizes are estimated from the gaps between tensors."
        )
    if len(scanned.loaded_tensors) < len(scanned.tensors):
        yield "Layers for multi-token prediction are left out: llama.cpp skips them by default."
    if "F16" in types and "sme2" in features:
        yield "F16 has no buffer of its own, but KleidiAI may multiply batches of it with SME2."
    if backend.rules.mistakes_sme_for_sme2 and "sme" in features and "sme2" not in cpu.features:
        yield "With SME enabled, this commit runs SME2 kernels on this CPU and dies of SIGILL."
