"""The model buffers that llama.cpp reports in a verbose log, added up by type."""

import re
from collections import Counter
from dataclasses import dataclass, field

PLAIN_BUFFERS = ("CPU", "CPU_Mapped")
_FORMER_NAMES = {"CPU_AARCH64": "CPU_REPACK"}
ROUNDING_BYTES = 5243
"""A size is printed in MiB with two decimals, so each line may be off by this much."""

# Anchored, because the log also quotes a model's metadata, which can say anything.
LINE_START = r"^(?:[\d.]+ )?(?:[DIWE] )?"
_EVENT = re.compile(
    rf"{LINE_START}(?:"
    r"llama_model_loader: loaded meta data with \d+ key-value pairs and (?P<tensors>\d+) tensors"
    # ik_llama.cpp leaves "model" out.
    r"|(?:(?P<fork>llm_load_tensors)|\w+): +(?P<buffer>\S+) (?(fork)(?:model )?|model )"
    r"buffer size = +(?P<mib>\d+[.,]\d+) MiB"
    r"|model has unused tensor \S+ \(size = (?P<unused>\d+) bytes\))",
    re.MULTILINE,
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@dataclass
class Load:
    tensors: int | None = None
    bytes: Counter[str] = field(default_factory=Counter)
    lines: Counter[str] = field(default_factory=Counter)
    unused_bytes: int = 0


def model_loads(log: str) -> list[Load]:
    """One entry for each time that the program loaded weights; a dry run to fit memory is none."""
    loads = [Load()]
    for event in _EVENT.finditer(_COLOUR.sub("", log)):
        if event["tensors"]:
            loads.append(Load(tensors=int(event["tensors"])))
        elif event["unused"]:
            loads[-1].unused_bytes += int(event["unused"])
        else:
            mib = float(event["mib"].replace(",", "."))
            name = _FORMER_NAMES.get(event["buffer"], event["buffer"])
            loads[-1].bytes[name] += round(mib * 2**20)
            loads[-1].lines[name] += 1
    return [load for load in loads if load.bytes.total()]
