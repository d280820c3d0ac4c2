"""Planning builds. A build's job is planned last, when all the programs asked of it are known."""

import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from llama_assay.llamacpp import backends, building
from llama_assay.plan.catalog import Catalog, Files
from llama_assay.plan.inputs import BuildUse, UserFile
from llama_assay.plan.outside import named_paths
from llama_assay.plan.planned import PlannedBuild
from llama_assay.stages.build import BuildRecipe, Toolchain
from llama_assay.stages.local import LocalRecipe
from llama_assay.stages.source import Patch
from llama_assay.stages.source.plan import Sources
from llama_assay.store.keys import Conditions, Ref
from llama_assay.study.document import Place
from llama_assay.study.patches import touched_files
from llama_assay.study.schema import Build, Dependency, Study
from llama_assay.system import devices, environment
from llama_assay.system.host import probe_compiler

_COMPILER_OPTIONS = ("CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER")
_LINKER = re.compile(r"(?:-fuse-ld=|CMAKE_LINKER_TYPE=)(\w+)")


def named_compilers(study: Study) -> set[str]:
    pairs = (build.compiler for build in study.builds.values() if build.compiler)
    return {name for pair in pairs for name in (pair.c, pair.cxx)}


def _from_the_top(name: str) -> str:
    """A patch may have been made with other prefixes than a/ and b/, or in a folder."""
    if "ggml/" in name:
        return name[name.find("ggml/") :]
    if "ggml" in name:
        return f"ggml/src/{name[name.find('ggml') :]}"
    return name[name.find("src/") :] if "src/" in name else name


@dataclass
class _Wanted:
    """A build, and the programs that have been asked of it."""

    recipe: BuildRecipe
    names: list[str] = field(default_factory=list)
    targets: set[str] = field(default_factory=set)
    optional_targets: set[str] = field(default_factory=set)
    counted: set[str] = field(default_factory=set)


class Builds:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._compilers = dict(catalog.host.compilers)
        self.sources = Sources(catalog)
        self.planned: dict[str, PlannedBuild] = {}
        self.patches: dict[str, tuple[Patch, ...]] = {}
        self._uses: dict[str, BuildUse] = {}
        self._wanted: dict[str, _Wanted] = {}
        self._built: dict[str, Ref] = {}
        for name, build in catalog.study.builds.items():
            if build.path is None:
                self._build(name, build, ("builds", name))
            else:
                self._prebuilt(name, build.path, ("builds", name, "path"))

    def named(self, name: str | None, place: Place) -> PlannedBuild:
        """A build by name, or else the first source, unpatched."""
        if name is not None:
            self._catalog.lookup(self._catalog.study.builds, name, "build", place)
            return self.planned[name]
        self.sources.checkout(None, place)
        first = next(iter(self._catalog.study.sources))
        plain = (Build(source=first), Build())
        named = (name for name, build in self._catalog.study.builds.items() if build in plain)
        if (name := next(named, f"{first} (unpatched)")) not in self.planned:
            self._build(name, plain[0], place)
        return self.planned[name]

    def use(
        self, name: str | None, place: Place, *programs: str, emulated: bool = False
    ) -> BuildUse:
        build = self._uses[name := self.named(name, place).name]
        declared = self._catalog.study.builds.get(name, Build())
        # A kernel with binfmt_misc would emulate it unasked, and we would time the emulator.
        if declared.toolchain and not emulated:
            problem = f"'{name}' has a cross toolchain, so only an experiment with emulate runs it"
            raise self._catalog.error(place, problem)
        present = {Path(file.path).name for file in build.local}
        if build.local and (absent := sorted(set(programs) - present)):
            raise self._catalog.error(place, f"{declared.path} has no {absent[0]}")
        return self.order(build, programs)

    def variant(self, name: str, build: Build, of: str) -> BuildUse:
        """A build that the study does not declare, with the source and patches of another."""
        if name not in self._uses:
            self._build(name, build, ("builds", of))
        return self._uses[name]

    def order(
        self, build: BuildUse, targets: Iterable[str], optional_targets: Iterable[str] = ()
    ) -> BuildUse:
        if not build.local:
            self._wanted[build.identity].targets.update(targets)
            self._wanted[build.identity].optional_targets.update(optional_targets)
        return build

    def expect_counters(self, build: BuildUse, files: Iterable[str]) -> None:
        self._wanted[build.identity].counted.update(files)

    def recipe(self, build: BuildUse | None) -> BuildRecipe | None:
        """Without its targets. None for a build that others made."""
        return self._wanted[build.identity].recipe if build and not build.local else None

    def changed_files(self, *uses: BuildUse) -> set[str] | None:
        """Between two builds. None where their commits differ, which only a job can look into."""
        if len({recipe.checkout for use in uses if (recipe := self.recipe(use))}) > 1:
            return None
        theirs, ours = (self.patches[self.name(use)] for use in uses)
        if [patch.sha256 for patch in theirs] == [patch.sha256 for patch in ours]:
            return set()
        shared = {patch.sha256 for patch in theirs} & {patch.sha256 for patch in ours}
        differing = [patch for patch in (*theirs, *ours) if patch.sha256 not in shared] or ours
        return {_from_the_top(name) for patch in differing for name in touched_files(patch.diff)}

    def gpu_backends(self, build: BuildUse | None) -> list[str]:
        if recipe := self.recipe(build):
            return backends.of_options(recipe.options)
        return backends.of_libraries(Path(f.path).name for f in (build.local if build else ()))

    def name(self, build: BuildUse | None) -> str:
        return next(v.name for v in self.planned.values() if build and v.identity == build.identity)

    def close(self) -> dict[str, Ref]:
        """Plan the jobs. Returns the artifact for each build's identity."""
        for identity, wanted in self._wanted.items():
            targets = wanted.targets or (set() if wanted.optional_targets else {building.BENCH})
            programs = {
                "targets": sorted(targets),
                "optional_targets": sorted(wanted.optional_targets - targets),
                "counted": sorted(wanted.counted),
            }
            recipe = wanted.recipe.model_copy(update={k: tuple(v) for k, v in programs.items()})
            for name in wanted.names:
                self._built[identity] = self._catalog.add(recipe, name)
        return self._built

    def _prebuilt(self, name: str, path: str, place: Place) -> None:
        folder = self._catalog.locate(path)
        if not (programs := [folder / p for p in building.PROGRAMS if (folder / p).is_file()]):
            raise self._catalog.error(place, f"{folder} is no folder with {building.BENCH}")
        homes = {program.resolve().parent for program in programs}
        found = {f.resolve() for h in homes for glob in building.LIBRARIES for f in h.glob(glob)}
        paths = (*programs, *sorted(found, key=lambda file: file.name))
        files = tuple(self._catalog.user_file(file, place) for file in paths if file.exists())
        ref = self._catalog.add(LocalRecipe(files=files), name)
        use = self._uses[name] = BuildUse(identity=ref.key, local=files)
        self._built[ref.key] = ref
        self.patches[name] = ()
        self.planned[name] = PlannedBuild(
            name=name, identity=use.identity, commit="", patches=(), options={}, compiler="unknown"
        )

    def _build(self, name: str, build: Build, place: Place) -> None:
        catalog, check = self._catalog, self.sources.patched(name, build, place)
        toolchain, files = self._toolchain(build, place), Files(catalog)
        options = {k: files.word(v, (*place, "cmake", k)) for k, v in sorted(build.cmake.items())}
        if loose := next((k for k, value in options.items() if "{study}" in value), None):
            raise catalog.error((*place, "cmake", loose), "name a file after {study}/")
        if build.toolchain is not None:
            file = files.number(catalog.locate(build.toolchain), (*place, "toolchain"))
            options = building.CROSS | options | {"CMAKE_TOOLCHAIN_FILE": file}
        recipe = BuildRecipe(
            checkout=check.checkout,
            patched=check.patched,
            check=check.ref(),
            toolchain=toolchain,
            options=options,
            files=tuple(files.found),
            dependencies=tuple(
                (key.upper(), self._dependency(each, (*place, "dependencies", key)))
                for key, each in sorted(build.dependencies.items())
            ),
            cpu=catalog.host.cpu if building.is_native(options) else None,
            presets=building.DEFAULT_OPTIONS,
        )
        recipe = catalog.under(self._conditions(build, place), recipe)
        self._wanted.setdefault(identity := recipe.key(), _Wanted(recipe)).names.append(name)
        self._uses[name] = self.order(BuildUse(identity=identity), build.targets)
        self.patches[name] = check.patches
        self.planned[name] = PlannedBuild(
            name=name,
            identity=identity,
            commit=check.checkout.commit,
            patches=tuple(f"{patch.name} ({patch.sha256[:12]})" for patch in check.patches),
            options=(building.CROSS if build.toolchain else {}) | build.cmake,
            compiler=toolchain.cxx.version,
        )

    def _conditions(self, build: Build, place: Place) -> Conditions:
        """The rest of the toolchain, and the files that options name by an absolute path."""
        host, words = self._catalog.host, [f"{k}={v}" for k, v in sorted(build.cmake.items())]
        linkers = (shutil.which(f"ld.{name.lower()}") for name in _LINKER.findall(" ".join(words)))
        paths = [*map(Path, filter(None, linkers)), *named_paths(build.cmake.values())]
        files = {p.name: self._catalog.user_file(p, place).sha256 for p in paths if p.is_file()}
        cxx = build.compiler.cxx if build.compiler else host.default_compilers[1]
        found = {"linker": self._compilers[cxx].linker, "libc": host.libc, **files}
        for backend in backends.of_options(build.cmake):
            found |= devices.toolchain(backend, build.cmake)
        return found | environment.toolchains()

    def _dependency(self, dependency: Dependency, place: Place) -> UserFile:
        file = self._catalog.user_file(self._catalog.locate(dependency.path), place)
        if dependency.sha256 not in (None, file.sha256):
            raise self._catalog.error(place, f"{file.path} has SHA-256 {file.sha256}")
        return file

    def _toolchain(self, build: Build, place: Place) -> Toolchain:
        host = self._catalog.host
        for option in build.cmake:
            if option.partition(":")[0] in _COMPILER_OPTIONS:
                advice = "name it with the build's compiler key, so that its version is recorded"
                raise self._catalog.error((*place, "cmake", option), advice)
        names = (build.compiler.c, build.compiler.cxx) if build.compiler else host.default_compilers
        for name in names:
            if name not in self._compilers and (found := probe_compiler(name)):
                self._compilers[name] = found
            if name not in self._compilers:
                absent = f"no working compiler '{name}' is on PATH"
                several = f"'{name}' is not one program; name the compiler alone, in CC and CXX too"
                raise self._catalog.error((*place, "compiler"), several if " " in name else absent)
        c, cxx = (self._compilers[name] for name in names)
        programs = tuple(self._catalog.user_file(Path(each.path), place) for each in (c, cxx))
        return Toolchain(system=host.system, c=c.identity, cxx=cxx.identity, programs=programs)
