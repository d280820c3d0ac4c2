"""A YAML file read as text, lists and mappings, with the line that each came from.

YAML's guesses at types are skipped: it would turn OFF into false and the hash 1234e56 into a
number. The schema converts text where it wants a number or a switch.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from llama_assay.errors import InputError
from llama_assay.text import as_seen, read_text

MAX_BYTES, MAX_VALUES = 2**20, 100_000
_MAX_DEPTH = 20

Place = tuple[str | int, ...]
Value = str | None | list["Value"] | dict[str, "Value"]


@dataclass
class Document:
    path: Path
    text: str = ""
    content: Value = None
    lines: dict[Place, int] = field(default_factory=dict)

    def error(self, place: Place, message: str) -> InputError:
        known = next((place[:n] for n in range(len(place), 0, -1) if place[:n] in self.lines), ())
        line = f":{self.lines[known]}" if known else ""
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
        return InputError(": ".join(filter(None, (f"{self.path}{line}", name[1:], message))))

    def locate(self, path: str) -> Path:
        """A path as the study means it: from the study's folder."""
        home = Path(path).expanduser() if path.startswith("~/") else Path(path)
        return self.path.absolute().parent / home

    def with_content(self, content: Mapping[str, object]) -> "Document":
        """Another study in this one's folder. An error in a part of both names the user's line."""
        text = yaml.safe_dump(dict(content), sort_keys=False, allow_unicode=True)
        root = yaml.compose(text, Loader=yaml.SafeLoader)
        values = None if root is None else _read(root, (), Document(self.path))
        return Document(self.path, text, values, self.lines)


def read_document(path: Path) -> Document:
    return parse_document(path, read_text(path, "study", MAX_BYTES))


def parse_document(path: Path, text: str) -> Document:
    document = Document(path, text)
    # Text pasted from a web page often has no-break spaces, which YAML takes for letters.
    if found := re.search(r"^ *(?:- *|[\w.-]+: *)?\xa0", text, re.M):
        line = text.count("\n", 0, found.start()) + 1
        raise InputError(f"{path}:{line}: has a no-break space; use plain spaces")
    try:
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{path}:{line}: not valid YAML: {problem}{hint}") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None
    document.content = None if root is None else _read(root, (), document)
    return document


def _read(node: yaml.Node, place: Place, document: Document) -> Value:
    document.lines.setdefault(place, node.start_mark.line + 1)
    if len(document.lines) > MAX_VALUES or len(place) > _MAX_DEPTH:
        limits = f"more than {MAX_VALUES} values or {_MAX_DEPTH} levels"
        raise document.error(place[:3], f"{limits}; does an alias refer to itself?")
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else str(node.value)
    if isinstance(node, yaml.SequenceNode):
        return [_read(item, (*place, n), document) for n, item in enumerate(node.value)]
    own: dict[str, Value] = {}
    merged: dict[str, Value] = {}
    seen: dict[str, str] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise document.error(place, "a key must be plain text; quote it")
        here = (*place, key.value)
        first, document.lines[here] = document.lines.get(here), key.start_mark.line + 1
        if key.value in own:
            raise document.error(here, f"duplicate key; it is also on line {first}")
        if (twin := seen.setdefault(as_seen(key.value), key.value)) != key.value:
            problem = f"{key.value!a} looks the same as {twin!a}; rename one of them"
            raise document.error(here, problem)
        content = _read(value, here, document)
        if not key.tag.endswith(":merge"):
            own[key.value] = content
            continue
        for part in content if isinstance(content, list) else [content]:
            if not isinstance(part, dict):
                raise document.error(here, "only a mapping can be merged")
            merged |= {name: item for name, item in part.items() if name not in merged}
    return merged | own
