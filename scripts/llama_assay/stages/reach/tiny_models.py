"""Random models of the types that may reach a change, made one by one as they are needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from llama_assay.llamacpp import building
from llama_assay.plan.context import Context
from llama_assay.stages.model.random_llama import write_flat_imatrix, write_model
from llama_assay.system import environment
from llama_assay.system.process import Command

_EXPERTS, _MOST_TYPES = 4, 3


@dataclass(frozen=True)
class TinyModel:
    title: str
    path: Path


def tiny_models(
    quantizer: Path, change: str, types: Sequence[str], context: Context
) -> Iterator[TinyModel]:
    """Dense and with experts, in the types that the text of the change names, and then in these."""
    folder = context.empty_folder()
    env = environment.for_arm(folder)
    offered = building.quantization_types(context.ask(Command((str(quantizer),), env)).output)
    words, by_name = change.lower(), {kind.lower().removesuffix("_moe"): kind for kind in offered}
    wanted = [*(name for name in by_name if name in words), *map(str.lower, types)]
    kinds = list(dict.fromkeys(by_name[name] for name in wanted if name in by_name)) or offered[:1]
    for experts in (0, _EXPERTS):
        shapes = write_model(folder / f"{experts}.gguf", 0, experts)
        write_flat_imatrix(folder / f"{experts}.imatrix.gguf", shapes)
        for kind in kinds[:_MOST_TYPES]:
            path = folder / f"{kind}{'-experts' if experts else ''}.gguf"
            options = ("--pure", "--imatrix", f"{experts}.imatrix.gguf", f"{experts}.gguf")
            argv = (str(quantizer), *options, path.name, kind, str(context.threads))
            if (made := context.ask(Command(argv, env, folder))).fault:
                context.log.note(made.describe(f"for {path.name}, {quantizer.name}"))
                continue
            yield TinyModel(f"a tiny {kind} model{' with experts' if experts else ''}", path)
