"""A GPU's kernels: their names, and a library that counts their dispatches. It has no job."""

from llama_assay.records import Record


class Kernel(Record):
    """A shader, or one instance of a CUDA kernel."""

    name: str
    key: str
    """What the counter calls it."""
