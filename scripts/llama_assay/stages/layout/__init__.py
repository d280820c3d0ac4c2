"""A build's CPU kernels, linked again at other addresses.

Any patch moves the code behind it, and that alone can make an operation a fifth slower. So the
rounds go through all four places that a function can have in a cache line.
"""

from typing import Literal

from llama_assay.plan.inputs import BuildUse
from llama_assay.stages.build import BuildRecipe
from llama_assay.store.keys import Recipe, Unkeyed

PADDINGS = (0, 1024 + 16, 2048 + 32, 3072 + 48)
"""In bytes. The artifact has a library for each, or none."""


def heap_padding(rounds: int) -> int:
    """In bytes. Four rounds have all four places in a cache line, and not in step with the code."""
    return 2048 + 16 * ((rounds + rounds // 4) % 4) + 64 * (rounds * 23 % 64)


def library_name(padding: int) -> str:
    """Under its own name, the loader would find the build's library first."""
    return f"libllama-assay-kernels-{padding}.so"


class LayoutRecipe(Recipe):
    bulky = True
    stage: Literal["layout"] = "layout"
    use: BuildUse
    build: Unkeyed[BuildRecipe]
