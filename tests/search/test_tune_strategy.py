"""The strategy of a tuning, and its space."""

import sys

import numpy as np
import pytest

from lab import ROOT
from llama_assay.search.tune.space import Choice, Space, thread_counts
from llama_assay.search.tune.strategy import Search
from llama_assay.study.values import mebibytes
from llama_assay.system.facts import Cpu, HostRecord, Layout

sys.path.append(str(ROOT / "benchmarks"))
import landscapes


def test_the_choice_is_near_the_best_with_a_part_of_the_samples():
    regrets, shares = np.transpose([landscapes.regret(seed, (4, 3, 2, 2, 2)) for seed in range(20)])
    assert sum(regrets <= 0.02) >= 19
    assert max(shares) <= 0.25


def test_two_settings_that_help_only_together_are_found():
    logs = np.zeros((3, 3, 2, 2))
    logs[1:, :] += 0.05
    logs[:, 1:] += 0.05
    logs[2, 2] = -0.1
    assert landscapes.search(logs, np.random.default_rng(0))[0][:2] == (2, 2)


def test_phases_share_a_setting_by_their_times():
    strategy = Search(np.ones((2, 2, 2), bool), {"prefill": (2, 1, 2), "decode": (2, 2, 1)})
    for _ in range(3):
        prefill = {(0, 0, 0): 1.0, (1, 0, 0): 0.8, (0, 0, 1): 0.9, (1, 0, 1): 0.7}
        decode = {(0, 0, 0): 5.0, (1, 0, 0): 5.5, (0, 1, 0): 6.0, (1, 1, 0): 6.6}
        for phase, times in (("prefill", prefill), ("decode", decode)):
            strategy.landscapes[phase].add(list(times), [[time] * 2 for time in times.values()])
    assert strategy.best() == (0, 0, 1)
    strategy.allowed[0] = False
    assert strategy.best() == (1, 0, 1)


@pytest.mark.parametrize(
    ("cpus", "physical", "layout", "expected"),
    [
        (2, 2, {}, [1, 2]),
        (32, 16, {}, [4, 8, 12, 16, 32]),
        (64, 32, {"cpu_limit": 4.5}, [1, 2, 3, 4]),
        (14, 14, {"core_kinds": {"fast": 6, "slow": 8}}, [3, 6, 7, 8, 10, 14]),
    ],
)
def test_threads_come_from_the_host(cpus, physical, layout, expected):
    cpu = Cpu(machine="x86_64", model="", features=())
    facts = {"name": "", "system": "Linux", "cpu": cpu, "memory_bytes": 1}
    host = HostRecord(logical_cpus=cpus, usable_cpus=cpus, layout=Layout(**layout), **facts)
    assert thread_counts(host, physical) == expected


def test_a_default_is_no_flag_and_threads_are_apart():
    values = {"threads": [1, 2], "attention": [True, False], "ubatch": [128, 512]}
    space = Space(values, {"n_threads": "2", "flash_attn": "-1"}, ["decode"])
    assert (space.values["threads"], space.values["attention"]) == ([1, None], [None, False])
    assert space.values["ubatch"] == [None]
    assert Choice(threads=1).tool_flags("8") == ["-t", "1", "-tb", "8"]
    assert not Choice(attention=False, cache="q8_0").is_possible


def test_sizes():
    assert (mebibytes("2G"), mebibytes("512 MiB")) == (2048, 512)
    assert mebibytes("1GB") == pytest.approx(953.7, abs=0.1)
