"""A user's own files: a model, a text, or a build that others made."""

from pathlib import Path
from typing import Literal

from llama_assay.plan.inputs import UserFile
from llama_assay.store.keys import Recipe


class LocalRecipe(Recipe):
    bulky = True
    any_host = True
    stage: Literal["local"] = "local"
    files: tuple[UserFile, ...]

    def origin(self) -> list[str]:
        return [f"the local file {Path(self.files[0].path).name}, SHA-256 {self.files[0].sha256}"]
