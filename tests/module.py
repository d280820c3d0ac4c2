"""A compiler as an environment module gives it: it and its programs need a library of its own."""

import shutil
import subprocess

DRIVER = """
#include <unistd.h>
int runtime(void);
int main(int count, char **words) { return runtime() + execv(words[0] = COMPILER, words); }
"""


def load(lab):
    """Returns the variables that loading the module sets."""
    home = lab.write("module/runtime.c", "int runtime(void) { return 0; }").parent
    lab.write("module/driver.c", DRIVER)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "runtime.c", "-o", "libruntime.so"], cwd=home, check=True
    )
    for name in ("cc", "c++"):
        words = ["driver.c", f'-DCOMPILER="{shutil.which(name)}"', "-L.", "-lruntime"]
        subprocess.run(["cc", *words, "-o", f"real-{name}"], cwd=home, check=True)
        script = f'#!/bin/sh\nexec real-{name} "$@" -Wl,--no-as-needed -lruntime\n'
        lab.write(f"module/module-{name}", script).chmod(0o755)
    paths = {"PATH": f"{home}:{lab.env['PATH']}", "LD_LIBRARY_PATH": home, "LIBRARY_PATH": home}
    return {name: str(path) for name, path in paths.items()} | {
        "CC": "module-cc",
        "CXX": "module-c++",
    }
