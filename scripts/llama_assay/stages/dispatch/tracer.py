"""A program that runs another under Frida and counts its entries: REQUEST_FILE ANSWER_FILE.

The traced program shares this one's output, working folder and CPUs.
"""

import array
import contextlib
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

import frida
import psutil

from llama_assay.llamacpp import kernels
from llama_assay.stages.dispatch import symbols
from llama_assay.stages.dispatch.counts import Request, Stretch, Timeline
from llama_assay.system import warden
from llama_assay.system.native import os_side

_EXIT_SLOT, _EXEC_SLOT = 0, 1
# Counters a cache line apart, or threads in different kernels would wait for each other.
_STRIDE = 8
_BYTES = 8 * _STRIDE * (symbols.MAX_NATIVE + 1)


class _Tracing:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._names: dict[int, str] = {}
        self._unhooked: set[int] = set()
        self._problems: list[str] = []
        self._script: Any = None
        self._history = Path(request.folder, "history")

    def run(self) -> Timeline:
        request = self._request
        (counters := Path(request.folder, "counters")).write_bytes(bytes(_BYTES))
        settings = {
            "file": str(counters),
            "history": str(self._history),
            "bytes": _BYTES,
            "exit_slot": _EXIT_SLOT,
            "exec_slot": _EXEC_SLOT,
            "modules": kernels.MODULES if request.symbols == kernels.WATCHED else None,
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
        return self._timeline(array.array("Q", counters.read_bytes()))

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
                self._problems.append(f"{symbols.NO_NAMES}: {error}")
            finally:
                marks = {
                    at: name for name, at in payload["functions"] if name in self._request.marks
                }
                self._script.post({"hooks": hooks, "marks": list(marks.items())})

    def _hooks(
        self, module: str, functions: list[tuple[str, str]], *, stripped: bool
    ) -> list[tuple[str, int]]:
        chosen = symbols.choose(functions, self._request.symbols)
        is_program = module == Path(self._request.argv[0]).resolve().name
        if stripped and (chosen or (is_program and not symbols.is_thin(functions))):
            self._problems.append(f"{module} is stripped of its symbols")
        if len(self._names) + len(chosen) > symbols.MAX_NATIVE:
            self._problems.append(f"more than {symbols.MAX_NATIVE} symbols match")
            return []
        hooks = []
        for address, name in chosen.items():
            hooks.append((address, slot := _STRIDE * (len(self._names) + 1)))
            self._names[slot] = name
        return hooks

    def _timeline(self, slots: "array.array[int]") -> Timeline:
        if slots[_EXEC_SLOT]:
            return Timeline(untraceable=symbols.STARTS_ANOTHER)
        if self._problems or not self._names:
            return Timeline(untraceable=(self._problems or [symbols.NO_MATCH])[0])
        status = slots[_EXIT_SLOT] - 1
        fault = f"exited with status {status}" if status > 0 else "was killed by a signal"
        history = [json.loads(line) for line in self._history.read_text().split("\n")[:-1]]
        history = [("", []), *history, ("", [(slot, slots[slot]) for slot in self._names])]
        totals = [(mark, self._by_name(counts)) for mark, counts in history]
        unhooked = {self._names[slot] for slot in self._unhooked}
        return Timeline(
            fault=fault if status else None,
            symbols={name: name not in unhooked for name in sorted(self._names.values())},
            stretches=tuple(
                Stretch(mark=mark, hits=after - before)
                for (mark, before), (_, after) in itertools.pairwise(totals)
            ),
        )

    def _by_name(self, counts: list[tuple[int, int]]) -> Counter[str]:
        hits: Counter[str] = Counter()
        for slot, count in counts:
            hits[self._names[slot]] += count
        return hits


def main(request_file: str, answer_file: str) -> None:
    try:
        timeline = _Tracing(Request.read(Path(request_file))).run()
    except Exception as error:
        # Frida's errors share no base class.
        timeline = Timeline(untraceable=f"{symbols.BY_FRIDA}: {error}")
    timeline.write(Path(answer_file))


if __name__ == "__main__":
    main(*sys.argv[1:])
