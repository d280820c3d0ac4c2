"""Telling a full disk from a program's own failure."""

import re
import shutil
from pathlib import Path

FULL = "No space left on device"
SIGNS = f"{FULL}|Disk quota exceeded"
_FULL_BYTES = 2**20


def why_full(folder: Path, said: str = "") -> str | None:
    """git, for one, does not always say why it cannot write."""
    if found := re.search(SIGNS, said):
        return found[0]
    return FULL if shutil.disk_usage(folder).free < _FULL_BYTES else None
