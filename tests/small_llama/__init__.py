"""A llama.cpp of a few pages, with the public interface that the real hook stands on."""

import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).parent


def install(prefix, fault="", headers=True):
    """As `make install` would. Returns the folder of its programs."""
    for folder in ("bin", "lib"):
        (prefix / folder).mkdir(parents=True)
    if headers:
        shutil.copytree(HERE / "include", prefix / "include")
    compiler = ["cc", f"-I{HERE / 'include'}", f'-DFAULT="{fault}"', "-fPIC"]
    library = ["-shared", HERE / "llama.c", HERE / "ggml.c", "-lm", "-o", "lib/libllama.so"]
    program = [HERE / "bench.c", "-Llib", "-lllama", "-Wl,-rpath,$ORIGIN/../lib"]
    for words in (library, [*program, "-o", "bin/llama-bench"]):
        subprocess.run([*compiler, *words], cwd=prefix, check=True)
    return prefix / "bin"
