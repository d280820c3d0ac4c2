"""Planning models, and the corpora that calibrate and judge them."""

from llama_assay import workflow_files
from llama_assay.errors import InputError
from llama_assay.llamacpp import building
from llama_assay.plan.catalog import Catalog
from llama_assay.plan.inputs import Fetched
from llama_assay.stages.build.plan import Builds
from llama_assay.stages.local import LocalRecipe
from llama_assay.stages.model import (
    ConvertRecipe,
    CorpusRecipe,
    DownloadRecipe,
    EnvironmentRecipe,
    HubRecipe,
    ImatrixRecipe,
    QuantizeRecipe,
    RandomRecipe,
    TinyRecipe,
)
from llama_assay.stages.model.stand_in_plan import plan_stand_in
from llama_assay.store.keys import Ref
from llama_assay.study import pins
from llama_assay.study.document import Place
from llama_assay.study.schema import Corpus, Model
from llama_assay.text import read_text

CALIBRATION, EVALUATION = 0, 1
DEFAULT_CORPORA = ("llama.cpp's docs, calibration half", "llama.cpp's docs, evaluation half")


class Models:
    def __init__(self, catalog: Catalog, builds: Builds) -> None:
        self._catalog = catalog
        self._builds = builds
        self._planned: dict[str, Fetched] = {}
        self._corpora = {n: self._corpus(n, c) for n, c in catalog.study.corpora.items()}
        self.calibrated_on: dict[str, Ref] = {}
        for name in catalog.study.models:
            self.use(name, ())

    def use(self, name: str, place: Place, children: tuple[str, ...] = ()) -> Fetched:
        model = self._catalog.lookup(self._catalog.study.models, name, "model", place)
        if name in children:
            circle = " from ".join((*children, name))
            raise self._catalog.error(place, f"a model is made from itself: {circle}")
        if name not in self._planned:
            self._planned[name] = self._model(name, model, ("models", name), children)
        return self._planned[name]

    def corpus(self, name: str | None, half: int, place: Place) -> Ref:
        """A corpus by name, or else one half of the first source's docs."""
        if name is not None:
            return self._catalog.lookup(self._corpora, name, "corpus", place)
        checkout = self._builds.sources.checkout(None, place)
        recipe = CorpusRecipe(checkout=checkout, globs=building.DOCS, half=half)
        return self._catalog.add(recipe, DEFAULT_CORPORA[half])

    def _corpus(self, name: str, corpus: Corpus) -> Ref:
        place = ("corpora", name)
        if corpus.source is not None:
            checkout = self._builds.sources.checkout(corpus.source, (*place, "source"))
            recipe = CorpusRecipe(checkout=checkout, globs=corpus.files)
        else:
            if corpus.path is not None:
                # Now, and not after hashing a model that was named by mistake.
                with self._catalog.at(*place, "path"):
                    read_text(self._catalog.locate(corpus.path), "corpus")
            recipe = CorpusRecipe(file=self._file(name, corpus, "corpus.txt", place))
        return self._catalog.add(recipe, name)

    def _model(self, name: str, model: Model, place: Place, children: tuple[str, ...]) -> Fetched:
        if model.like is not None:
            return Fetched(artifact=plan_stand_in(name, model, place, self._catalog, self._builds))
        if model.tiny is not None:
            build = self._builds.use(model.build, (*place, "build"))
            self._builds.order(build, (), optional_targets=[building.ARCHITECTURES])
            recipe = TinyRecipe(architecture=model.tiny, build=build)
            return Fetched(artifact=self._catalog.add(recipe, name))
        if model.parent is not None:
            parent = self.use(model.parent, (*place, "from"), (*children, name))
            if (original := self._catalog.study.models[model.parent]).like is not None:
                advice = f"write {{like: {original.like}, quantize: {model.quantize}}}"
                raise self._catalog.error((*place, "from"), f"names a stand-in; {advice}")
            return Fetched(artifact=self._quantized(name, model, parent, place))
        if model.random is not None:
            return Fetched(artifact=self._catalog.add(RandomRecipe(seed=model.random), name))
        if model.hf is not None:
            return Fetched(artifact=self._from_hub(name, model, model.hf, place))
        return self._file(name, model, "model.gguf", place)

    def _file(self, name: str, entry: Model | Corpus, saved_as: str, place: Place) -> Fetched:
        catalog = self._catalog
        if entry.url is not None and entry.sha256 is not None:
            if len(building.split_shards(entry.url.partition("?")[0])) > 1:
                advice = "one sha256 cannot pin a split model; use hf with file, or a local path"
                raise catalog.error((*place, "url"), advice)
            recipe = DownloadRecipe(sha256=entry.sha256, url=entry.url, name=saved_as)
            return Fetched(artifact=catalog.add(recipe, name))
        path = catalog.locate(str(entry.path))
        if path.is_dir():
            raise catalog.error((*place, "path"), f"{path} is a folder; name a file")
        shards = map(path.with_name, building.split_shards(path.name))
        files = tuple(catalog.user_file(shard, (*place, "path")) for shard in shards)
        if entry.sha256 not in (None, files[0].sha256):
            raise catalog.error((*place, "sha256"), f"{path} has SHA-256 {files[0].sha256}")
        return Fetched(artifact=catalog.add(LocalRecipe(files=files), name), local=files)

    def _from_hub(self, name: str, model: Model, repository: str, place: Place) -> Ref:
        catalog, host = self._catalog, self._catalog.host
        if model.revision is None or not pins.is_hash(model.revision):
            try:
                advice = f"pin revision: {pins.hub_revision(repository, model.revision)}"
            except InputError as error:
                advice = f"take one from https://huggingface.co/{repository}/commits ({error})"
            problem = f"needs a full commit hash as its revision, since a name can move; {advice}"
            raise catalog.error((*place, "revision"), problem)
        hub = HubRecipe(repository=repository, revision=model.revision.lower(), file=model.file)
        weights = catalog.add(hub, name)
        if model.file is not None:
            return weights
        checkout = self._builds.sources.checkout(model.source, (*place, "source"))
        files = tuple(catalog.user_file(p, place) for p in workflow_files.CONVERTER_REQUIREMENTS)
        platform = (host.system, host.cpu.machine, host.python)
        environment = EnvironmentRecipe(requirements=files, platform=platform, checkout=checkout)
        recipe = ConvertRecipe(
            checkout=checkout,
            weights=weights,
            name=repository.rpartition("/")[2],
            environment=catalog.add(environment, "converter"),
        )
        return catalog.add(recipe, name)

    def _quantized(self, name: str, model: Model, parent: Fetched, place: Place) -> Ref:
        build = self._builds.use(model.build, (*place, "build"), building.QUANTIZE)
        imatrix = None
        if model.imatrix and model.imatrix.enabled:
            corpus = self.corpus(model.imatrix.corpus, CALIBRATION, (*place, "imatrix", "corpus"))
            self.calibrated_on[name] = corpus
            calibration = ImatrixRecipe(
                model=parent,
                build=self._builds.order(build, [building.IMATRIX]),
                corpus=corpus,
                chunks=model.imatrix.chunks,
                context=model.imatrix.context,
                requantize=model.requantize,
            )
            imatrix = self._catalog.add(calibration, name)
        recipe = QuantizeRecipe(
            model=parent,
            parent=str(model.parent),
            build=build,
            type=str(model.quantize).upper(),
            imatrix=imatrix,
            tensor_types=tuple((name, kind.upper()) for name, kind in model.tensor_types.items()),
            requantize=model.requantize,
        )
        return self._catalog.add(recipe, name)
