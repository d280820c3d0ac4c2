"""The one place that chooses between Linux and macOS. Both classes offer the same names."""

import platform

from llama_assay.system import linux, macos

__all__ = ["os_side"]

os_side = macos.MacOS() if platform.system() == "Darwin" else linux.Linux()
