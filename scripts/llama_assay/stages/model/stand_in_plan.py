"""Planning a stand-in. What a header alone can refuse is refused before anything is built."""

from pathlib import Path

from llama_assay.errors import InputError
from llama_assay.llamacpp import building
from llama_assay.llamacpp.scan.references import HubPath, is_remote, parse_reference
from llama_assay.llamacpp.shapes import MODELS
from llama_assay.plan.catalog import Catalog
from llama_assay.stages.build import BuildRecipe
from llama_assay.stages.build.plan import Builds
from llama_assay.stages.model import StandInRecipe
from llama_assay.stages.source import SourceRecipe
from llama_assay.stages.source.git import REPOSITORY
from llama_assay.store.keys import Ref
from llama_assay.study import pins
from llama_assay.study.document import Place
from llama_assay.study.schema import Model
from llama_assay.system import environment, process
from llama_assay.system.process import Command
from llama_assay.text import suggestion

_TIMES_THE_CACHE, _LEAST_COLD, _MOST_COLD = 4, 128 << 20, 1 << 30
# For each weight: at the least, and as usual. That allows for the layers in other types.
_BITS = (1.5, 6.5)


def plan_stand_in(name: str, model: Model, place: Place, catalog: Catalog, builds: Builds) -> Ref:
    # It needs numpy, which a study without a stand-in never waits for.
    from llama_assay.stages.model import originals

    build = builds.use(model.build, (*place, "build"), building.QUANTIZE, building.BENCH)
    with catalog.at(*place, "like"):
        reference = _reference(str(model.like), catalog)
        whole = None if is_remote(reference) else originals.blueprint(reference)
        kind = model.quantize or (MODELS[reference].type if reference in MODELS else "")
        cache = _TIMES_THE_CACHE * catalog.host.cache_bytes
        recipe = StandInRecipe(
            reference=reference,
            name=Path(reference).name,
            header=originals.digest_of(whole) if whole else "",
            pin="" if whole else reference,
            type=kind.upper(),
            cold_bytes=min(max(cache, _LEAST_COLD), _MOST_COLD),
            build=build,
        )
        if not catalog.results.has(recipe.ref()):
            whole = whole or originals.blueprint(reference)
            least, likely = (originals.bytes_of(whole, bits if kind else None) for bits in _BITS)
            recipe = recipe.model_copy(update={"likely_bytes": round(likely)})
            if why := originals.too_large(least, catalog.host.memory_bytes):
                raise InputError(f"{recipe.name}: {why}")
            if (own := builds.recipe(build)) and _lacks(own, whole.architecture, builds, catalog):
                raise InputError(
                    f"{recipe.name} has the architecture '{whole.architecture}', which commit "
                    f"{own.checkout.commit[:12]} does not know"
                )
    return catalog.add(recipe, name)


def _reference(text: str, catalog: Catalog) -> str:
    if text.lower() in MODELS:
        return text.lower()
    if not is_remote(text):
        if not (path := catalog.locate(text)).exists():
            raise InputError(
                f"'{text}' is no file and no built-in name; {suggestion(text, MODELS)}"
            )
        return str(path)
    if not isinstance(found := parse_reference(text), HubPath):
        raise InputError("takes a built-in name, a GGUF's path, or hf:owner/repo/file.gguf")
    if not pins.is_hash(found.revision):
        commit = pins.hub_revision(found.repo, found.revision)
        pinned = HubPath(found.repo, commit, found.path, found.is_file)
        raise InputError(f"needs a full commit hash, since a name can move; write {pinned}")
    return str(found)


def _lacks(build: BuildRecipe, architecture: str, builds: Builds, catalog: Catalog) -> bool:
    """As far as can be known without fetching the source."""
    word, source = f'"{architecture}"', catalog.recipe(build.checkout.source)
    assert isinstance(source, SourceRecipe)
    if any(word in patch.diff for patches in builds.patches.values() for patch in patches):
        return False
    places = [catalog.results.artifact(source.ref()) / REPOSITORY]
    places += (Path(each.git) for each in source.origins if each.git)
    for folder in filter(Path.is_dir, places):
        # Every llama.cpp knows llama, so a source that does not is laid out otherwise.
        found = [_grep(folder, each, source.commit) for each in (word, '"llama"')]
        if found == [1, 0]:
            return True
    return False


def _grep(repository: Path, word: str, commit: str) -> int | None:
    argv = ("git", "-C", str(repository), "grep", "-qF", word, commit, "--", "*llama*.cpp")
    return process.run(Command(argv, environment.for_git())).status
