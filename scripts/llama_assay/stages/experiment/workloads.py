"""From workloads to the runs that measure them, and the metrics that each run yields."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import cast

from llama_assay.drivers.base import Driver
from llama_assay.errors import InputError
from llama_assay.llamacpp import prose
from llama_assay.plan.catalog import Files
from llama_assay.plan.launch import Run
from llama_assay.plan.matrix import MAX_CELLS, Cell, cells, sized_workloads
from llama_assay.plan.metrics import (
    PEAK_MEMORY,
    PlannedMetric,
    counter_value_name,
    metric_value_name,
)
from llama_assay.stages.planning import Planning
from llama_assay.stages.traffic import plan as traffic
from llama_assay.study.document import Place
from llama_assay.study.experiment import Experiment, Matrix, Workload
from llama_assay.text import read_text


class Work:
    def __init__(
        self, experiment: Experiment, driver: Driver, planning: Planning, place: Place
    ) -> None:
        catalog = planning.catalog
        self.runs: list[Run] = []
        self.run_names: list[str] = []
        self.metrics: list[PlannedMetric] = []
        self.warnings: list[str] = []
        self._experiment, self._driver, self._catalog = experiment, driver, catalog
        self._place = place
        self._workloads = experiment.workloads or driver.default_workloads
        self._text = self._own_text()
        self._models = planning.models
        self._cells: dict[str, Cell] = {}
        if experiment.matrix:
            self._expand(experiment.matrix)
        for name in (name for name, each in self._workloads.items() if each.model):
            models = {arm.model for arm in experiment.arms.values()} - {None}
            if "matrix" not in driver.keys or models or (experiment.matrix or Matrix()).model:
                problem = "is for driver: bench, where neither an arm nor a matrix names a model"
                raise catalog.error((*self._place_of(name), "model"), problem)
        if driver.sends_requests:
            self._of_requests()
        else:
            self._of_tokens()
        names = [(metric.workload, metric.name) for metric in self.metrics]
        if twice := next((name for name, count in Counter(names).items() if count > 1), None):
            problem = f"two metrics of '{twice[0]}' are named '{twice[1]}'; rename one"
            raise catalog.error(place, problem)

    def _expand(self, matrix: Matrix) -> None:
        place, error = (*self._place, "matrix"), self._catalog.error
        if (matrix.prompt or matrix.generate) and not sized_workloads(matrix):
            raise error(place, "has only lengths of 0, so there is nothing to time")
        if sized_workloads(matrix) and self._experiment.workloads:
            raise error(place, "has lengths, and so has workloads; give them in one place")
        found = list(itertools.islice(cells(matrix, self._workloads), MAX_CELLS + 1))
        self._cells = {cell.name: cell for cell in found}
        if len(found) > MAX_CELLS:
            raise error(place, f"has more than {MAX_CELLS} cells; split it")
        if len(self._cells) < len(found):
            raise error(place, "gives two cells the same name; rename a model or a workload")
        self._workloads = {cell.name: cell.workload for cell in found}

    @property
    def arguments(self) -> set[tuple[str, ...]]:
        """Those of each workload."""
        return {workload.args for workload in self._workloads.values()}

    def _of_requests(self) -> None:
        for name, workload in self._workloads.items():
            place, text = (*self._place, "workloads", name), self._text or prose.prose()
            timeout = self._experiment.timeout
            planned, told = traffic.plan_traffic(
                name, workload, text, timeout, self._catalog, place
            )
            self.warnings += told
            for title, sent in planned.items():
                self._add({title: workload}, Run(traffic=sent), place)

    def _of_tokens(self) -> None:
        for name, workload in self._workloads.items():
            place = self._place_of(name)
            sizes = {"prompt": workload.prompt, "generate": workload.generate}
            spread = [key for key, size in sizes.items() if not isinstance(size, int)]
            given = workload.model_fields_set - (
                {"concurrency"} if self._driver.has_sequences else set()
            )
            if stray := spread or sorted(given.intersection(traffic.KEYS)):
                raise self._catalog.error(
                    (*place, stray[0]), "written so, it belongs to driver: server"
                )
            if problem := self._driver.workload_problem(workload):
                raise self._catalog.error(place, problem)
        for names in self._driver.share_runs(self._workloads):
            group = {name: self._workloads[name] for name in names}
            prompt = max(cast(int, workload.prompt) for workload in group.values())
            generate = max(cast(int, workload.generate) for workload in group.values())
            text = self._driver.prompt(prompt, self._text)
            run = Run(prompt=prompt, generate=generate, text=text)
            cell, place = self._cells.get(names[0]), self._place_of(names[0])
            if model := group[names[0]].model or (cell and cell.model):
                home = place if group[names[0]].model else (*self._place, "matrix")
                own = {"model": self._models.use(model, (*home, "model")), "model_name": model}
                run = run.model_copy(update=own)
            if cell:
                run = run.model_copy(update={"threads": cell.threads})
            levels = dict.fromkeys(group[names[0]].concurrency or [1])
            for level in levels:
                named = {f"{names[0]} x{level}": group[names[0]]} if len(levels) > 1 else group
                self._add(named, run.model_copy(update={"sequences": level}), place)

    def _place_of(self, name: str) -> Place:
        return (*self._place, "workloads", self._cells[name].family if self._cells else name)

    def _add(self, workloads: Mapping[str, Workload], run: Run, place: Place) -> None:
        files = Files(self._catalog)
        args = files.words(next(iter(workloads.values())).args, (*place, "args"))
        for name, workload in workloads.items():
            family = {"family": self._cells[name].family} if self._cells else {}
            made = self._metrics(name, workload, len(self.runs))
            own = {**family, "is_control": workload.control}
            self.metrics += (metric.model_copy(update=own) for metric in made)
        self.run_names.append("+".join(workloads))
        self.runs.append(run.model_copy(update={"args": args, "files": tuple(files.found)}))

    def _metrics(self, name: str, workload: Workload, run: int) -> Iterator[PlannedMetric]:
        yield from (own := self._driver.metrics(name, workload, run))
        planned = functools.partial(
            PlannedMetric, workload=own[0].workload if own else name, run=run
        )
        # A control may share its process, and so these numbers, with another workload.
        wanted = {} if workload.control else self._experiment.metrics
        for n, (metric, spec) in enumerate(wanted.items()):
            yield planned(
                name=metric,
                value_name=metric_value_name(n),
                unit=spec.unit,
                better=spec.better,
                primary=True,
            )
        yield planned(name=PEAK_MEMORY, value_name=PEAK_MEMORY, unit="MiB", better="lower")
        for n, counter in enumerate(self._experiment.counters):
            yield planned(name=counter, value_name=counter_value_name(n))

    def _own_text(self) -> str | None:
        if (name := self._experiment.text) is None:
            return None
        with self._catalog.at(*self._place, "text"):
            if not (text := read_text(self._catalog.locate(name), "text")).strip():
                raise InputError(f"{name} is empty")
        return text
