"""The formats of traces, read row by row: the public ones have millions."""

import contextlib
import csv
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import ijson

from llama_assay.errors import InputError
from llama_assay.llamacpp import prose
from llama_assay.study.traces import BLOCK_TOKENS
from llama_assay.text import open_text

OURS, _AZURE = "our own format", "Azure's format"
# By the names of the columns for the time, the prompt's tokens and the reply's.
_TABLES = {
    "BurstGPT's format": ("timestamp", "request tokens", "response tokens"),
    _AZURE: ("timestamp", "contexttokens", "generatedtokens"),
}
_GENERATE = ("generate", "n_predict", "max_tokens", "max_completion_tokens", "output_length")
_UNIX_SECONDS = (1e9, 1e10)
_ROWS_AHEAD = 100


class Row(NamedTuple):
    number: int
    """Its line, or its place in a list."""
    format: str
    generate: int
    prompt: str | tuple[int, ...] = ""
    tokens: int = 0
    blocks: tuple[int, ...] = ()
    block_tokens: int = BLOCK_TOKENS
    time: float | None = None
    """In seconds."""
    clock: str = ""
    """How the time was read, unless it is our own `at`."""


def rows(path: Path, timed: bool) -> Iterator[Row]:
    """Unless it is `timed`, a log's own times are not needed, and so may be of any kind."""
    with open_text(path, "trace") as file:
        start, opening = file.tell(), file.read(4096).lstrip()
        file.seek(start)
        try:
            is_json = opening[:1] in "[{"
            yield from _of_json(file, opening, timed) if is_json else _of_table(file, timed)
        except _BadRow as error:
            raise InputError(f"{path}:{error.args[0]}: {error.args[1]}") from None
        except (ijson.JSONError, csv.Error) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{path}: not one JSON object a line, a list or a table: {cause}"
            ) from None


class _BadRow(Exception):
    pass


def _of_table(file: TextIO, timed: bool) -> Iterator[Row]:
    lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
    first, header = next(lines, (1, ""))
    if header.startswith("sep="):
        first, header = next(lines, (1, ""))
    delimiter = max(",;\t", key=header.count)
    names = [name.strip(' "\n').lower() for name in header.split(delimiter)]
    name = next((name for name, wanted in _TABLES.items() if set(wanted) <= set(names)), None)
    if name is None:
        known = "; ".join(f"{name} has {', '.join(wanted)}" for name, wanted in _TABLES.items())
        raise _BadRow(first, f"not one JSON object a line, and no table that we know ({known})")
    columns = [names.index(wanted) for wanted in _TABLES[name]]
    for number, cells in enumerate(csv.reader(file, delimiter=delimiter), first + 1):
        if not "".join(cells).strip():
            continue
        try:
            if any(cells[len(names) :]) or len(cells) < len(names):
                raise ValueError(f"it has {len(cells)} columns, and the header {len(names)}")
            time, prompt, reply = (cells[column].strip() for column in columns)
            when = _time_in_table(time, name, delimiter) if timed else (None, "")
            yield Row(number, name, _count(reply), "", _count(prompt), (), BLOCK_TOKENS, *when)
        except ValueError as error:
            raise _BadRow(number, error) from None


class _AsBytes(NamedTuple):
    file: TextIO

    def read(self, size: int) -> bytes:
        return self.file.read(size).encode()


def _of_json(file: TextIO, opening: str, timed: bool) -> Iterator[Row]:
    is_list = opening.startswith("[")
    items: Iterable[Any] = ijson.items(_AsBytes(file), "item", use_float=True) if is_list else file
    items, ahead = itertools.tee(items)
    block = min(map(_block_tokens, itertools.islice(ahead, _ROWS_AHEAD)), default=BLOCK_TOKENS)
    del ahead
    for number, item in enumerate(items, 1):
        try:
            if is_list or item.strip():
                yield _of_object(number, item if is_list else json.loads(item), timed, block)
        except (json.JSONDecodeError, RecursionError) as error:
            cause = getattr(error, "msg", "too deep")
            raise _BadRow(number, f"not one JSON object a line: {cause}") from None
        except (ValueError, OverflowError) as error:
            raise _BadRow(number, error) from None
        except (TypeError, KeyError, AttributeError):
            raise _BadRow(number, "it is no request in a format that we know") from None


def _block_tokens(item: Any) -> int:
    """Traces with Mooncake's fields differ in this. A row of one block says little."""
    with contextlib.suppress(ValueError, LookupError, TypeError, OverflowError, RecursionError):
        row = json.loads(item) if isinstance(item, str) else item
        tokens, count, size = _count(row["input_length"]), len(row["hash_ids"]), BLOCK_TOKENS
        while size > 1 and tokens <= size * (count - 1):
            size //= 2
        return size if tokens else BLOCK_TOKENS
    return BLOCK_TOKENS


def _of_object(number: int, item: Mapping[str, Any], timed: bool, block: int) -> Row:
    if "body" in item and "custom_id" in item:
        item = item["body"]
    asked = next((item[key] for key in _GENERATE if item.get(key) is not None), None)
    if "prompt" in item:
        row = Row(number, OURS, 0, _prompt(item["prompt"]))
    elif "input_length" in item:
        blocks = tuple(map(_count, item.get("hash_ids") or ()))
        name = "Mooncake's format" + (f" with blocks of {block}" if block < BLOCK_TOKENS else "")
        row = Row(number, name, 0, "", _count(item["input_length"]), blocks, block)
        if row.tokens and row.tokens <= block * (len(blocks) - 1):
            raise ValueError(f"it has more hash_ids than blocks of {block} tokens")
    elif "conversations" in item:
        turns = ((_role(turn["from"]), turn["value"]) for turn in item["conversations"] or ())
        # An export may start in the middle, with a reply.
        exchange = list(itertools.dropwhile(lambda turn: turn[0] not in ("human", "user"), turns))
        question, answer = [text for _, text in (*exchange, ("", ""), ("", ""))[:2]]
        row = Row(number, "ShareGPT's format, first exchanges", 0, question.strip())
        asked = prose.length(answer) if asked is None else asked
    elif "messages" in item:
        turns = ((_role(each["role"]), _content(each.get("content"))) for each in item["messages"])
        said = list(turns)
        if said and said[-1][0] == "assistant":
            answer = said.pop()[1]
            asked = prose.length(answer) if asked is None else asked
        text = "".join(f"{role}: {content}\n" for role, content in said)
        row = Row(number, "chat messages, sent as plain text", 0, text and f"{text}assistant:")
    else:
        raise ValueError("prompt: Field required, or messages, conversations or input_length")
    if asked is None:
        raise ValueError("generate: Field required, or max_tokens")
    if item.get("at") is not None:
        row = row._replace(time=_number(item["at"]))
    elif timed and item.get("timestamp") is not None:
        time, clock = _time(
            str(item["timestamp"]), "seconds" if block < BLOCK_TOKENS else "milliseconds"
        )
        row = row._replace(time=time, clock=clock)
    return row._replace(generate=_count(asked))


def _prompt(value: object) -> str | tuple[int, ...]:
    if not isinstance(value, str | list):
        raise ValueError("prompt: should be text, or a list of token ids")
    return value if isinstance(value, str) else tuple(map(_count, value))


def _role(value: object) -> str:
    return str(value).strip().lower()


def _content(value: Any) -> str:
    parts = [{"text": value or ""}] if not isinstance(value, list) else value
    if not all("text" in part for part in parts):
        raise ValueError("a message holds more than text")
    return "".join(part["text"] for part in parts)


def _number(value: Any) -> float:
    if isinstance(value, bool) or not 0 <= (number := _float(value)) < math.inf:
        raise ValueError(f"{str(value)[:40]!r} is not a number of 0 or more")
    return number


def _float(value: Any) -> float:
    try:
        return float(value)
    except ValueError:
        return math.nan


def _count(value: Any) -> int:
    # A spreadsheet may have written 1200 as 1.200.
    if (number := _number(value)) % 1 or re.search(r"\.\d{3}$", str(value)):
        raise ValueError(f"{value!r} is not a whole number")
    return int(number)


def _time_in_table(text: str, table: str, delimiter: str) -> tuple[float, str]:
    # Where cells are parted by semicolons, a spreadsheet writes a thousand as 1.000.
    if re.fullmatch(rf"\d{{1,3}}([,{'.' if delimiter == ';' else ''}]\d{{3}})+", text):
        raise ValueError(f"{text!r} may have a thousands separator; save the times without one")
    time, clock = _time(text.replace(",", "."), "seconds")
    if table == _AZURE and clock != "dates" and time < _UNIX_SECONDS[0]:
        raise ValueError(f"{text!r} may be a spreadsheet's count of days; save the times as dates")
    return time, clock


def _time(text: str, unit: str) -> tuple[float, str]:
    if text[4:5] == "-" and text[:4].isdecimal():
        date = datetime.fromisoformat(text)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp(), "dates"
    if math.isnan(_float(text)):
        raise ValueError(f"{text[:40]!r} is no number, and no date like 2024-02-29 23:59:59")
    if _UNIX_SECONDS[0] <= (number := _number(text)) < _UNIX_SECONDS[1] or unit == "seconds":
        return number, "seconds"
    if number % 1 and number < _UNIX_SECONDS[0]:
        raise ValueError(f"the timestamp {text} may be seconds or milliseconds; give seconds as at")
    return number / 1000, unit
