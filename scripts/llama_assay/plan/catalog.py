"""The jobs found so far while planning, and the inputs that every part of planning reads."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from llama_assay.plan.inputs import BuildUse, UserFile
from llama_assay.plan.views import Job
from llama_assay.store.conditions import Conditions, first_used_under
from llama_assay.store.keys import Recipe, Ref, find
from llama_assay.store.results import Results
from llama_assay.study.document import Document, Place
from llama_assay.study.schema import Study
from llama_assay.system.host import HostFacts
from llama_assay.text import suggestion

_T = TypeVar("_T")


class Catalog:
    def __init__(self, study: Study, document: Document, host: HostFacts, results: Results) -> None:
        self.study = study
        self.document = document
        self.host = host
        self.results = results
        self.claims: dict[str, Conditions] = {}
        self._recipes: dict[Ref, Recipe] = {}
        self._names: defaultdict[Ref, list[str]] = defaultdict(list)
        self._files: dict[Path, UserFile] = {}

    def lookup(self, section: Mapping[str, _T], name: str, kind: str, place: Place) -> _T:
        if name not in section:
            raise self.document.error(
                place, f"no {kind} is named '{name}'; {suggestion(name, section)}"
            )
        return section[name]

    def user_file(self, path: Path, place: Place) -> UserFile:
        try:
            if path.exists() and not (path.is_file() or path.is_dir()):
                raise self.document.error(place, f"{path} is neither a file nor a folder")
            if path not in self._files:
                self._files[path] = UserFile(sha256=self.results.digests.of(path), path=str(path))
            return self._files[path]
        except OSError as error:
            raise self.document.error(place, f"cannot read {path}: {error.strerror}") from None

    def add(self, recipe: Recipe, name: str) -> Ref:
        ref = recipe.ref()
        self._recipes.setdefault(ref, recipe)
        self._names[ref].append(name)
        return ref

    def replace(self, recipe: Recipe) -> None:
        """Change the unkeyed part of a recipe."""
        self._recipes[recipe.ref()] = recipe

    def recipe(self, ref: Ref) -> Recipe | None:
        return self._recipes.get(ref)

    def conditions(
        self, key: str, now: Conditions, recorded: Conditions | None = None
    ) -> Conditions | None:
        """What a recipe must add to its key; None where the key without them stands for them.

        `recorded` are those that a stored artifact of format 1 tells of itself.
        """
        if (self.claims.get(key) or first_used_under(key, self.results) or recorded or now) != now:
            return now
        self.claims[key] = now
        return None

    def jobs(self, built: Mapping[str, Ref]) -> tuple[Job, ...]:
        """Each after those that it needs. `built` has the artifact for each build's identity."""
        jobs: dict[Ref, Job] = {}

        def visit(ref: Ref) -> None:
            if ref in jobs:
                return
            recipe = self._recipes[ref]
            builds = (built[use.identity] for use in find(BuildUse, recipe))
            needs = tuple(dict.fromkeys([*find(Ref, recipe), *builds]))
            for need in needs:
                visit(need)
            names = tuple(dict.fromkeys(self._names[ref]))
            jobs[ref] = Job(ref=ref, names=names, needs=needs, recipe=recipe)

        for ref in self._recipes:
            visit(ref)
        return tuple(jobs.values())
