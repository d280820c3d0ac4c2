"""From a checked tree to programs."""

from typing import Literal

from pydantic import Field

from llama_assay.plan.inputs import Checkout, UserFile
from llama_assay.plan.launch import Launch
from llama_assay.plan.planned import Plan
from llama_assay.records import Record
from llama_assay.store import older
from llama_assay.store.keys import Conditions, Recipe, Ref, Unkeyed
from llama_assay.system.facts import Compiler, Cpu


class Toolchain(Record):
    system: str
    c: Compiler
    cxx: Compiler
    programs: tuple[UserFile, UserFile]
    """A wrapper, or a patched compiler, has the version of the real one."""


class BuildRecipe(Recipe):
    bulky = True
    stage: Literal["build"] = "build"
    checkout: Checkout
    patched: Ref
    check: Ref
    toolchain: Toolchain
    options: dict[str, str]
    cpu: Cpu | None
    files: tuple[UserFile, ...] = ()
    """In an option's value, {study#N} stands for the Nth of these."""
    dependencies: tuple[tuple[str, UserFile], ...] = ()
    targets: tuple[str, ...] = ()
    optional_targets: tuple[str, ...] = Field(default=(), alias="wishes")
    """Targets that are built if the project has them."""
    presets: dict[str, str] = older.PRESETS
    conditions: Conditions | None = None
    counted: Unkeyed[tuple[str, ...]] = ()
    """Files that a later job will want with line counters."""

    @property
    def checks(self) -> tuple[Ref, ...]:
        return (self.check,)

    def origin(self) -> list[str]:
        return [
            self.toolchain.cxx.version,
            *(f"-D{name}={value}" for name, value in self.options.items()),
        ]


def build_recipe(launch: Launch, plan: Plan) -> BuildRecipe | None:
    """None for an arm without a build, or with one that others made."""
    recipe = launch.build and plan.by_ref[plan.built[launch.build.identity]].recipe
    return recipe if isinstance(recipe, BuildRecipe) else None
