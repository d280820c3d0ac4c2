"""The kinds of value that a study holds, read the way people write them."""

import re
import shlex
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from llama_assay.records import Record
from llama_assay.secrets import finding

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?"
_SCALAR = {"type": ["string", "number", "boolean"]}
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
MAX_ROUNDS, MAX_REQUESTS, MAX_IN_FLIGHT = 1000, 100_000, 512


class Amount(Record):
    value: float
    unit: str


def _amount(text: object) -> Amount:
    if re.match(r"\s*[-+]?\d+,\d", str(text)):
        raise ValueError(f"write '{text}' with a decimal point and without commas")
    if not (found := re.fullmatch(rf"\s*({_NUMBER})\s*([^\d\s.].*?)?\s*", str(text))):
        raise ValueError(f"'{text}' is not a number")
    return Amount(value=float(found[1]), unit=found[2] or "")


def percentage(text: object) -> float:
    amount = _amount(text)
    if amount.unit != "%":
        raise ValueError(f"a percentage needs its %: write {amount.value:g}%")
    return amount.value / 100


def margin(text: object) -> float:
    if not 0 <= (share := percentage(text)) < 1:
        raise ValueError("a margin must be at least 0% and below 100%")
    return share


def seconds(text: object) -> float:
    amount = _amount(text)
    if amount.unit not in _SECONDS or amount.value <= 0:
        raise ValueError(f"'{text}' is not a time; write it like 90, 90s, 10min or 1h")
    return amount.value * _SECONDS[amount.unit]


def _offset(text: object) -> float:
    return _amount(text).value and seconds(text)


def _factor(text: object) -> float:
    if (amount := _amount(text)).unit not in ("", "x") or amount.value <= 0:
        raise ValueError(f"'{text}' is not a factor; write it like 10 or 0.5")
    return amount.value


def mebibytes(text: str) -> float:
    amount = _amount(text)
    if not (unit := re.fullmatch(r"(?i)([MGT])(i?B)?", amount.unit)) or amount.value <= 0:
        raise ValueError(f"'{text}' is not a size; write it like 512M, 8GB or 8GiB")
    base = 1000 if (unit[2] or "").upper() == "B" else 1024
    return float(amount.value * base ** ("MGT".index(unit[1].upper()) + 2) / 2**20)


def _rate(text: object) -> float:
    amount = _amount(text)
    per = re.fullmatch(r"(?:(?:req|requests)? ?/ ?(\w+))?", amount.unit)
    if not per or (per[1] or "") not in _SECONDS or amount.value <= 0:
        raise ValueError(f"'{text}' is not a rate; write it like 2/s or 30/min")
    return amount.value / _SECONDS[per[1] or ""]


def _rounds(text: object) -> object:
    if text != "auto" and not (str(text).isdecimal() and 1 <= int(str(text)) <= MAX_ROUNDS):
        raise ValueError(f"'{text}' is neither auto nor a whole number from 1 to {MAX_ROUNDS}")
    return text


def _cpus(value: object) -> list[int]:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    cpus: set[int] = set()
    for part in text.split(","):
        span = re.fullmatch(r"\s*(\d{1,4})(?:-(\d{1,4}))?\s*", part)
        if not span or int(span[2] or span[1]) < int(span[1]):
            raise ValueError(f"'{text}' is not a list of CPUs like 0-3,8")
        cpus.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return sorted(cpus)


def _text(text: str) -> str:
    if "\0" in text:
        raise ValueError("text cannot hold a NUL character")
    return text


def _name(text: str) -> str:
    if not text.strip() or re.search(r"[\x00-\x1f\x7f-\x9f]", text):
        raise ValueError("a name cannot be empty or hold tabs, line breaks or control characters")
    return public(text)


def public(text: str) -> str:
    if finding.shows_one(text):
        raise ValueError("this is shown in every table, so it cannot hold a token or a password")
    return text


def _variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][\w.:+-]*", text):
        raise ValueError(f"'{text}' is not a variable's name; write NAME: VALUE, without -D or =")
    return text


def _sha256(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", digest := text.strip().removeprefix("sha256:")):
        raise ValueError(f"a SHA-256 is 64 hexadecimal digits, and '{text}' is not")
    return digest.lower()


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"'{text}' is not a regular expression: {error}") from None
    return text


def _capture(text: str) -> str:
    if re.compile(_regex(text)).groups != 1:
        raise ValueError(f"'{text}' needs exactly one (group), around the value")
    return text


def one_or_more(kind: Any) -> BeforeValidator:
    """A list, of which a single item may stand alone."""
    return BeforeValidator(
        lambda value: value if isinstance(value, list) else [value],
        json_schema_input_type=kind | list[kind],
    )


def _words(value: object) -> object:
    if isinstance(value, list):
        for item in value:
            if isinstance(item, dict) and list(item.values()) == [None]:
                raise ValueError(f'put quotes around "{{{next(iter(item))}}}"')
    return shlex.split(value) if isinstance(value, str) else value


Text = Annotated[str, AfterValidator(_text), WithJsonSchema(_SCALAR)]
Name = Annotated[str, AfterValidator(_name)]
Label = Annotated[Text, AfterValidator(public)]
Variable = Annotated[str, AfterValidator(_variable)]
Sha256 = Annotated[str, AfterValidator(_sha256)]
Regex = Annotated[str, AfterValidator(_regex)]
Capture = Annotated[str, AfterValidator(_capture)]
Count = Annotated[int, Field(ge=1, le=10**7)]
Ratio = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Quantity = Annotated[Amount, BeforeValidator(_amount), WithJsonSchema(_SCALAR)]
Percentage = Annotated[float, BeforeValidator(percentage), WithJsonSchema({"type": "string"})]
Margin = Annotated[float, BeforeValidator(margin), WithJsonSchema({"type": "string"})]
Seconds = Annotated[float, BeforeValidator(seconds), WithJsonSchema(_SCALAR)]
Offset = Annotated[float, BeforeValidator(_offset), WithJsonSchema(_SCALAR)]
Factor = Annotated[float, BeforeValidator(_factor), WithJsonSchema(_SCALAR)]
Rate = Annotated[float, BeforeValidator(_rate), WithJsonSchema(_SCALAR)]
Rounds = Annotated[Literal["auto"] | int, BeforeValidator(_rounds)]
Cpus = Annotated[
    tuple[int, ...],
    BeforeValidator(_cpus),
    WithJsonSchema({"type": ["string", "integer", "array"]}),
]
Words = Annotated[
    tuple[Text, ...], BeforeValidator(_words, json_schema_input_type=str | list[Text])
]
Texts = Annotated[tuple[Text, ...], one_or_more(Text)]
Regexes = Annotated[tuple[Regex, ...], one_or_more(str)]
