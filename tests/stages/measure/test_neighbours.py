"""Rounds that other processes spoil are run again, and an arm's own slowness is no reason to."""

import itertools

import pytest

from lab import shell, speeds
from llama_assay.stages.measure import neighbours
from llama_assay.system.load import CpuShares, Load, LoadMeter
from llama_assay.verdicts.disturbance import is_spoilt


def load(others, ours=3.0, hypervisor=0.0, cpus=2):
    shares = CpuShares(cpus=cpus, ours=ours, others=others, hypervisor=hypervisor)
    of_the_host = {"other_cpus": others / 2, "steal_cpus": 0, "throttled_seconds": 0}
    return Load(seconds=2, shares=shares, **of_the_host)


@pytest.mark.parametrize(
    ("found", "threads", "seconds", "spoilt"),
    [
        (load(0.05), 2, (1, 1), False),
        (load(0.05), 2, (0.1, 1.9), False),
        (load(0.8), 2, (0.6, 1.4), True),
        (load(0, hypervisor=0.8), 1, (0.6, 1.4), True),
        # It has a core of its own, or it needs none.
        (load(0.8, ours=2), 1, (1, 1), False),
        (load(6, cpus=16), 2, (1, 1), False),
        (load(3, ours=0.02), 0, (1, 1), False),
        # Others cannot have taken that much.
        (load(0.4), 2, (0.1, 1.9), False),
    ],
)
def test_a_round_is_spoilt_only_by_what_others_took_from_the_arms(found, threads, seconds, spoilt):
    assert is_spoilt(found, threads, seconds) == spoilt


@pytest.fixture
def beside(lab, monkeypatch):
    """Runs a study whose candidate is 10% faster, but for the tries that a neighbour spoils."""

    def run(spoilt, **more):
        tries = itertools.count(1)
        monkeypatch.setattr(LoadMeter, "read", lambda _: load(1.5 if next(tries) in spoilt else 0))
        monkeypatch.setattr(neighbours, "_come_to_rest", lambda *_: True)
        lab.sees_neighbours = True
        script = '[ $SPEED = 110 ] && echo >> "$D/starts" && case " $SPOILT " in '
        script += '*" $(wc -l < "$D/starts") "*) SPEED=9;; esac; echo speed=$SPEED'
        env = {"D": str(lab.folder), "SPOILT": " ".join(map(str, spoilt))}
        lab.study(experiments={"e": shell(script, speeds(stock=100, mine=110), env=env, **more)})
        lab.run()
        return lab.row("comparisons", metric="speed")

    return run


def test_a_spoilt_round_is_run_again(lab, beside):
    row = beside([2, 3, 6])
    assert (row["verdict"], row["rounds"], float(row["ratio"])) == (
        "better",
        "6",
        pytest.approx(1.1),
    )
    assert "and that were run again: 3" in lab.warnings()


def test_one_that_stays_spoilt_is_left_out_where_enough_are_quiet(lab, beside):
    row = beside(range(2, 8), rounds=10)
    assert (row["verdict"], row["rounds"]) == ("better", "8")
    left_out = lab.table("samples", metric="speed", arm="mine", counted="False")
    assert [sample["round"] for sample in left_out] == ["2", "3"]


def test_where_that_cannot_succeed_the_summary_says_what_to_do(lab, beside):
    beside(range(2, 99))
    summary = (lab.results / "summary.md").read_text()
    assert "other processes disturbed the timing" in summary.partition("\n")[0]
    assert "others took the CPUs in 5 of 6 rounds" in summary
    assert "Stop them" in summary
