"""A user's one experiment, as studies whose arms are commits."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from llama_assay.drivers import all_drivers
from llama_assay.llamacpp import commits
from llama_assay.plan.matrix import MAX_CELLS, cells
from llama_assay.study import pins
from llama_assay.study.document import Document
from llama_assay.study.experiment import ABOUT_TIMING, Experiment
from llama_assay.study.schema import Study
from llama_assay.text import suggestion

Content = dict[str, Any]
_OF_SEVERAL_ARMS = ("arms", "sweep", "compare", "gate", "emulate", "timed")


def the_experiment(study: Study, document: Document) -> tuple[str, Experiment, str]:
    """With its name, and that of the source whose history is searched."""
    if len(study.experiments) != 1:
        raise document.error(("experiments",), "bisect takes a study with one experiment")
    ((name, experiment),) = study.experiments.items()
    place = ("experiments", name)
    for key in (key for key in _OF_SEVERAL_ARMS if key in experiment.model_fields_set):
        raise document.error((*place, key), "does not go with bisect, whose arms are the commits")
    if experiment.build is None:
        raise document.error(place, "needs 'build', which bisect makes at each commit")
    if (build := study.builds.get(experiment.build)) is None:
        hint = suggestion(experiment.build, study.builds)
        raise document.error((*place, "build"), f"no build is named '{experiment.build}'; {hint}")
    sources = [build.source] if build.source else list(study.sources)
    if build.path or len(sources) != 1 or sources[0] not in study.sources:
        raise document.error(("builds", experiment.build), "needs one of the sources, for bisect")
    return name, experiment, sources[0]


def repository_of(source: str, study: Study, document: Document) -> str:
    git = study.sources[source].git
    return git if pins.is_address(git) else str(document.locate(git))


@dataclass(frozen=True)
class History:
    study: Study
    document: Document
    repository: str
    subjects: Mapping[str, str]
    """By commit, from the good one to the bad one."""

    @cached_property
    def commits(self) -> list[str]:
        return list(self.subjects)

    @property
    def name(self) -> str:
        return next(iter(self.study.experiments))

    @property
    def experiment(self) -> Experiment:
        return self.study.experiments[self.name]

    @property
    def _content(self) -> Content:
        assert isinstance(self.document.content, dict)
        return self.document.content

    def short(self, place: int) -> str:
        return self.commits[place][:9]

    def reverts(self, later: int, earlier: int) -> bool:
        ours, theirs = (self.subjects[self.commits[place]] for place in (later, earlier))
        names = (theirs, self.short(earlier)[:7], *re.findall(r"#\d+", theirs))
        return "revert" in ours.lower() and any(name in ours for name in names)

    def workloads(self) -> list[Content]:
        """Each as an experiment of its own, so that a search times nothing else."""
        whole, matrix = self._content["experiments"][self.name], self.experiment.matrix
        given = self.experiment.workloads or all_drivers()[self.experiment.driver].default_workloads
        rest = {key: value for key, value in whole.items() if key != "matrix"}
        if not matrix:
            return [
                rest | {"workloads": {name: each.model_dump(mode="json", exclude_unset=True)}}
                for name, each in given.items()
            ]
        return [
            rest
            | {"workloads": {cell.name: cell.workload.model_dump(mode="json", exclude_unset=True)}}
            | {key: value for key in ("model", "threads") if (value := getattr(cell, key))}
            for cell in itertools.islice(cells(matrix, given), MAX_CELLS)
        ]

    def untimed(self, places: Sequence[int], **settings: object) -> Content:
        whole = self._content["experiments"][self.name]
        kept = {key: value for key, value in whole.items() if key not in ABOUT_TIMING}
        return self.on(places, kept, timed=False, expect=None, **settings)

    def on(self, places: Sequence[int], experiment: Content, **settings: object) -> Content:
        """No check runs but those in `settings`. A setting of None is the study's default."""
        arms: Content = {self.short(place): {"build": self.short(place)} for place in places}
        if len(arms) < len(places):
            # Without a difference, both would be one job.
            again = {"build": self.short(places[0]), "env": {"LLAMA_ASSAY_AGAIN": "1"}}
            arms[f"{self.short(places[0])} again"] = again
        unchecked = {"dispatch": False, "output": False, "cases": False, "reach": False}
        return experiment | unchecked | {"build": None, "budget": None, "arms": arms} | settings

    def with_experiments(self, experiments: Mapping[str, Content]) -> Document:
        """The good commit makes the models, since the later ones can read what it writes."""
        content, (_, experiment, source) = self._content, the_experiment(self.study, self.document)
        wanted = [arm["build"] for each in experiments.values() for arm in each["arms"].values()]
        for_models = {model.build for model in self.study.models.values()}
        first = {"source": next(iter(content["sources"]))}
        builds = {
            name: (first if self.study.builds[name].path is None else {}) | (build or {})
            for name, build in content["builds"].items()
            if name in for_models
        }
        template = content["builds"][experiment.build] or {}
        by_name = {self.short(place): commit for place, commit in enumerate(self.commits)}
        sources = {source: self._source(self.commits[0])}
        sources |= {name: self._source(by_name[name]) for name in wanted}
        kept = {key: content[key] for key in ("corpora", "models") if key in content}
        return self.document.with_content(
            {"sources": content["sources"] | sources}
            | {"builds": builds | {name: template | {"source": name} for name in wanted}}
            | kept
            | {"experiments": dict(experiments)}
        )

    def _source(self, commit: str) -> Content:
        remote = pins.is_address(self.repository) and commit in commits.MIRRORS
        mirrors = [commits.MIRRORS[commit]] if remote else []
        return {"git": self.repository, "commit": commit, "mirrors": mirrors}
