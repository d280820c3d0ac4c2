"""Where envs/arm-kit.sh has put QEMU and KleidiAI."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from llama_assay import workflow_files
from llama_assay.llamacpp.instruction_sets import CROSS_COMPILER, INSTRUCTION_SETS
from llama_assay.system import variables


def qemu() -> Path:
    return _folder() / "qemu-sme2"


def kleidiai() -> Path:
    return _folder() / "kleidiai"


def lacking(instruction_sets: Iterable[str]) -> str:
    """What to install, if these need the kit and it is not there."""
    is_there = shutil.which(CROSS_COMPILER) and qemu().exists()
    if is_there or not any(INSTRUCTION_SETS[name].qemu_cpu for name in instruction_sets):
        return ""
    return (
        "the cases for Arm need a cross compiler and QEMU. On Debian, run make arm-kit in "
        f"llama-assay's clone, or its envs/arm-kit.sh FOLDER and set {variables.ARM_KIT}=FOLDER"
    )


def _folder() -> Path:
    return Path(os.environ.get(variables.ARM_KIT) or workflow_files.ROOT / ".arm").absolute()
