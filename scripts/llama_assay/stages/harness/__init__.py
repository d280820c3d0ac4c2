"""The harness: our C program that runs cases on a build's ggml. program/main.c describes it."""

from pathlib import Path
from typing import Literal

from llama_assay.plan.inputs import BuildUse, Checkout, UserFile
from llama_assay.store.keys import Recipe, Ref

PROGRAM = "llama-assay-cases"
GRAPHS, INDEX = "graphs", "index"
PROBLEM = "problem.txt"
"""Why an artifact lacks the harness, or all or some of the graphs."""
OWN_FOLDER = Path(__file__).parent


class HarnessRecipe(Recipe):
    """Its artifact has the harness beside the build's libraries of ggml."""

    bulky = True
    stage: Literal["harness"] = "harness"
    use: BuildUse
    source: tuple[Checkout, Ref]
    """With its patched tree."""
    compiler: UserFile
    code: str
    """The hash of our own files."""


class UpstreamRecipe(Recipe):
    """The graphs of a source's own test-backend-ops, with their values."""

    maker = "upstream:make"
    bulky = True
    stage: Literal["upstream"] = "upstream"
    use: BuildUse
    source: tuple[Checkout, Ref]
    compilers: tuple[UserFile, UserFile]
    code: str
