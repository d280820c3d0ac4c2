"""Why a job would run: its recipe against that of the last artifact of its name."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, JsonValue

from llama_assay.errors import StageError
from llama_assay.plan.inputs import BuildUse, UserFile
from llama_assay.plan.planned import Job, Plan
from llama_assay.stages.source import Patch
from llama_assay.store import register
from llama_assay.store.keys import Ref, keyed
from llama_assay.store.manifest import without_tokens
from llama_assay.store.results import Results
from llama_assay.text import hide_tokens_of

_MOST_REASONS = 4
_LONGEST_VALUE = 60


def reasons(plan: Plan, results: Results) -> Iterator[tuple[Job, str]]:
    entry = register.entry_of(Path(plan.study.file), results)
    for job in (job for job in plan.jobs if not results.has(job.ref)):
        earlier = [ref for name in job.names for ref in entry.earlier(job.ref.stage, name)]
        if failure := results.failure(job.ref):
            yield job, f"it failed last time: {failure.cause}"
        elif any(results.journal(job.ref).glob("round-*")):
            yield job, "it was interrupted, and will resume"
        elif job.ref in entry.current:
            yield job, "nothing has changed, but it was never finished or has been deleted"
        elif before := next(filter(results.has, earlier), None):
            yield job, _against(job, before, plan, results)
        else:
            yield job, "it is new"


def _against(job: Job, before: Ref, plan: Plan, results: Results) -> str:
    try:
        manifest = results.manifest(before)
    except StageError as error:
        return str(error)
    if manifest.recipe_version != job.recipe.version:
        return f"this release makes it differently from {manifest.made_by}"
    hide_tokens_of(keyed(job.recipe))
    found = list(dict.fromkeys(_differences(job.recipe, manifest.recipe, "", plan)))
    more = [f"{len(found) - _MOST_REASONS} more"] if len(found) > _MOST_REASONS else []
    return "; ".join(found[:_MOST_REASONS] + more) or "a token has changed"


def _differences(now: object, before: JsonValue, place: str, plan: Plan) -> Iterator[str]:
    if without_tokens(keyed(now)) == before:
        return
    if what := _named(now, plan):
        yield f"{what} {'is new' if before is None else 'has changed'}"
    elif isinstance(now, BaseModel) and isinstance(before, dict):
        fields = type(now).model_fields
        names = {field.alias or name: name for name, field in fields.items()}
        for stored in {**before, **dict.fromkeys(_keyed_fields(now))}:
            field = fields.get(name := names.get(stored, stored))
            usual = keyed(field.default) if field and not field.is_required() else None
            old = before.get(stored, usual)
            yield from _differences(getattr(now, name, None), old, f"{place}.{name}", plan)
    elif isinstance(now, dict) and isinstance(before, dict):
        for name in {**before, **now}:
            yield from _differences(now.get(name), before.get(name), f"{place}.{name}", plan)
    elif (
        isinstance(now, tuple)
        and isinstance(before, list)
        and now
        and isinstance(now[0], BaseModel)
    ):
        if len(now) != len(before):
            yield f"{place[1:]} has {len(now)}, and had {len(before)}"
            return
        for number, (item, old) in enumerate(zip(now, before, strict=True)):
            yield from _differences(item, old, f"{place}[{number}]", plan)
    else:
        yield f"{place[1:]} is {_short(without_tokens(keyed(now)))}, and was {_short(before)}"


def _keyed_fields(record: BaseModel) -> list[str]:
    fields = keyed(record)
    return list(fields) if isinstance(fields, dict) else []


def _named(value: object, plan: Plan) -> str | None:
    match value:
        case Ref():
            return plan.by_ref[value].title
        case BuildUse(identity=identity):
            return plan.by_ref[plan.built[identity]].title
        case Patch(name=name) | UserFile(path=name):
            return f"the file {name}"
    return None


def _short(value: JsonValue) -> str:
    text = "unset" if value is None else repr(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
