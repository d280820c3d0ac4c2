"""What an arm runs on its GPU: each operation's back end, and each kernel's dispatches."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from llama_assay.drivers.base import Start
from llama_assay.drivers.runner import Runner
from llama_assay.llamacpp import backends
from llama_assay.stages.gpu.counting import (
    LIBRARY,
    NotCounted,
    compile_counter,
    counting,
    read_stretches,
)
from llama_assay.stages.gpu.shaders import key_of, shaders_in
from llama_assay.system.symbols import readable

_NAMELESS = "a kernel without a name"


def watch(runner: Runner, start: Start) -> dict[str, object]:
    """Fields of `Counts`, from a run of its own, since this needs no tracer and no permission."""
    if not (start.launch.devices and runner.driver.program):
        return {}
    context, gpus = runner.context, {device.backend for device in start.launch.devices}
    library, file = (folder := context.empty_folder()) / LIBRARY, folder / "dispatches.txt"
    try:
        compile_counter(sorted(gpus), folder, context)
    except NotCounted as reason:
        context.log.note(str(reason))
    with runner.command(start) as command:
        asking = replace(command, env={**command.env, **backends.ACCOUNT})
        asking = counting(asking, library, file) if library.exists() else asking
        finished = runner.driver.execute(asking, start)
    reading = runner.read(finished, start, "the arm, asked for its back ends,")
    stretches = read_stretches(file)
    places = runner.driver.phases([mark for mark, _ in stretches], start.run, reading)
    names = _names(runner, start, [key for _, counts in stretches for key in counts])
    phases = {phase: Counter[str]() for phase in places}
    for phase, chosen in places.items():
        for key, count in (item for place in chosen for item in stretches[place][1].items()):
            phases[phase][names.get(key, _NAMELESS)] += count
    return {"nodes": backends.last_graph(finished.stderr), "gpu_kernels": phases}


def _names(runner: Runner, start: Start, keys: Sequence[str]) -> dict[str, str]:
    """By key. Shaders with the same code cannot be told apart, and go by the first name."""
    assert start.launch.build
    symbols = sorted({key for key in keys if key.startswith("_Z")})
    build, context = start.launch.build, runner.context
    files = [Path(each.path) for each in build.local] or context.programs(build).iterdir()
    shaders = shaders_in(files, context) if set(keys) - set(symbols) else {}
    named = {key_of(code): name for name, code in sorted(shaders.items(), reverse=True)}
    return named | dict(zip(symbols, readable(symbols), strict=True))
