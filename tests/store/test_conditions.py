"""The linker, libc, our own CMake options, the governor and the CPU quota are in the keys."""

import json

import pytest

from lab import SPEED
from llama_assay.llamacpp import building
from llama_assay.system.facts import Layout
from llama_assay.system.native import os_side

LIBC = "llama_assay.system.host.platform.libc_ver"


@pytest.fixture
def ran(lab, engine):
    experiment = {"driver": "command", "command": ["{build}/engine"], "metrics": SPEED}
    lab.write("flags.h", "")
    build = {"cmake": {"CMAKE_C_FLAGS": f"-include '{lab.folder / 'flags.h'}'"}}
    lab.study(
        sources={"e": engine},
        builds={"b": build},
        experiments={"e": experiment | {"build": "b", "rounds": 1}},
    )
    lab.run()
    return lab


def missing(lab):
    return sorted(
        ref.stage
        for ref in lab.refs()
        if not (lab.results / "store" / ref.stage / ref.key).exists()
    )


def test_each_condition_makes_again_what_it_shapes_and_going_back_nothing(ran, monkeypatch):
    slow, limited = Layout(governors=["powersave"]), Layout(cpu_limit=0.5)
    for change, stages in (
        (lambda m: m.setattr(LIBC, lambda: ("glibc", "9.9")), ["build", "measure"]),
        (lambda m: m.setattr(os_side, "linker_version", "--version"), ["build", "measure"]),
        (
            lambda m: m.setattr(building, "DEFAULT_OPTIONS", {"GGML_BLAS": "ON"}),
            ["build", "measure"],
        ),
        (lambda m: m.setattr(os_side, "layout", lambda: slow), ["measure"]),
        (lambda m: m.setattr(os_side, "layout", lambda: limited), ["measure"]),
    ):
        with monkeypatch.context() as changed:
            change(changed)
            assert missing(ran) == stages
        assert missing(ran) == []
    ran.write("flags.h", "#define TURBO\n")
    ran.run()
    assert ran.row("cells", metric="speed")["median"] == "200"


def test_a_new_store_has_them_in_its_keys_and_needs_no_note(ran):
    manifest = json.loads((ran.artifact("build", "b") / "manifest.json").read_text())
    assert {"linker", "libc", "flags.h"} == set(manifest["recipe"]["conditions"])
    assert not (ran.results / "notes").exists()
