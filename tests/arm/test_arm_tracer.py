"""QEMU on the program whose counts Frida is held to, and emulators that are not what they claim."""

import pytest

from lab import ENGINE_COUNTS, ROOT, SPEED

pytestmark = pytest.mark.arm
KIT = ROOT / ".arm"


def test_counts_are_exact_and_a_death_is_named(lab, engine):
    cross = {"compiler": "clang-19", "toolchain": str(KIT / "aarch64.cmake")}
    arms = {
        "one": {},
        "four": {"threads": 4},
        "illegal": {"env": {"ILLEGAL": 1}},
        "stripped": {"build": "stripped"},
    }
    lab.study(
        sources={"e": engine},
        builds={"arm": cross, "stripped": cross | {"cmake": {"CMAKE_C_FLAGS": "-s"}}},
        emulators={"n1": {"qemu": str(KIT / "qemu-sme2"), "cpu": "neoverse-n1"}},
        experiments={
            "e": {"driver": "command", "command": ["{build}/engine", "{threads}"], "arms": arms}
            | {"metrics": SPEED, "build": "arm", "threads": 1, "emulate": "n1"}
            | {"dispatch": {"symbols": ["^kernel_"]}}
        },
    )
    lab.run(code=1)
    for arm, threads in (("one", 1), ("four", 4)):
        hits = {row["symbol"]: int(row["hits"]) for row in lab.table("dispatch", arm=arm)}
        assert hits == {name: threads * count for name, count in ENGINE_COUNTS.items()}
    for arm, status in (("illegal", "died"), ("stripped", "untraceable")):
        row = lab.row("dispatch", arm=arm)
        assert (row["cpu"], row["status"], row["hits"]) == ("n1", status, "")
    assert lab.row("compatibility", result="dies")["function"] == "forbidden"
    assert not lab.table("samples")


@pytest.mark.parametrize(
    ("cpu", "message"), [("max", "and sme2 means"), ("cortex-z9", "unable to find CPU model")]
)
def test_an_emulator_is_held_to_its_name(lab, cpu, message):
    lab.study(emulators={"sme2": {"qemu": str(KIT / "qemu-sme"), "cpu": cpu}})
    assert message in lab.run(code=2)
