"""Functions' names, from their symbols."""

from collections.abc import Sequence

from llama_assay.system.native import os_side


def readable(names: Sequence[str]) -> list[str]:
    """C++ names without their parameters. A suffix such as .part.0 marks a function of its own."""
    stems = [name.partition(".")[0] for name in names]
    if any(stem.startswith("_Z") for stem in stems):
        stems = os_side.demangled(stems)
    return [
        stem + "".join(name.partition(".")[1:]) for stem, name in zip(stems, names, strict=True)
    ]
