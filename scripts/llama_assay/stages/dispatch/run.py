"""The dispatch stage: an arm's verbose log and its entry counts, for each run."""

import sys
from collections import Counter
from dataclasses import replace

from llama_assay.drivers.base import Start
from llama_assay.drivers.runner import Runner
from llama_assay.errors import StageError
from llama_assay.llamacpp import kernels
from llama_assay.plan.context import Context
from llama_assay.stages.dispatch import DispatchRecipe, on_a_gpu, qemu
from llama_assay.stages.dispatch.counts import TRACE, Counts, Request, Timeline, Trace, log_name
from llama_assay.stages.dispatch.symbols import BY_FRIDA, NO_NAMES
from llama_assay.system import environment
from llama_assay.system.process import Command, Finished
from llama_assay.text import redact


def make(recipe: DispatchRecipe, context: Context) -> None:
    runner, runs = Runner(recipe.setup, context), []
    symbols = kernels.WATCHED if recipe.symbols == kernels.KERNELS else recipe.symbols
    for number, run in enumerate(recipe.setup.runs):
        start = runner.start(recipe.launch, run, "trace")
        with runner.command(start) as command:
            trace = qemu.trace if recipe.launch.emulator else _with_frida
            timeline, finished = trace(command, symbols, runner, start)
        said = redact(finished.stderr)
        (context.draft.folder / log_name(number)).write_text(said, encoding="utf-8")
        counts = _counts(timeline, finished, runner, start)
        runs.append(counts.model_copy(update=on_a_gpu.watch(runner, start)))
        if why := runs[-1].untraceable:
            context.log.say(f"could not trace: {why}")
            # A permission may be granted, and a busy machine makes Frida time out.
            if why.startswith((BY_FRIDA, NO_NAMES)):
                context.only_for_now(why)
    runner.check_files([recipe.launch])
    Trace(runs=tuple(runs)).write(context.draft.folder / TRACE)


def _with_frida(
    command: Command, patterns: tuple[str, ...], runner: Runner, start: Start
) -> tuple[Timeline, Finished]:
    context, driver = runner.context, runner.driver
    folder, marks = context.empty_folder(), driver.marks
    request = Request(
        argv=command.argv, env=dict(command.env), symbols=patterns, marks=marks, folder=str(folder)
    )
    request.write(folder / "request.json")
    context.log.note("the command to trace, and then the tracer's")
    context.log.command(command)
    files = (str(folder / "request.json"), str(folder / "answer.json"))
    argv = (sys.executable, "-m", "llama_assay.stages.dispatch.tracer", *files)
    with environment.for_frida() as env:
        finished = driver.execute(replace(command, argv=argv, env=env), start)
    # The tracer answers even where it could not start the program.
    if not (folder / "answer.json").is_file():
        raise StageError(finished.describe("the traced arm"))
    return Timeline.read(folder / "answer.json"), finished


def _counts(timeline: Timeline, finished: Finished, runner: Runner, start: Start) -> Counts:
    if timeline.illegal_in:
        return Counts(symbols=timeline.symbols, illegal_in=timeline.illegal_in)
    if timeline.untraceable and not timeline.fault:
        return Counts(untraceable=timeline.untraceable)
    # Counts from a run that did not do its work would pass for a kernel that is not used.
    # A server that has answered has done it, however it takes our signal to stop.
    served = runner.driver.sends_requests and timeline.stretches
    finished = replace(finished, fault=finished.fault or (None if served else timeline.fault))
    reading = runner.read(finished, start, "the traced arm")
    marks = [stretch.mark for stretch in timeline.stretches]
    places = runner.driver.phases(marks, start.run, reading)
    if not all(places.values()):
        return Counts(untraceable="its phases cannot be told apart, as too few graphs were seen")
    phases = {}
    for phase, chosen in places.items():
        hits: Counter[str] = Counter()
        for place in chosen:
            hits.update(timeline.stretches[place].hits)
        phases[phase] = dict(sorted(hits.items()))
    return Counts(symbols=timeline.symbols, phases=phases)
