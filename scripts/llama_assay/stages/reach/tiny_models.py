"""Random models of every type that a commit can quantize to, made one by one as they are needed."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from llama_assay.llamacpp import building
from llama_assay.plan.context import Context
from llama_assay.stages.model.random_llama import write_flat_imatrix, write_model
from llama_assay.system import environment
from llama_assay.system.process import Command

_EXPERTS = 4


@dataclass(frozen=True)
class TinyModel:
    title: str
    path: Path
    hinted: bool
    """Whether the change names its type, or else it is the first."""


def tiny_models(quantizer: Path, change: str, context: Context) -> Iterator[TinyModel]:
    """Dense and with experts. The types that the text of the change names come first."""
    folder = context.empty_folder()
    env = environment.for_arm(folder)
    offered = building.quantization_types(context.ask(Command((str(quantizer),), env)).output)
    words = change.lower()
    hints = [kind for kind in offered if kind.lower().removesuffix("_moe") in words] or offered[:1]
    rest = [kind for kind in offered if kind not in hints]
    for experts in (0, _EXPERTS):
        shapes = write_model(folder / f"{experts}.gguf", 0, experts)
        write_flat_imatrix(folder / f"{experts}.imatrix.gguf", shapes)
    for kinds in (hints, rest):
        for kind, experts in ((kind, experts) for experts in (0, _EXPERTS) for kind in kinds):
            path = folder / f"{kind}{'-experts' if experts else ''}.gguf"
            options = ("--pure", "--imatrix", f"{experts}.imatrix.gguf", f"{experts}.gguf")
            argv = (str(quantizer), *options, path.name, kind, str(context.threads))
            if (made := context.ask(Command(argv, env, folder))).fault:
                context.log.note(made.describe(f"for {path.name}, {quantizer.name}"))
                continue
            yield TinyModel(
                f"a tiny {kind} model{' with experts' if experts else ''}", path, kinds is hints
            )
