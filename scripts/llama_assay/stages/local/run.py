"""The local stage."""

from llama_assay.plan.context import Context
from llama_assay.stages.local import LocalRecipe


def make(recipe: LocalRecipe, context: Context) -> None:
    """The file stays where it is. The artifact says what was there."""
    lines = [f"{file.sha256}  {context.user_file(file).name}\n" for file in recipe.files]
    context.log.write("".join(f"{file.sha256}  {file.path}\n" for file in recipe.files))
    (context.draft.folder / "SHA256SUMS").write_text("".join(lines))
