"""A program that runs another under Frida and counts its entries: REQUEST_FILE.

The traced program shares this one's output, working folder and CPUs.
"""

import array
import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import frida
import psutil

from llama_assay.dispatch import symbols
from llama_assay.dispatch.counts import Counts, Request
from llama_assay.system import warden
from llama_assay.system.native import os_side

_EXIT_SLOT, _EXEC_SLOT = 0, 1
# Counters a cache line apart, or threads in different kernels would wait for each other.
_STRIDE = 8
MAX_SYMBOLS = 20_000
_BYTES = 8 * _STRIDE * (MAX_SYMBOLS + 1)


class _Tracing:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._names: dict[int, str] = {}
        self._unhooked: set[int] = set()
        self._problems: list[str] = []
        self._script: Any = None

    def run(self) -> Counts:
        request = self._request
        Path(request.counters).write_bytes(bytes(_BYTES))
        settings = {
            "file": request.counters,
            "bytes": _BYTES,
            "exit_slot": _EXIT_SLOT,
            "exec_slot": _EXEC_SLOT,
            "system_libraries": os_side.system_libraries,
        }
        agent = Path(__file__).with_name("agent.js").read_text()
        env = request.env | {warden.MARK: os.environ[warden.MARK]}
        ended = threading.Event()
        pid = frida.spawn(list(request.argv), envp=env, stdio="inherit")
        session = frida.attach(pid)
        session.on("detached", lambda *_: ended.set())
        self._script = session.create_script(f"const settings = {json.dumps(settings)};\n{agent}")
        self._script.on("message", self._on_message)
        self._script.load()
        frida.resume(pid)
        ended.wait()
        # The agent leaves before the program's last moments, in which it may still count.
        with contextlib.suppress(psutil.Error):
            program = psutil.Process(pid)
            while program.is_running() and program.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.01)
        return self._counts(array.array("Q", Path(request.counters).read_bytes()))

    def _on_message(self, message: Any, _: bytes | None) -> None:
        if message["type"] == "error":
            self._problems.append(f"the tracer failed: {message['description']}")
        elif "unhooked" in (payload := message["payload"]):
            self._unhooked.add(payload["unhooked"])
        else:
            hooks: list[tuple[str, int]] = []
            try:
                hooks = self._hooks(
                    payload["module"], payload["functions"], stripped=payload["stripped"]
                )
            except (OSError, ValueError, subprocess.CalledProcessError) as error:
                self._problems.append(
                    f"C++ names cannot be read without a working c++filt: {error}"
                )
            finally:
                self._script.post({"hooks": hooks})

    def _hooks(
        self, module: str, functions: list[tuple[str, str]], *, stripped: bool
    ) -> list[tuple[str, int]]:
        chosen = symbols.choose(functions, self._request.symbols)
        if stripped and (chosen or module == Path(self._request.argv[0]).resolve().name):
            self._problems.append(f"{module} is stripped of its symbols")
        if len(self._names) + len(chosen) > MAX_SYMBOLS:
            self._problems.append(f"more than {MAX_SYMBOLS} symbols match")
            return []
        hooks = []
        for address, name in chosen.items():
            hooks.append((address, slot := _STRIDE * (len(self._names) + 1)))
            self._names[slot] = name
        return hooks

    def _counts(self, slots: "array.array[int]") -> Counts:
        if slots[_EXEC_SLOT]:
            return Counts(untraceable="it starts another program, whose entries would be missed")
        if self._problems or not self._names:
            return Counts(untraceable=(self._problems or ["no function's symbol matches"])[0])
        if slots[_EXIT_SLOT] != 1:
            status = slots[_EXIT_SLOT] - 1
            return Counts(
                fault=f"exited with status {status}" if status > 0 else "was killed by a signal"
            )
        hits: dict[str, int | None] = {}
        for slot, name in self._names.items():
            so_far = hits.get(name, 0)
            hits[name] = None if so_far is None or slot in self._unhooked else so_far + slots[slot]
        return Counts(hits=hits)


def main(request_file: str) -> None:
    request = Request.read(Path(request_file))
    try:
        counts = _Tracing(request).run()
    except Exception as error:
        # Frida's errors share no base class.
        counts = Counts(untraceable=f"Frida could not trace it: {error}")
    counts.write(Path(request.answer))


if __name__ == "__main__":
    main(sys.argv[1])
