"""An arm's timed process: its command, with the hook and this round's layout, and its reading."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from llama_assay.drivers.base import Reading, Start
from llama_assay.drivers.runner import Runner, matches, shortened
from llama_assay.errors import ArmFailed
from llama_assay.llamacpp import building
from llama_assay.plan.context import Context
from llama_assay.stages.hook.preload import hooked, library, read_work
from llama_assay.stages.layout import PADDINGS, heap_padding, library_name
from llama_assay.stages.measure import MeasureRecipe
from llama_assay.stages.measure.steps import Dropout
from llama_assay.stages.model import ABOUT, StandIn, is_stand_in
from llama_assay.store.keys import digest, keyed
from llama_assay.system.process import Command, Finished


def heading(arm: int, run: int) -> str:
    """What precedes an arm's command in the log. Names may change later, and numbers cannot."""
    return f"arm {arm + 1}, run {run + 1}:"


class Starts:
    def __init__(self, recipe: MeasureRecipe, context: Context) -> None:
        self._recipe, self._context = recipe, context
        self.runner = Runner(recipe.setup, context)
        self._depths, self._work = context.empty_folder(), context.empty_folder()
        self._looked_at: set[tuple[int, int]] = set()
        self.arm_count = len(recipe.launches)
        self.untimed = int(any(launch.devices for launch in recipe.launches))
        """The repetitions that come first. In those a GPU compiles shaders and captures graphs."""
        self._hooks = {arm: library(hook, context) for arm, hook in enumerate(recipe.hooks) if hook}
        self._layouts = [context.folder(layout) for layout in recipe.layouts]
        self.varies_layout = bool(self._layouts) and all(
            (folder / library_name(PADDINGS[0])).exists() for folder in self._layouts
        )

    def start(self, run: int, arm: int, repeats: int = 1) -> Start:
        start = self.runner.start(self._recipe.launches[arm], self._recipe.setup.runs[run], "time")
        return replace(start, repeats=self.untimed + repeats)

    @contextlib.contextmanager
    def command(
        self, start: Start, run: int, arm: int, number: int, more: Mapping[str, object]
    ) -> Iterator[Command]:
        """`number` is that of the round, which chooses the layout. `more` are orders."""
        with self.blaming(arm), self.runner.command(start) as command:
            if start.launch.build and (run, arm) not in self._looked_at:
                self._looked_at.add((run, arm))
                command = replace(command, libraries=building.OWN_LIBRARY)
            if arm in self._hooks:
                orders = {**self._orders(arm, number), **more}
                command = hooked(command, self._hooks[arm], orders, self._layout(arm, number))
            self._context.log.note(f"{heading(arm, run)} {self.who(run, arm)}")
            yield command

    @contextlib.contextmanager
    def in_steps(
        self,
        run: int,
        order: Sequence[int],
        number: int = 0,
        repeats: int = 1,
        *,
        of_nodes: bool,
        nonstop: bool = False,
    ) -> Iterator[list[Command]]:
        """The commands of these arms, which are to report their steps to this process."""
        commands, work, log = [], self._recipe.setup.runs[run], self._context.log
        switches = {name: 1 for name, on in (("nodes", of_nodes), ("nonstop", nonstop)) if on}
        with contextlib.ExitStack() as folders:
            for arm in order:
                depth = self._depths / digest(keyed([arm, work.model, work.args, work.files]))
                orders = {"steps": os.getpid(), "depth": depth, **switches}
                if counts := self.layer_counts(run, arm):
                    orders["layers"] = " ".join(map(str, counts))
                opened = self.command(self.start(run, arm, repeats), run, arm, number, orders)
                commands.append(folders.enter_context(opened))
                log.command(commands[-1])
            try:
                yield commands
            except Dropout as dropout:
                log.result(finished := dropout.finished)
                arm = order[dropout.position]
                problem = finished.describe(self.who(run, arm))
                with self.blaming(arm):
                    raise self.runner.crashed(finished, self.start(run, arm), problem) from None

    def layer_counts(self, run: int, arm: int) -> tuple[float, ...]:
        """Empty unless its model is a stand-in."""
        model = self._recipe.launches[arm].on(self._recipe.setup.runs[run]).model
        if not (model and is_stand_in(model)):
            return ()
        return StandIn.read(self._context.folder(model.artifact) / ABOUT).counts

    def tokens(self, run: int) -> int:
        return self._recipe.setup.runs[run].prompt + self._recipe.setup.runs[run].generate

    def read_logged(self, finished: Finished, run: int, arm: int) -> Reading:
        self._context.log.result(finished)
        return self.read(finished, run, arm)

    def read(self, finished: Finished, run: int, arm: int) -> Reading:
        start, driver = self.start(run, arm), self.runner.driver
        with self.blaming(arm):
            reading = self.runner.read(finished, start, self.who(run, arm))
        printed = None
        if pattern := self._recipe.pattern:
            printed = shortened(matches(pattern, finished.output))
        elif driver.generates_text and not driver.sends_requests:
            printed = shortened(driver.texts(finished))
        work = read_work(self._work / str(arm), driver.last_tokens(start.run))
        return reading.model_copy(update={"work": work, "printed": printed})

    @contextlib.contextmanager
    def blaming(self, arm: int) -> Iterator[None]:
        try:
            yield
        except ArmFailed as error:
            error.arm = error.arm or self._recipe.arm_names[arm]
            raise

    def who(self, run: int, arm: int) -> str:
        workload = f" on {self._recipe.run_names[run]}" if len(self._recipe.run_names) > 1 else ""
        return f"arm {self._recipe.arm_names[arm]}{workload}"

    def _orders(self, arm: int, number: int) -> dict[str, object]:
        orders: dict[str, object] = {"heap": heap_padding(number)}
        # A server's work depends on which requests meet, so its replies are counted instead.
        if not self.runner.driver.sends_requests:
            (folder := self._work / str(arm)).mkdir(exist_ok=True)
            for earlier in folder.iterdir():
                earlier.unlink()
            orders["work"] = folder
        return orders

    def _layout(self, arm: int, number: int) -> list[Path]:
        """This round's library of kernels, and the one that it would not find from there."""
        if not (self.varies_layout and (build := self._recipe.launches[arm].build)):
            return []
        base = self._context.programs(build) / "libggml-base.so"
        return [self._layouts[arm] / library_name(PADDINGS[number % len(PADDINGS)]), base]
