"""From a file to a typed study, or to one message that says where it is wrong."""

from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from llama_assay.errors import InputError
from llama_assay.secrets import finding, naming
from llama_assay.study.document import Document, Place, Value, read_document
from llama_assay.study.schema import STUDY_VERSION, Study
from llama_assay.study.section import UnknownKey

# By pydantic's kind of error, without its ending: int stands for int_type and int_parsing.
_WANTED = {
    "model": "a mapping of keys to values",
    "dict": "a mapping of names to values",
    "tuple": "a list",
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
}


def load_study(file: Path | Document) -> tuple[Study, Document]:
    document = file if isinstance(file, Document) else read_document(file)
    if document.content is None:
        # Or a file that a failed step left empty would pass for a gate that was met.
        raise InputError(f"the study {document.path} is empty")
    version = document.content.get("version") if isinstance(document.content, dict) else None
    if isinstance(version, str) and version.isdecimal() and int(version[:9]) > STUDY_VERSION:
        raise document.error(("version",), "the study is of a later format; upgrade llama-assay")
    document = replace(document, content=_filled(document.content, (), document))
    finding.learn(document.content)
    try:
        return Study.model_validate(document.content), document
    except ValidationError as error:
        raise _explain(error.errors()[0], document) from None


def _filled(value: Value, place: Place, document: Document) -> Value:
    """With the secrets that it names."""
    if isinstance(value, list):
        return [_filled(item, (*place, n), document) for n, item in enumerate(value)]
    if isinstance(value, dict):
        if unquoted := [key for key in value if key.startswith("secret:") and value[key] is None]:
            raise document.error(place, f'put quotes around "{{{unquoted[0]}}}"')
        return {key: _filled(item, (*place, key), document) for key, item in value.items()}
    try:
        return value and naming.filled(value)
    except InputError as error:
        raise document.error(place, str(error)) from None


def _explain(problem: ErrorDetails, document: Document) -> InputError:
    place = tuple(part for part in problem["loc"] if part not in ("[key]", "[number]", "[lengths]"))
    cause = problem.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKey):
        return document.error((*place, cause.key), str(cause))
    if cause:
        return document.error(place, str(cause))
    if problem["type"] == "missing":
        return document.error(place[:-1], f"needs '{place[-1]}'")
    given = problem["input"]
    kinds = {list: "a list", dict: "a mapping", type(None): "nothing"}
    found = kinds.get(type(given), f"'{given}'")
    if wanted := _WANTED.get(problem["type"].removesuffix("_type").removesuffix("_parsing")):
        return document.error(place, f"expected {wanted}, found {found}")
    return document.error(place, f"{problem['msg'].removeprefix('Input ')}, found {found}")
