"""Configuring a CMake project, and asking it what its targets make."""

import json
import os
import re
import shutil
import sysconfig
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from llama_assay.errors import StageError
from llama_assay.system.native import os_side
from llama_assay.text import suggestion

_RUNNABLE = ("EXECUTABLE", "SHARED_LIBRARY", "MODULE_LIBRARY")
_API = Path(".cmake/api/v1")
# Deferred to the end, since a project that sets its own run path would overwrite ours.
_OWN_LIBRARIES_FIRST = """\
function(llama_assay_run_paths folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(paths TARGET ${target} PROPERTY INSTALL_RPATH)
    set_property(TARGET ${target} PROPERTY INSTALL_RPATH %s ${paths})
    set_property(TARGET ${target} PROPERTY BUILD_WITH_INSTALL_RPATH ON)
  endforeach()
  get_directory_property(inner DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(each IN LISTS inner)
    llama_assay_run_paths("${each}")
  endforeach()
endfunction()
cmake_language(DEFER CALL llama_assay_run_paths "${CMAKE_SOURCE_DIR}")"""
_FOR_THE_HOOK = """\
function(llama_assay_for_the_hook)
  if(TARGET ggml-cpu AND BUILD_SHARED_LIBS)
    set_property(TARGET ggml-cpu APPEND PROPERTY LINK_OPTIONS %s)
  endif()
endfunction()
cmake_language(DEFER CALL llama_assay_for_the_hook)"""


@dataclass(frozen=True)
class Target:
    name: str
    files: tuple[Path, ...]
    needs: tuple[str, ...]


def tool(name: str) -> str:
    """CMake or Ninja: the pinned one beside our interpreter before any other."""
    path = os.pathsep.join((sysconfig.get_path("scripts"), os.environ.get("PATH", "")))
    if not (found := shutil.which(name, path=path)):
        raise StageError(f"{name} is not installed; run make setup")
    return found


def prepare(build: Path, presets: Mapping[str, str]) -> Path:
    """Write our settings as an initial cache, which the study's -D options override."""
    # Paths in the programs are the same wherever the tree lies, and as ccache rewrites them.
    lines = [
        "include_guard(GLOBAL)",
        f"add_compile_options({_quoted(f'-ffile-prefix-map={build.parent}=..')})",
        *(f"add_link_options({_quoted(option)})" for option in os_side.link_options),
        _OWN_LIBRARIES_FIRST % _quoted(os_side.own_folder),
        *(_FOR_THE_HOOK % _quoted(option) for option in os_side.hooked_options),
    ]
    (build / _API / "query").mkdir(parents=True, exist_ok=True)
    (build / _API / "query" / "codemodel-v2").touch()
    (include := build / "llama-assay.cmake").write_text("\n".join(lines) + "\n")
    settings = {
        "CMAKE_MAKE_PROGRAM": tool("ninja"),
        "CMAKE_PROJECT_INCLUDE": str(include),
        "CMAKE_INSTALL_RPATH_USE_LINK_PATH": "ON",
        **presets,
    }
    cache = build / "llama-assay-cache.cmake"
    cache.write_text(
        "".join(f'set({k} {_quoted(v)} CACHE STRING "")\n' for k, v in settings.items())
    )
    # A cached option would hide a patch's new default for it.
    (build / "CMakeCache.txt").unlink(missing_ok=True)
    return cache


def unused_options(configure_output: str) -> list[str]:
    found = re.search(r"were not used by the project:\s*\n((?: +\S+\n)+)", configure_output)
    return found[1].split() if found else []


def read_targets(build: Path) -> dict[str, Target]:
    reply = build / _API / "reply"
    index = json.loads(max(reply.glob("index-*.json")).read_bytes())
    model = json.loads((reply / index["reply"]["codemodel-v2"]["jsonFile"]).read_bytes())
    listed = model["configurations"][0]["targets"]
    names = {entry["id"]: entry["name"] for entry in listed}
    targets = {}
    for entry in listed:
        target = json.loads((reply / entry["jsonFile"]).read_bytes())
        made = target.get("artifacts", []) if target["type"] in _RUNNABLE else []
        targets[entry["name"]] = Target(
            name=entry["name"],
            files=tuple(build / artifact["path"] for artifact in made),
            needs=tuple(names[need["id"]] for need in target.get("dependencies", [])),
        )
    return targets


def choose(
    targets: dict[str, Target], wanted: Iterable[str], optional_targets: Iterable[str]
) -> list[str]:
    """Targets by their own names or by those of the files that they make."""
    by_name = {file.name: [t.name] for t in targets.values() for file in t.files}
    by_name |= {name: [name] for name in targets} | {
        "all": [t.name for t in targets.values() if t.files]
    }
    for name in wanted:
        if name not in by_name:
            raise no_target(name, by_name)
    return sorted(
        {target for name in (*wanted, *optional_targets) for target in by_name.get(name, ())}
    )


def no_target(name: str, known: Iterable[str]) -> StageError:
    return StageError(f"the project has no target '{name}'; {suggestion(name, known)}")


def files_of(targets: dict[str, Target], chosen: Iterable[str]) -> set[Path]:
    """The programs and libraries of these targets and of all that they need."""
    seen, waiting = set(), list(chosen)
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            waiting += targets[name].needs
    return {file for name in seen for file in targets[name].files}


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\$])', r"\\\1", text) + '"'
