"""Finding the store's other checks of an arm. What was wrong once is wrong until the arm changes.

An arm is its build, model, flags and variables. Its label, workloads and threads may differ.
"""

from collections.abc import Iterator
from typing import Any

from llama_assay.errors import StageError
from llama_assay.stages.stored import Stored
from llama_assay.store.keys import Ref, digest
from llama_assay.store.manifest import Manifest

_Recipe = dict[str, Any]


def _arms(launch: _Recipe, setup: _Recipe) -> set[str]:
    """One for each model that it runs."""
    rest = {name: value for name, value in launch.items() if name not in ("model", "threads")}
    if not setup.get("program"):
        # The study's own program may make anything of these.
        rest |= {"threads": launch.get("threads"), "inputs": setup.get("inputs")}
    models = (run.get("model") or launch.get("model") for run in setup["runs"])
    return {digest([rest, model]) for model in models}


def _is_of(theirs: _Recipe, ours: _Recipe, side: str) -> bool:
    return not _arms(theirs[side], theirs["setup"]).isdisjoint(_arms(ours[side], ours["setup"]))


def _is_other(manifest: Manifest, stored: Stored) -> bool:
    """And whole. `llama-assay check` tells of those that are not."""
    try:
        return manifest.ref not in stored.plan.by_ref and bool(
            stored.results.verified(manifest.ref)
        )
    except StageError:
        return False


def checks(ours: _Recipe, stage: str, stored: Stored) -> Iterator[Manifest]:
    """A stage's artifacts outside this plan that compare the same two arms as this recipe does."""
    for manifest in stored.manifests(stage):
        recipe: Any = manifest.recipe.get("check") if stage == "reach" else manifest.recipe
        alike = recipe and all(_is_of(recipe, ours, side) for side in ("launch", "baseline"))
        if stage == "architectures":
            # Its models are not the study's, and so it tells of the builds themselves.
            sides = ((recipe[side], ours[side]) for side in ("launch", "baseline"))
            alike = all(
                one.get(k) == other.get(k) for one, other in sides for k in ("build", "env")
            )
        if alike and _is_other(manifest, stored):
            yield manifest


def probes(ours: Ref, theirs: Ref, stored: Stored) -> Iterator[tuple[Manifest, Manifest]]:
    """Other untimed runs of the same two arms, in pairs of one label and workload."""

    def runs_of(ref: Ref) -> Iterator[tuple[str, Manifest]]:
        wanted = stored.as_stored(ref)
        for each in stored.manifests(ref.stage):
            of_the_arm = _is_of(each.recipe, wanted, "launch")
            if of_the_arm and ((each.ref == ref and stored[ref].ok) or _is_other(each, stored)):
                yield digest([each.recipe["setup"], each.recipe.get("label")]), each

    others = dict(runs_of(theirs))
    for when, own in runs_of(ours):
        if own.ref != ours and when in others:
            yield own, others[when]


def sets(pair: tuple[_Recipe, _Recipe], stored: Stored) -> Iterator[tuple[Manifest, int, int]]:
    """Other measurements with the two arms of these recipes, and their numbers there."""
    for manifest in stored.manifests("measure"):
        recipe: Any = manifest.recipe
        arms = [_arms(launch, recipe["setup"]) for launch in recipe["launches"]]
        ours, theirs = (
            [n for n, arm in enumerate(arms) if arm & _arms(each["launch"], each["setup"])]
            for each in pair
        )
        if ours and theirs and _is_other(manifest, stored):
            yield from ((manifest, arm, theirs[0]) for arm in ours if arm != theirs[0])
