"""The dispatch stage: an arm's entry counts, for each run."""

import os
import sys
from dataclasses import replace

from llama_assay.dispatch.counts import TRACE, Counts, Request, Trace
from llama_assay.errors import StageError
from llama_assay.measure.drivers import driver_for
from llama_assay.measure.drivers.base import Driver
from llama_assay.plan.context import Context
from llama_assay.plan.trials import DispatchRecipe, Run


def make(recipe: DispatchRecipe, context: Context) -> None:
    driver = driver_for(recipe.setup, context)
    runs = tuple(_trace(recipe, run, driver, context) for run in recipe.setup.runs)
    driver.check_files([recipe.launch])
    Trace(runs=runs).write(context.draft.folder / TRACE)


def _trace(recipe: DispatchRecipe, run: Run, driver: Driver, context: Context) -> Counts:
    folder = context.empty_folder()
    with driver.command(recipe.launch, run, "trace") as command:
        request = Request(
            argv=command.argv,
            env=dict(command.env),
            symbols=recipe.symbols,
            counters=str(folder / "counters"),
            answer=str(folder / "answer.json"),
        )
        request.write(folder / "request.json")
        context.log.note("the command to trace, and then the tracer's")
        context.log.command(command)
        argv = (sys.executable, "-m", "llama_assay.dispatch.tracer", str(folder / "request.json"))
        finished = context.log.attempt(replace(command, argv=argv, env=dict(os.environ)))
    if finished.fault:
        raise StageError(finished.describe("the traced arm"))
    counts = Counts.read(folder / "answer.json")
    if counts.untraceable:
        context.log.say(f"could not trace: {counts.untraceable}")
    else:
        # Counts from a run that did not do its work would pass for a kernel that is not used.
        driver.read(replace(finished, fault=counts.fault), run, "the traced arm")
    return counts
