"""The corpus stage."""

from fnmatch import fnmatchcase
from pathlib import Path

from llama_assay.errors import StageError
from llama_assay.plan.context import Context
from llama_assay.stages.model import CORPUS, CorpusRecipe
from llama_assay.stages.source.git import checked_out
from llama_assay.text import read_text


def make_corpus(recipe: CorpusRecipe, context: Context) -> None:
    """One UTF-8 text, from a file or from files of a pinned source."""
    files = [context.file(recipe.file)] if recipe.file else _of_source(recipe, context)
    context.log.write("".join(f"{file}\n" for file in files))
    text = "\n\n".join(read_text(file, "corpus") for file in files)
    if "\0" in text or not text.strip():
        raise StageError(f"the corpus {files[0].name} is empty or is not text")
    (context.draft.folder / CORPUS).write_text(text, encoding="utf-8")


def _of_source(recipe: CorpusRecipe, context: Context) -> list[Path]:
    assert recipe.checkout
    root = checked_out(recipe.checkout, context)
    files = (path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    names = sorted(str(path.relative_to(root)) for path in files)
    chosen = [name for name in names if any(fnmatchcase(name, glob) for glob in recipe.globs)]
    if recipe.half is not None:
        chosen = chosen[recipe.half :: 2]
    if not chosen:
        raise StageError(f"the source has no files like {', '.join(recipe.globs)}; name a corpus")
    return [root / name for name in chosen]
