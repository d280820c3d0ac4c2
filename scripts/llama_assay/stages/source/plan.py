"""Planning sources and their patches."""

import hashlib
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.inputs import Checkout
from llama_assay.stages.source import CheckRecipe, Origin, Patch, PatchRecipe, SourceRecipe
from llama_assay.study import pins
from llama_assay.study.document import Place
from llama_assay.study.patches import read_patch, without_headings
from llama_assay.study.schema import Build, Source
from llama_assay.system import environment


class Sources:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._checkouts = {n: self._source(n, s) for n, s in catalog.study.sources.items()}

    def checkout(self, name: str | None, place: Place) -> Checkout:
        """A source by name, or else the first."""
        if name is None and not self._checkouts:
            raise self._catalog.error(place, "needs llama.cpp, and there are no sources")
        name = next(iter(self._checkouts)) if name is None else name
        return self._catalog.lookup(self._checkouts, name, "source", place)

    def patched(self, name: str, build: Build, place: Place) -> CheckRecipe:
        """Plan a build's tree, and the check of it."""
        catalog = self._catalog
        if build.source is None and len(self._checkouts) > 1:
            raise catalog.error(place, "needs 'source', since there are several")
        checkout = self.checkout(build.source, (*place, "source"))
        patches = tuple(
            patch
            for n, path in enumerate(build.patches)
            for patch in self._read_patch(path, (*place, "patches", n))
        )
        patched = catalog.add(PatchRecipe(checkout=checkout, patches=patches), name)
        catalog.add(check := CheckRecipe(checkout=checkout, patches=patches, patched=patched), name)
        return check

    def _source(self, name: str, source: Source) -> Checkout:
        origins = [Origin(mirror=False, git=self._repository(source.git))]
        for mirror in source.mirrors:
            address = mirror.git and self._repository(mirror.git)
            origins += [Origin(mirror=True, git=address, sdist=mirror.sdist, sha256=mirror.sha256)]
        if not source.mirrors and (git := str(origins[0].git))[0] == "/" and not Path(git).exists():
            raise self._catalog.error(("sources", name, "git"), f"there is no folder {git}")
        if not pins.is_hash(source.commit):
            asked = origins[1:] if source.mirrors and environment.mirrors_only() else origins
            advice = _how_to_pin([origin.git for origin in asked if origin.git], source.commit)
            problem = f"'{source.commit}' is no full commit hash, and a name can move; {advice}"
            raise self._catalog.error(("sources", name, "commit"), problem)
        recipe = SourceRecipe(commit=source.commit.lower(), origins=tuple(origins))
        if isinstance(twin := self._catalog.recipe(recipe.ref()), SourceRecipe):
            both = twin.origins + recipe.origins
            self._catalog.replace(twin.model_copy(update={"origins": both}))
        return Checkout(source=self._catalog.add(recipe, name), commit=recipe.commit)

    def _repository(self, text: str) -> str:
        return text if pins.is_address(text) else str(self._catalog.locate(text))

    def _read_patch(self, path: str, place: Place) -> list[Patch]:
        with self._catalog.at(*place):
            diffs = read_patch(self._catalog.locate(path))
        return [
            Patch(
                sha256=hashlib.sha256(without_headings(diff).encode("latin-1")).hexdigest(),
                name=Path(path).name + (f", part {n} of {len(diffs)}" if len(diffs) > 1 else ""),
                path=str(self._catalog.locate(path)),
                diff=diff,
            )
            for n, diff in enumerate(diffs, 1)
        ]


def _how_to_pin(repositories: list[str], name: str) -> str:
    advice = "pin the hash that git rev-parse prints"
    for repository in repositories:
        try:
            if found := pins.git_commit(repository, name):
                return f"pin commit: {found}"
        except InputError as error:
            advice += f" ({error})"
    return advice
