"""Which of a GPU's kernels hold each changed hunk, by what its own compiler says."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from llama_assay.llamacpp import backends
from llama_assay.plan.context import Context
from llama_assay.stages.build.with_counters import redirected
from llama_assay.stages.counted import hunks
from llama_assay.stages.counted.building import CountingBuild
from llama_assay.stages.counted.hunks import Hunk
from llama_assay.stages.gpu import Kernel
from llama_assay.stages.gpu.shaders import key_of
from llama_assay.system.symbols import readable

# It stands in for glslc, so that the generator tells how it would compile each shader.
_LISTING = '#!/bin/sh\nprintf "%s\\0" "$@" > "$(mktemp "$0.XXXXXX")"\n'
_GENERATORS_OUTPUT = re.compile(r"(--output-dir|--target-[ch]pp) (\"[^\"]*\"|\S+)")
_GLSLC = re.compile(r"--glslc (\"[^\"]*\"|\S+)")
_ABOUT_FILES = ("-o", "-MF")
_LINE = re.compile(r'^#line (\d+)(?: "(.*)")?.*\n', re.M)
_OF_PTX = re.compile(
    r"\.(entry|func)\s+(?:\(.*?\)\s*)?([\w$]+)|\.loc\s+(\d+) (\d+) "
    r"|call\S*\s+(?:\(.*?\),\s*)?([\w$]+)"
)

_Lines = Mapping[str, Collection[int]]
"""Those that a kernel is made of, by file."""


def of_shaders(
    changes: Sequence[Hunk],
    code: Mapping[str, Sequence[str]],
    shaders: tuple[Mapping[str, bytes], Mapping[str, bytes]],
    build: CountingBuild,
    context: Context,
) -> dict[Hunk, list[Kernel]]:
    """`shaders` are the baseline's and the arm's. Only one whose SPIR-V differs has changed."""
    theirs, ours = shaders
    changed = {n: Kernel(name=n, key=key_of(c)) for n, c in ours.items() if c != theirs.get(n)}
    lines = dict(_preprocessed(changed, code, build, context))
    if not ours or changed.keys() - lines.keys():
        return {}
    found = {
        hunk: [changed[name] for name in _holding(hunk, code[hunk.file], lines)]
        for hunk in changes
        if not backends.is_shader_generator(hunk.file)
    }
    explained = {kernel for own in found.values() for kernel in own}
    rest = [kernel for kernel in changed.values() if kernel not in explained]
    return {hunk: found.get(hunk, rest or list(changed.values())) for hunk in changes}


def _holding(hunk: Hunk, code: Sequence[str], lines: Mapping[str, _Lines]) -> list[str]:
    """A macro leaves no line of its own. With no code around it, every includer may use it."""
    changed = hunks.changed_code(hunk, code)
    around = {n for line in changed for n in hunks.between_conditionals(line, code)}
    telling = {n for n in around if code[n].strip()[:1] not in ("", "#")}
    including = {name: own[hunk.file] for name, own in lines.items() if hunk.file in own}
    return [name for name, own in including.items() if not (telling and telling.isdisjoint(own))]


def _preprocessed(
    names: Collection[str], files: Collection[str], build: CountingBuild, context: Context
) -> Iterator[tuple[str, _Lines]]:
    folder = context.empty_folder()
    (listing := folder / "glslc").write_text(_LISTING)
    listing.chmod(0o755)
    generators = [command for command in build.commands.values() if _GLSLC.search(command)]
    if not (names and generators and (glslc := _GLSLC.search(generators[0]))):
        return
    # It finds no SPIR-V afterwards, and may fail for that.
    build.run_all(
        [f"({_listing(c, folder, n)}) >/dev/null 2>&1 || true" for n, c in enumerate(generators)]
    )
    commands, sources = {}, {}
    for listed in folder.glob("glslc.*"):
        words = listed.read_text().split("\0")[:-1]
        name = Path(words[words.index("-o") + 1]).stem
        sources[name] = next((word for word in words if word.endswith(".comp")), "")
        kept = (
            word
            for before, word in zip(("", *words), words, strict=False)
            if word not in (*_ABOUT_FILES, "-MD") and before not in _ABOUT_FILES
        )
        commands[name] = f"{glslc[1]} {shlex.join((*kept, '-E', '-o', f'{folder / name}.i'))}"
    build.run_all([commands[name] for name in names if name in commands])
    for name in (name for name in names if name in commands):
        found, file = defaultdict[str, set[int]](set), ""
        text = (folder / f"{name}.i").read_text("latin-1")
        # Without an #include, it has no such line.
        pieces = _LINE.split(text if _LINE.search(text) else f'#line 1 "{sources[name]}"\n{text}')
        for first, named, text in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
            if (file := build.in_source(named) if named else file) in files:
                numbered = enumerate(text.split("\n"), int(first))
                found[file] |= {number for number, line in numbered if line.strip()}
        yield name, found


def _listing(command: str, folder: Path, number: int) -> str:
    def own(name: str) -> str:
        return shlex.quote(str(folder / name))

    command = _GLSLC.sub(lambda _: f"--glslc {own('glslc')}", command)
    steps = (step for step in command.split(" && ") if "cmake_transform_depfile" not in step)
    return _GENERATORS_OUTPUT.sub(lambda m: f"{m[1]} {own(f'{number}{m[1]}')}", " && ".join(steps))


def of_cuda(
    changes: Sequence[Hunk],
    code: Mapping[str, Sequence[str]],
    build: CountingBuild,
    context: Context,
) -> dict[Hunk, list[Kernel]]:
    """Without the hunks of which no kernel has an instruction. Those may be the host's code."""
    folder = context.empty_folder()
    objects = dict.fromkeys(made for file in code for made in build.including(file))
    outputs = {
        made: folder / f"{n}.ptx" for n, made in enumerate(objects) if made.endswith(".cu.o")
    }
    build.run_all([_to_ptx(redirected(build.commands[m], {m: out})) for m, out in outputs.items()])
    lines: dict[str, _Lines] = {}
    for file in outputs.values():
        lines |= _entries(file.read_text("latin-1"), code, build)
    kernels = {
        key: Kernel(name=name, key=key)
        for key, name in zip(lines, readable(list(lines)), strict=True)
    }
    found = {}
    for hunk in changes:
        changed = hunks.changed_code(hunk, code[hunk.file])
        # A constant or a declaration has no instruction, and the function around it has.
        around = {n for line in changed for n in hunks.top_level_block(line, code[hunk.file])}
        for wanted in (set(changed), around):
            if own := [kernels[k] for k, of in lines.items() if wanted & {*of.get(hunk.file, ())}]:
                found[hunk] = own
                break
    return found


def _to_ptx(command: str) -> str:
    """For one architecture, since nvcc takes no more here: the last, which is the newest."""
    targets = re.findall(r" (\"?--generate-code=\S+|-arch=\S+)", command)
    for target in targets[:-1]:
        command = command.replace(f" {target}", "", 1)
    return re.sub(r" -c ", " -ptx -lineinfo ", command, count=1)


def _entries(ptx: str, files: Collection[str], build: CountingBuild) -> dict[str, _Lines]:
    named = re.findall(r'\.file\s+(\d+) "(.*?)"', ptx)
    paths = {number: file for number, path in named if (file := build.in_source(path)) in files}
    places, calls = defaultdict[str, set[tuple[str, int]]](set), defaultdict[str, set[str]](set)
    entries, function = set(), ""
    for kind, name, file, line, called in _OF_PTX.findall(ptx):
        function = name or function
        entries |= {name} if kind == "entry" else set()
        places[function] |= {(paths[file], int(line))} if file in paths else set()
        calls[function] |= {called} if called else set()
    found: dict[str, _Lines] = {}
    for entry in sorted(entries):
        reached, more = set[str](), {entry}
        while more:
            reached |= more
            more = {called for each in more for called in calls[each]} - reached
        own = [place for each in reached for place in places[each]]
        found[entry] = {file: {n for f, n in own if f == file} for file in paths.values()}
    return found
