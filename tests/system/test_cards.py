"""A card's readings, from what its driver would say."""

import time
from types import SimpleNamespace

from llama_assay.stages.speed import cards
from llama_assay.system.cards import Cards

SMI = """#!/bin/sh
case $1 in
  --query-gpu=*) echo 'GPU-aaa, 1410, 83, 0x0000000000000025'; echo 'GPU-bbb, 210, [N/A], 0x8' ;;
  *) echo 'GPU-aaa, 4242' ;;
esac
"""


def test_throttling_and_other_users_of_our_own_card_are_told(lab, monkeypatch):
    (smi := lab.write("tools/nvidia-smi", SMI)).chmod(0o755)
    monkeypatch.setenv("PATH", str(smi.parent))
    with Cards({"GPU-aaa"}, ()).watching() as readings:
        while len(readings) < 2:
            time.sleep(0.05)
    rounds = [SimpleNamespace(cards=readings), SimpleNamespace(cards=())]
    assert list(cards.conditions(rounds)) == ["Card: 1,410 MHz and 83 °C during the rounds."]
    throttling, contention = cards.warnings(rounds)
    assert ("heat" in throttling, "power limit" in throttling) == (True, True)
    assert "slowdown" not in throttling
    assert contention.endswith("before 1 of 2 rounds")


def test_another_makers_card_is_read_from_the_kernel(lab):
    files = {"vendor": "0x1002", "device": "0x744c", "hwmon/hwmon3/freq1_input": "2400000000"}
    files |= {"hwmon/hwmon3/temp1_input": "100000", "hwmon/hwmon3/temp1_crit": "100000"}
    for name, text in files.items():
        lab.write(f"sys/class/drm/card1/device/{name}", f"{text}\n")
    (found,) = Cards((), {(0x1002, 0x744C)}, lab.folder).read()
    assert (found.megahertz, found.celsius, found.throttled_by) == (2400, 100, ("heat",))
    assert not list(Cards((), {(0x1002, 1)}, lab.folder).read())
