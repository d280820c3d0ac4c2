"""llama-bench's own flags, which our commands take as they are spelled there, with their lists."""

import itertools
import math
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from llama_assay.errors import InputError
from llama_assay.llamacpp import bench

COMMANDS = ("compare", "profile", "bisect")
TOGETHER, HUB_FILE = "-pg", ("-hff", "--hf-file")
HUB = ("-hf", "-hfr", "--hf-repo")
_SWITCHES = ("--no-warmup", "--progress", "--offline", "-v")
_IGNORED = (*bench.RESERVED["rounds"], *bench.RESERVED["the tables"], *_SWITCHES[1:])
"""Rounds, tables and downloads are ours."""
_OF_OUR_OWN = (*bench.SETTING_FLAGS["n_threads"], *bench.SETTING_FLAGS["n_ubatch"], *bench.DEPTH)
_OF_OUR_OWN += ("-m", "--model", "-p", "--n-prompt", "-n", "--n-gen", "--verbose")
_WITH_ANY_TEXT = ("--args", "--command", "--label", "--snakemake", "--names")


def gathered(argv: Sequence[str]) -> list[str]:
    """Each as an --args, since our parser would read -fa as -f and -a. A fork has more."""
    if not argv or argv[0] not in COMMANDS:
        return list(argv)
    found, rest = [], iter(argv)
    for word in rest:
        flag, has_value, value = word.partition("=")
        is_theirs = flag in (*bench.KNOWN, *HUB_FILE) or re.fullmatch("-[a-z]{2,}", flag)
        if word == "--" or word in _WITH_ANY_TEXT:
            found += [word, *itertools.islice(rest, None if word == "--" else 1)]
        elif flag in ("-hft", "--hf-token"):
            raise InputError(f"leave out {flag}, and put your token in the variable HF_TOKEN")
        elif word in (*_SWITCHES, "--no-mmap"):
            found.append(f"--args={word}")
        elif is_theirs and flag not in _OF_OUR_OWN:
            value = value if has_value else next(rest, "")
            if not value or re.match(r"--?[a-z]", value):
                raise InputError(f"{flag} needs a value, as in llama-bench")
            found.append(f"--args={shlex.join((flag, value))}")
        else:
            found.append(word)
    return found


def about_tests(words: Sequence[str]) -> list[str]:
    """Without the flags that name a model, and those that we ignore."""
    kept = (each for each in bench.flags(words) if each[0] not in (*HUB, *HUB_FILE, *_IGNORED))
    return [word for flag, values in kept for word in (flag, *values)]


def on_the_hub(flags: Sequence[tuple[str, list[str]]]) -> list[str]:
    """The models that -hf and -hff name, as -m takes them."""
    repositories, files = (
        [name for flag, values in flags if flag in own for name in "".join(values).split(",")]
        for own in (HUB, HUB_FILE)
    )
    if files and len(files) != len(repositories):
        raise InputError("give as many files to -hff as repositories to -hf")
    if files:
        return [f"hf:{r.partition(':')[0]}/{f}" for r, f in zip(repositories, files, strict=True)]
    return [f"hf:{name}" + ("" if ":" in name else ":") for name in repositories]


@dataclass(frozen=True)
class Tests:
    args: tuple[str, ...]
    """Those of all tests."""
    variants: tuple[tuple[str, ...], ...]
    """Each combination of the flags that have lists."""
    together: tuple[tuple[int, int], ...]
    """A prompt and the tokens after it, as one test."""
    models: tuple[str, ...]


def read_tests(words: Sequence[str]) -> Tests:
    from llama_assay.plan.matrix import MAX_CELLS

    models, args, together = on_the_hub(list(bench.flags(words))), list[str](), []
    listed: dict[str, tuple[str, list[str]]] = {}
    for flag, values in bench.flags(about_tests(words)):
        if flag == TOGETHER:
            if not (found := re.fullmatch(r"([1-9]\d*),([1-9]\d*)", "".join(values))):
                raise InputError(f"{flag} takes a prompt and the tokens after it, as in 512,128")
            together.append((int(found[1]), int(found[2])))
        elif (field := bench.field_of(flag)) and len(values) == 1:
            listed.setdefault(field, (flag, []))[1].extend(_values(flag, values[0]))
        else:
            args += [flag, *values]
    axes = [[(flag, each) for each in dict.fromkeys(values)] for flag, values in listed.values()]
    if math.prod(map(len, axes)) > MAX_CELLS:
        raise InputError(f"the lists give more than {MAX_CELLS} rows; shorten one")
    args += (word for axis in axes if not axis[1:] for word in axis[0])
    points = itertools.product(*(axis for axis in axes if axis[1:]))
    variants = tuple(tuple(itertools.chain(*point)) for point in points)
    return Tests(tuple(args), variants, tuple(dict.fromkeys(together)), tuple(models))


def _values(flag: str, text: str) -> Iterator[str]:
    from llama_assay.commands import lists

    for value in text.split(","):
        if not value.strip():
            raise InputError(f"{flag} has an empty value")
        yield from (
            map(str, lists.numbers([value], flag, 0))
            if bench.RANGE.fullmatch(value)
            else [value.strip()]
        )
