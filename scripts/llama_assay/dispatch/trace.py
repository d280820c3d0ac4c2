"""The dispatch stage: an arm's verbose log and its entry counts, for each run."""

import os
import sys
from collections import Counter
from dataclasses import replace

from llama_assay.dispatch import qemu
from llama_assay.dispatch.counts import TRACE, Counts, Request, Timeline, Trace, log_name
from llama_assay.errors import StageError
from llama_assay.measure.drivers import driver_for
from llama_assay.measure.drivers.base import Driver
from llama_assay.plan.context import Context
from llama_assay.plan.trials import DispatchRecipe, Run
from llama_assay.system.process import Command, Finished
from llama_assay.text import redact


def make(recipe: DispatchRecipe, context: Context) -> None:
    driver, runs = driver_for(recipe.setup, context), []
    for number, run in enumerate(recipe.setup.runs):
        with driver.command(recipe.launch, run, "trace") as command:
            if recipe.launch.emulator:
                timeline, finished = qemu.trace(command, recipe.symbols, driver.marks, context)
            else:
                timeline, finished = _with_frida(command, recipe, run, driver)
        said = redact(finished.stderr)
        (context.draft.folder / log_name(number)).write_text(said, encoding="utf-8")
        runs.append(_counts(timeline, finished, run, driver))
        if runs[-1].untraceable:
            context.log.say(f"could not trace: {runs[-1].untraceable}")
    driver.check_files([recipe.launch])
    Trace(runs=tuple(runs)).write(context.draft.folder / TRACE)


def _with_frida(
    command: Command, recipe: DispatchRecipe, run: Run, driver: Driver
) -> tuple[Timeline, Finished]:
    context, symbols, marks = driver.context, recipe.symbols, driver.marks
    folder = context.empty_folder()
    request = Request(
        argv=command.argv, env=dict(command.env), symbols=symbols, marks=marks, folder=str(folder)
    )
    request.write(folder / "request.json")
    context.log.note("the command to trace, and then the tracer's")
    context.log.command(command)
    files = (str(folder / "request.json"), str(folder / "answer.json"))
    argv = (sys.executable, "-m", "llama_assay.dispatch.tracer", *files)
    tracer = replace(command, argv=argv, env=dict(os.environ))
    finished = driver.execute(tracer, recipe.launch, run, "trace")
    # The tracer answers even where it could not start the program.
    if not (folder / "answer.json").is_file():
        raise StageError(finished.describe("the traced arm"))
    return Timeline.read(folder / "answer.json"), finished


def _counts(timeline: Timeline, finished: Finished, run: Run, driver: Driver) -> Counts:
    if timeline.illegal_in:
        return Counts(symbols=timeline.symbols, illegal_in=timeline.illegal_in)
    if timeline.untraceable and not timeline.fault:
        return Counts(untraceable=timeline.untraceable)
    # Counts from a run that did not do its work would pass for a kernel that is not used.
    reading = driver.read(
        replace(finished, fault=finished.fault or timeline.fault), run, "the traced arm"
    )
    places = driver.phases([stretch.mark for stretch in timeline.stretches], run, reading)
    if not all(places.values()):
        return Counts(untraceable="its phases cannot be told apart, as too few graphs were seen")
    phases = {}
    for phase, chosen in places.items():
        hits: Counter[str] = Counter()
        for place in chosen:
            hits.update(timeline.stretches[place].hits)
        phases[phase] = dict(sorted(hits.items()))
    return Counts(symbols=timeline.symbols, phases=phases)
