"""The jobs found so far while planning, and the inputs that every part of planning reads."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from llama_assay.plan.supplies import BuildRecipe, BuildUse, LocalRecipe, UserFile
from llama_assay.plan.views import AnyRecipe, Job
from llama_assay.store.digests import Digests
from llama_assay.store.keys import Ref, find
from llama_assay.study.document import Document, Place
from llama_assay.study.schema import Study
from llama_assay.system.host import HostFacts
from llama_assay.text import suggestion

_T = TypeVar("_T")


@dataclass
class _Order:
    """A build, and the programs that have been asked of it."""

    recipe: BuildRecipe
    names: list[str] = field(default_factory=list)
    targets: set[str] = field(default_factory=set)
    wishes: set[str] = field(default_factory=set)


class Catalog:
    def __init__(self, study: Study, document: Document, host: HostFacts, digests: Digests) -> None:
        self.study = study
        self.document = document
        self.host = host
        self._digests = digests
        self._recipes: dict[Ref, AnyRecipe] = {}
        self._names: defaultdict[Ref, list[str]] = defaultdict(list)
        self._orders: dict[str, _Order] = {}
        self._prebuilt: dict[str, Ref] = {}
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
                self._files[path] = UserFile(sha256=self._digests.of(path), path=str(path))
            return self._files[path]
        except OSError as error:
            raise self.document.error(place, f"cannot read {path}: {error.strerror}") from None

    def add(self, recipe: AnyRecipe, name: str) -> Ref:
        ref = recipe.ref()
        self._recipes.setdefault(ref, recipe)
        self._names[ref].append(name)
        return ref

    def replace(self, recipe: AnyRecipe) -> None:
        """Change the unkeyed part of a recipe."""
        self._recipes[recipe.ref()] = recipe

    def recipe(self, ref: Ref) -> AnyRecipe | None:
        return self._recipes.get(ref)

    def add_build(self, recipe: BuildRecipe, name: str) -> BuildUse:
        self._orders.setdefault(recipe.key(), _Order(recipe)).names.append(name)
        return BuildUse(identity=recipe.key())

    def add_prebuilt(self, files: tuple[UserFile, ...], name: str) -> BuildUse:
        ref = self.add(LocalRecipe(files=files), name)
        self._prebuilt[ref.key] = ref
        return BuildUse(identity=ref.key, local=files)

    def order(
        self, build: BuildUse, targets: Iterable[str], wishes: Iterable[str] = ()
    ) -> BuildUse:
        if not build.local:
            self._orders[build.identity].targets.update(targets)
            self._orders[build.identity].wishes.update(wishes)
        return build

    def close(self, idle_target: str) -> tuple[tuple[Job, ...], dict[str, Ref]]:
        """All jobs, each after those that it needs, and the artifact of each build."""
        built = dict(self._prebuilt)
        for identity, order in self._orders.items():
            targets = order.targets or (set() if order.wishes else {idle_target})
            programs = {"targets": sorted(targets), "wishes": sorted(order.wishes - targets)}
            recipe = order.recipe.model_copy(update={k: tuple(v) for k, v in programs.items()})
            for name in order.names:
                built[identity] = self.add(recipe, name)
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
        return tuple(jobs.values()), built
