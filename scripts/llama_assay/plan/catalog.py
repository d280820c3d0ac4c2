"""The jobs found so far while planning, and the inputs that every part of planning reads."""

import contextlib
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from llama_assay.errors import AssayError, InputError
from llama_assay.plan.inputs import BuildUse, UserFile
from llama_assay.plan.outside import PATH_END, exists
from llama_assay.plan.planned import Job
from llama_assay.store.keys import Conditions, Recipe, Ref, find
from llama_assay.store.older import OlderKeys
from llama_assay.store.results import Results
from llama_assay.study.document import Document, Place
from llama_assay.study.schema import Study
from llama_assay.system.host import HostFacts
from llama_assay.text import suggestion

_T = TypeVar("_T")
_R = TypeVar("_R", bound=Recipe)
_STUDY = "{study}/"


class Catalog:
    def __init__(self, study: Study, document: Document, host: HostFacts, results: Results) -> None:
        self.study = study
        self.document = document
        self.error, self.locate = document.error, document.locate
        self.host = host
        self.results = results
        self.older_keys = OlderKeys(results)
        self._recipes: dict[Ref, Recipe] = {}
        self._names: defaultdict[Ref, list[str]] = defaultdict(list)
        self._files: dict[Path, UserFile] = {}

    @contextlib.contextmanager
    def at(self, *place: str | int, kind: type[AssayError] = InputError) -> Iterator[None]:
        """An error in the block is reported at this place in the study."""
        try:
            yield
        except kind as error:
            raise self.error(place, str(error)) from None

    def lookup(self, section: Mapping[str, _T], name: str, kind: str, place: Place) -> _T:
        if name not in section:
            raise self.error(place, f"no {kind} is named '{name}'; {suggestion(name, section)}")
        return section[name]

    def user_file(self, path: Path, place: Place) -> UserFile:
        try:
            if path.exists() and not (path.is_file() or path.is_dir()):
                raise self.error(place, f"{path} is neither a file nor a folder")
            if path not in self._files:
                self._files[path] = UserFile(sha256=self.results.digests.of(path), path=str(path))
            return self._files[path]
        except OSError as error:
            raise self.error(place, f"cannot read {path}: {error.strerror}") from None

    def add(self, recipe: Recipe, name: str) -> Ref:
        ref = recipe.ref()
        self._recipes.setdefault(ref, recipe)
        self._names[ref] += [] if name in self._names[ref] else [name]
        return ref

    def replace(self, recipe: Recipe) -> None:
        """Change the unkeyed part of a recipe."""
        self._recipes[recipe.ref()] = recipe

    def recipe(self, ref: Ref) -> Recipe | None:
        return self._recipes.get(ref)

    def under(self, conditions: Conditions, recipe: _R) -> _R:
        """The recipe with its conditions, unless the store has it under a key without them."""
        if self.older_keys.stands_for(recipe.key(), conditions):
            return recipe
        return recipe.model_copy(update={"conditions": conditions})

    def jobs(self, built: Mapping[str, Ref]) -> tuple[Job, ...]:
        """Each after those that it needs. `built` has the artifact for each build's identity."""
        jobs: dict[Ref, Job] = {}

        def visit(ref: Ref) -> None:
            if ref in jobs:
                return
            recipe = self._recipes[ref]
            builds = [built[use.identity] for use in find(BuildUse, recipe)]
            checks = (check for build in builds for check in self._recipes[build].checks)
            own = (need for need in find(Ref, recipe) if need not in recipe.checks)
            needs = tuple(dict.fromkeys([*own, *builds, *checks]))
            for need in needs:
                visit(need)
            names = tuple(dict.fromkeys(self._names[ref]))
            jobs[ref] = Job(ref=ref, names=names, needs=needs, recipe=recipe)

        for ref in self._recipes:
            visit(ref)
        return tuple(jobs.values())


class Files:
    """Swaps paths for numbers, so that a key holds a file's content and not its place."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.found: list[UserFile] = []

    def word(self, word: str, place: Place) -> str:
        head, *tails = word.split(_STUDY)
        return head + "".join(self._leading_path(tail, place) for tail in tails)

    def words(self, words: tuple[str, ...], place: Place) -> tuple[str, ...]:
        return tuple(self.word(word, place) for word in words)

    def command(self, words: tuple[str, ...], place: Place) -> tuple[str, ...]:
        """Like `words`, and the first is a program: a path, or a name on PATH."""
        if not words or words[0].startswith(("{build}", "{study}", "{model}")):
            return self.words(words, place)
        if "/" in words[0]:
            program = self.number(self._catalog.locate(words[0]), place)
        elif found := shutil.which(words[0]):
            # One file can be several programs, by the name that it is called by.
            program = self.number(Path(found).absolute(), place, called=f":{words[0]}")
        else:
            hint = f"for a built one write {{build}}/{words[0]}, for your own {{study}}/{words[0]}"
            raise self._catalog.error(place, f"no program '{words[0]}' is on PATH; {hint}")
        return (program, *self.words(words[1:], place))

    def _leading_path(self, text: str, place: Place) -> str:
        """A path may hold spaces and have a shell's words after it: take the longest there is."""
        ends = [match.start() for match in PATH_END.finditer(text)]
        folder = self._catalog.locate(".")
        end = next((end for end in reversed(ends) if end and exists(folder / text[:end])), ends[0])
        if (folder / text[:end]).resolve() == folder.resolve():
            if text[end : end + 1] == "{":
                raise self._catalog.error(place, "write the path after {study}/ out in full")
            return _STUDY + text
        if text[end : end + 1] in ("*", "?", "$", "[") and not exists(folder / text[:end]):
            # A shell will finish this name, so any file of its folder may be read.
            end = text.rfind("/", 0, end) + 1
            if not end:
                return _STUDY + text
        return self.number(folder / text[:end], place) + text[len(text[:end].rstrip("/")) :]

    def number(self, path: Path, place: Place, called: str = "") -> str:
        self.found.append(self._catalog.user_file(path, place))
        return f"{{study#{len(self.found) - 1}{called}}}"
