"""Facts that format 1 left out of its keys, such as the linker and the CPU governor.

To put them into every key would orphan every stored result. So a key without them belongs to the
conditions under which the store first used it, and any other conditions get a key of their own.
"""

from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from llama_assay.errors import StageError
from llama_assay.records import Versioned
from llama_assay.store.results import Results

Conditions = dict[str, str]


class _FirstUse(Versioned):
    conditions: Conditions


def first_used_under(key: str, results: Results) -> Conditions | None:
    try:
        return _FirstUse.read(_note(key, results)).conditions
    except (OSError, ValidationError):
        return None


def claim(keys: Mapping[str, Conditions], results: Results) -> None:
    """Call this under the store's lock."""
    for key, conditions in keys.items():
        if (first := first_used_under(key, results)) is None:
            _FirstUse(conditions=conditions).write(_note(key, results))
        elif first != conditions:
            raise StageError("another host used the store while this run waited; run it again")


def _note(key: str, results: Results) -> Path:
    return results.notes / "conditions" / f"{key}.json"
