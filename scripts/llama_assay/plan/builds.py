"""Planning sources and builds."""

import hashlib
from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.llamacpp import building
from llama_assay.plan import pins, supplies
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.files import Files
from llama_assay.plan.supplies import BuildUse, Checkout, Origin, Patch
from llama_assay.plan.views import BuildView
from llama_assay.study.document import Place
from llama_assay.study.patches import read_patch
from llama_assay.study.schema import Build, Dependency, Source, Study
from llama_assay.system import environment

_COMPILER_OPTIONS = ("CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER")


def named_compilers(study: Study) -> set[str]:
    return {
        name for b in study.builds.values() if b.compiler for name in (b.compiler.c, b.compiler.cxx)
    }


class Builds:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._checkouts = {n: self._source(n, s) for n, s in catalog.study.sources.items()}
        self.views: dict[str, BuildView] = {}
        self.patches: dict[str, tuple[Patch, ...]] = {}
        self._uses: dict[str, BuildUse] = {}
        for name, build in catalog.study.builds.items():
            if build.path is None:
                self._build(name, build, ("builds", name))
            else:
                self._prebuilt(name, build.path, ("builds", name, "path"))

    def checkout(self, name: str | None, place: Place) -> Checkout:
        """A source by name, or else the first."""
        if name is None and not self._checkouts:
            raise self._catalog.document.error(place, "needs llama.cpp, and there are no sources")
        name = next(iter(self._checkouts)) if name is None else name
        return self._catalog.lookup(self._checkouts, name, "source", place)

    def view(self, name: str | None, place: Place) -> BuildView:
        """A build by name, or else the first source, unpatched."""
        if name is not None:
            self._catalog.lookup(self._catalog.study.builds, name, "build", place)
            return self.views[name]
        self.checkout(None, place)
        first = next(iter(self._checkouts))
        plain = (Build(source=first), Build())
        named = (name for name, build in self._catalog.study.builds.items() if build in plain)
        if (name := next(named, f"{first} (unpatched)")) not in self.views:
            self._build(name, plain[0], place)
        return self.views[name]

    def use(
        self, name: str | None, place: Place, *programs: str, emulated: bool = False
    ) -> BuildUse:
        build = self._uses[name := self.view(name, place).name]
        declared = self._catalog.study.builds.get(name, Build())
        # A kernel with binfmt_misc would emulate it unasked, and we would time the emulator.
        if declared.toolchain and not emulated:
            problem = f"'{name}' has a cross toolchain, so only an experiment with emulate runs it"
            raise self._catalog.document.error(place, problem)
        present = {Path(file.path).name for file in build.local}
        if build.local and (absent := sorted(set(programs) - present)):
            raise self._catalog.document.error(place, f"{declared.path} has no {absent[0]}")
        return self._catalog.order(build, programs)

    def _prebuilt(self, name: str, path: str, place: Place) -> None:
        folder = self._catalog.document.locate(path)
        if not (programs := [folder / p for p in building.PROGRAMS if (folder / p).is_file()]):
            raise self._catalog.document.error(
                place, f"{folder} is no folder with {building.BENCH}"
            )
        homes = {program.resolve().parent for program in programs}
        found = {f.resolve() for h in homes for glob in building.LIBRARIES for f in h.glob(glob)}
        paths = (*programs, *sorted(found, key=lambda file: file.name))
        files = tuple(self._catalog.user_file(file, place) for file in paths if file.exists())
        use = self._uses[name] = self._catalog.add_prebuilt(files, name)
        self.patches[name] = ()
        self.views[name] = BuildView(
            name=name, identity=use.identity, commit="", patches=(), options={}, compiler="unknown"
        )

    def _source(self, name: str, source: Source) -> Checkout:
        document = self._catalog.document
        origins = [Origin(mirror=False, git=self._repository(source.git))] + [
            Origin(
                mirror=True, git=m.git and self._repository(m.git), sdist=m.sdist, sha256=m.sha256
            )
            for m in source.mirrors
        ]
        if not source.mirrors and (git := str(origins[0].git))[0] == "/" and not Path(git).exists():
            raise document.error(("sources", name, "git"), f"there is no folder {git}")
        if not pins.is_hash(source.commit):
            asked = origins[1:] if source.mirrors and environment.mirrors_only() else origins
            found = pins.git_commit([o.git for o in asked if o.git], source.commit)
            advice = f"pin commit: {found}" if found else "pin the hash that git rev-parse prints"
            problem = f"'{source.commit}' is no full commit hash, and a name can move; {advice}"
            raise document.error(("sources", name, "commit"), problem)
        recipe = supplies.SourceRecipe(commit=source.commit.lower(), origins=tuple(origins))
        if isinstance(twin := self._catalog.recipe(recipe.ref()), supplies.SourceRecipe):
            self._catalog.replace(
                twin.model_copy(update={"origins": twin.origins + recipe.origins})
            )
        return Checkout(source=self._catalog.add(recipe, name), commit=recipe.commit)

    def _repository(self, text: str) -> str:
        return text if pins.is_address(text) else str(self._catalog.document.locate(text))

    def _build(self, name: str, build: Build, place: Place) -> None:
        catalog = self._catalog
        if build.source is None and len(self._checkouts) > 1:
            raise catalog.document.error(place, "needs 'source', since there are several")
        checkout = self.checkout(build.source, (*place, "source"))
        patches = tuple(
            patch
            for n, path in enumerate(build.patches)
            for patch in self._read_patch(path, (*place, "patches", n))
        )
        patched = catalog.add(supplies.PatchRecipe(checkout=checkout, patches=patches), name)
        check = supplies.CheckRecipe(checkout=checkout, patches=patches, patched=patched)
        toolchain = self._toolchain(build, place)
        files = Files(catalog)
        options = {k: files.word(v, (*place, "cmake", k)) for k, v in sorted(build.cmake.items())}
        if loose := next((k for k, value in options.items() if "{study}" in value), None):
            raise catalog.document.error((*place, "cmake", loose), "name a file after {study}/")
        if build.toolchain is not None:
            file = files.number(catalog.document.locate(build.toolchain), (*place, "toolchain"))
            options = building.CROSS | options | {"CMAKE_TOOLCHAIN_FILE": file}
        recipe = supplies.BuildRecipe(
            checkout=checkout,
            patched=patched,
            check=catalog.add(check, name),
            toolchain=toolchain,
            options=options,
            files=tuple(files.found),
            dependencies=tuple(
                (key.upper(), self._dependency(each, (*place, "dependencies", key)))
                for key, each in sorted(build.dependencies.items())
            ),
            cpu=catalog.host.cpu if building.is_native(options) else None,
        )
        use = self._uses[name] = catalog.order(catalog.add_build(recipe, name), build.targets)
        self.patches[name] = patches
        self.views[name] = BuildView(
            name=name,
            identity=use.identity,
            commit=checkout.commit,
            patches=tuple(f"{patch.name} ({patch.sha256[:12]})" for patch in patches),
            options=(building.CROSS if build.toolchain else {}) | build.cmake,
            compiler=toolchain.cxx.version,
        )

    def _dependency(self, dependency: Dependency, place: Place) -> supplies.UserFile:
        file = self._catalog.user_file(self._catalog.document.locate(dependency.path), place)
        if dependency.sha256 not in (None, file.sha256):
            raise self._catalog.document.error(place, f"{file.path} has SHA-256 {file.sha256}")
        return file

    def _read_patch(self, path: str, place: Place) -> list[Patch]:
        document = self._catalog.document
        try:
            diffs = read_patch(document.locate(path))
        except InputError as error:
            raise document.error(place, str(error)) from None
        return [
            Patch(
                sha256=hashlib.sha256(diff.encode("latin-1")).hexdigest(),
                name=Path(path).name + (f", part {n} of {len(diffs)}" if len(diffs) > 1 else ""),
                diff=diff,
            )
            for n, diff in enumerate(diffs, 1)
        ]

    def _toolchain(self, build: Build, place: Place) -> supplies.Toolchain:
        host, document = self._catalog.host, self._catalog.document
        for option in build.cmake:
            if option.partition(":")[0] in _COMPILER_OPTIONS:
                advice = "name it with the build's compiler key, so that its version is recorded"
                raise document.error((*place, "cmake", option), advice)
        names = (build.compiler.c, build.compiler.cxx) if build.compiler else host.default_compilers
        for name in names:
            if name not in host.compilers:
                problem = f"no working compiler '{name}' is on PATH"
                if " " in name:
                    problem = (
                        f"'{name}' is not one program; name the compiler alone, in CC and CXX too"
                    )
                raise document.error((*place, "compiler"), problem)
        c, cxx = (host.compilers[name] for name in names)
        programs = [self._catalog.user_file(Path(each.path), place) for each in (c, cxx)]
        return supplies.Toolchain(
            system=host.system, c=c.identity, cxx=cxx.identity, programs=(programs[0], programs[1])
        )
