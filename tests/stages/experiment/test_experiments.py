"""Experiments on shell scripts whose numbers are known, through the whole workflow."""

import os
import re
import sys

import pytest
from markdown_it import MarkdownIt

from lab import Lab, shell, speeds

SAYS = "echo speed=$SPEED"
ODD_NAME = '<b>x|y</b> `z` "$(touch pwned)" {0} é'
# 100, 110, 120, ... over the calls, with a count kept outside the arm's own folder.
RISING = 'echo >> "$CALLS"; echo speed=$((90 + 10 * $(wc -l < "$CALLS")))'
SWEPT = "case {generate}.{threads} in 1.1) s=50;; 1.2) s=97;; 1.4) s=100;; 1.8) s=60;; "
SWEPT += "*) s={threads}0;; esac; echo speed=$s"


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    lab = Lab(
        tmp_path_factory.mktemp("experiments") / "study",
        {"GGML_SECRET": "leak", "OMP_PLACES": "leak"},
    )
    hog = "import os; x = b'x' * int(os.environ['SPEED']) * 2**20; print('speed=1')"
    calls = {name: {"CALLS": str(lab.folder / name)} for name in ("drift", "noisy")}
    lab.study(
        experiments={
            "pairs": shell(
                SAYS, speeds(a=100, b=150, c=151), compare=[{"arm": "c", "baseline": "b"}]
            ),
            "settled": shell(SAYS, speeds(a=100, b=50), rounds="auto", seed=7),
            "unsettled": shell(RISING, rounds="auto", margin="0%", env=calls["drift"]),
            "hurried": shell(f"sleep 0.05; {SAYS}", speeds(a=1, b=2), rounds="auto", budget=0.25),
            "isolated": shell(
                "env; pwd; echo files=$(ls -A | wc -l) speed=1; touch left",
                counters={"files": r"files= *(\d+)"},
            ),
            "counted": shell(
                f"{SAYS}; [ $SPEED = 1 ] || echo hits=0",
                speeds(a=1, b=2),
                counters={"hits": r"hits=(\d+)"},
            ),
            "zero": shell(SAYS, speeds(a=1, b=0)),
            ODD_NAME: shell(
                'echo speed=$(printf %s "$0" | wc -c)',
                {"a": {"args": ["1"]}, ODD_NAME: {"args": [ODD_NAME]}},
            ),
            "memory": shell(
                "", speeds(a=100, b=300), command=[sys.executable, "-c", hog], rounds=1
            ),
            "prefixed": shell(
                SAYS, {"a": {"prefix": ["env", "SPEED=3"]}, "b": {"prefix": "env SPEED=6"}}
            ),
            "sweep": shell(
                SWEPT,
                arms=None,
                rounds=12,
                sweep={"threads": [1, 2, 4, 8]},
                workloads={"decode": {"generate": 1}, "prefill": {"prompt": 1}},
            )
            | {"arms": {}},
            "crowded": shell("echo speed={threads}", threads=10_000),
        }
    )
    lab.said = lab.run()
    return lab


def verdicts(lab, experiment):
    return {
        (row["arm"], row["baseline"]): row["verdict"]
        for row in lab.table("comparisons", experiment=experiment, metric="speed")
    }


def warnings(lab, experiment):
    return "\n".join(row["warning"] for row in lab.table("warnings", experiment=experiment))


def test_any_pair_can_be_compared(ran):
    assert verdicts(ran, "pairs") == {("b", "a"): "better", ("c", "a"): "better", ("c", "b"): "tie"}


def test_auto_stops_at_the_first_look_that_settles_or_the_last_or_its_budget(ran):
    settled = ran.row("experiments", experiment="settled")
    assert (settled["rounds"], settled["seed"], settled["mode"]) == ("8", "7", "process")
    assert ran.row("experiments", experiment="unsettled")["rounds"] == "30"
    assert "budget ran out" in ran.row("experiments", experiment="hurried")["reason"]
    assert verdicts(ran, "hurried") == {("b", "a"): "inconclusive"}


def test_a_drifting_machine_fakes_no_win_and_is_reported(ran):
    assert verdicts(ran, "unsettled") == {("b", "a"): "inconclusive"}
    assert "drift: a's default speed moved by +" in warnings(ran, "unsettled")
    assert "drift" not in warnings(ran, "settled")


def test_arms_get_an_empty_folder_and_none_of_our_variables(ran):
    assert {row["value"] for row in ran.table("samples", metric="files")} == {"0"}
    log = (ran.folder / ran.row("experiments", experiment="isolated")["log"]).read_text()
    assert "\nPATH=" in log
    assert not re.search("leak|OMP_NUM_THREADS|PYTHONPATH", log)


def test_a_counter_that_is_not_printed_is_not_zero(ran):
    assert [(row["arm"], row["median"]) for row in ran.table("cells", metric="hits")] == [
        ("b", "0")
    ]
    assert not ran.table("comparisons", metric="hits")


def test_zero_has_no_ratio(ran):
    row = ran.row("comparisons", experiment="zero", metric="speed")
    assert (row["ratio"], row["verdict"]) == ("", "inconclusive")


def test_users_text_stays_text(ran):
    assert float(
        ran.row("comparisons", experiment=ODD_NAME, arm=ODD_NAME, metric="speed")["ratio"]
    ) == len(ODD_NAME.encode())
    assert "<b>" not in MarkdownIt().enable("table").render(ran.report())
    assert r"&lt;b>x\|y&lt;/b> \`z\`" in ran.report()
    assert ODD_NAME in ran.said
    assert not list(ran.folder.rglob("pwned"))


def test_peak_memory_is_the_arms_own(ran):
    peaks = [
        float(row["median"])
        for row in ran.table("cells", experiment="memory", metric="peak_memory")
    ]
    assert 100 < peaks[0] < 130
    assert peaks[1] - peaks[0] == pytest.approx(200, abs=5)
    assert all(
        float(row["max"]) < 10
        for row in ran.table("cells", experiment="pairs", metric="peak_memory")
    )


def test_a_prefix_wraps_the_command(ran):
    assert ran.row("comparisons", experiment="prefixed", metric="speed")["ratio"] == "2"


def test_a_sweep_names_the_best_the_knee_and_the_conflict(ran):
    rows = {
        row["workload"]: (row["best"], row["knee"], row["rivals"]) for row in ran.table("sweeps")
    }
    assert rows == {
        "decode": ("threads=4", "threads=2", ""),
        "prefill": ("threads=8", "threads=8", ""),
    }
    assert "threads=4 is best for decode speed, and makes prefill speed 0.50x" in warnings(
        ran, "sweep"
    )


def test_threads_above_the_limit_are_reported(ran):
    assert "arm a runs 10000 threads, above the CPU limit" in warnings(ran, "crowded")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins")
def test_an_arm_is_pinned(lab):
    cpu = max(os.sched_getaffinity(0))
    script = "echo speed=1 cpu=$(grep Cpus_allowed_list /proc/self/status | cut -f2)"
    lab.study(
        experiments={
            "e": shell(script, {"a": {"cpus": cpu}}, counters={"cpu": r"cpu=(\S+)"}, rounds=1)
        }
    )
    lab.run()
    assert lab.row("cells", metric="cpu")["median"] == str(cpu)


@pytest.mark.parametrize(
    ("check", "rounds", "decision", "code"),
    [
        ({"uplift": "10%", "min": "119 tokens/s"}, 6, "KEEP_CANDIDATE", 0),
        ({"uplift": "10%", "min": 121}, 6, "ROLLBACK_TO_BASELINE", 1),
        ({"uplift": "10%", "max_ratio": 2}, 5, "UNDETERMINED", 3),
    ],
)
def test_gates_decide_the_exit_code_and_never_fail_snakemake(lab, check, rounds, decision, code):
    lab.study(
        experiments={
            "e": shell(
                SAYS, speeds(a=100, b=120), rounds=rounds, gate=[{"metric": "speed", **check}]
            )
        }
    )
    assert decision in lab.snakemake()
    assert decision in lab.run(code=code)
    assert [row["decision"] for row in lab.table("gates")] == [decision] * 2


def test_an_unmet_expectation_times_nothing(lab):
    def study(expect):
        arms = {
            "stock": {"expect": {"not_log": "override"}},
            "off": {"env": {"X": "override"}, "expect": expect},
        }
        lab.study(experiments={"e": shell("echo $X speed=1", arms)})

    study({"not_log": "over.ide"})
    assert "expected log does not show over.ide, found override speed=1" in lab.run(code=1)
    assert lab.row("experiments")["status"] == "unmet"
    assert not list(lab.results.glob("store/measure/*"))
    study({"log": "override", "tie": "stock"})
    lab.run()
    assert [row["outcome"] for row in lab.table("expectations")] == ["pass"] * 3
    study({"log": "absent"})
    lab.run(code=1)
    assert not lab.table("comparisons")


def test_fast_but_wrong_never_wins_and_a_broken_tie_fails(lab):
    arms = speeds(a=100, right=150, wrong=300)
    arms["wrong"]["env"]["SUM"] = "bad"
    gate = [{"metric": "speed", "uplift": "0%"}]
    tied = speeds(a=1, b=2) | {"b": {"env": {"SPEED": 2}, "expect": {"tie": "a"}}}
    output = {"pattern": r"sum=(\w+)"}
    lab.study(
        experiments={
            "e": shell(f"{SAYS} sum=${{SUM:-good}} sum=last", arms, output=output, gate=gate),
            "tie": shell(SAYS, tied),
        }
    )
    lab.run(code=1)
    found = [
        (r["verdict"], r["output"])
        for r in lab.table("comparisons", experiment="e", metric="speed")
    ]
    assert found == [("better", "same"), ("inconclusive", "wrong")]
    assert [row["decision"] for row in lab.table("gates")] == [
        "KEEP_CANDIDATE",
        "ROLLBACK_TO_BASELINE",
    ]
    assert {
        row["output"]
        for table in ("samples", "cells", "gates")
        for row in lab.table(table, arm="wrong")
    } == {"wrong"}
    assert lab.row("expectations")["outcome"] == "fail"


def test_bad_arms_are_ended_named_and_never_sampled(lab):
    escape = "import os, time; os.setsid(); time.sleep(600)"
    scripts = {
        "killed by SIGSEGV": "echo speed=1; kill -SEGV $$",
        "exited with status 3: out of cheese": "echo speed=1; echo out of cheese >&2; exit 3",
        "timeout of 1 s": f"{sys.executable} -c '{escape}' & sleep 600",
        "printing more than 64 MiB": "yes speed=1",
        "exited 0 with no number": "echo done",
        "printed 'nan'": "echo speed=nan",
    }
    gate = [{"metric": "speed", "min_ratio": 0.5}]
    experiments = {
        cause: shell(script, timeout=1 if "timeout" in cause else 60, gate=gate)
        for cause, script in scripts.items()
    }
    lab.study(experiments=experiments | {"sound": shell("sleep 600 & echo speed=1")})
    lab.run(code=4)
    for row in lab.table("experiments")[:-1]:
        assert row["status"] == "failed"
        assert re.search(f": arm [ab] .*{row['experiment']}", row["reason"])
    assert {row["experiment"] for row in lab.table("samples")} == {"sound"}
    assert {row["decision"] for row in lab.table("gates")} == {"UNDETERMINED"}
    assert not lab.processes()


def test_a_file_edited_during_the_measurement_spoils_it(lab):
    lab.write("job.txt", "")
    lab.study(experiments={"e": shell("echo more >> '{study}/job.txt'; echo speed=1")})
    assert "job.txt changed while the study was running" in lab.run(code=4)


def test_forcing_a_measurement_keeps_the_set_that_it_replaces(lab):
    lab.study(experiments={"e": shell("echo speed=$$", rounds=1)})
    lab.snakemake()
    first = (lab.artifact("measure", "e") / "samples.json").read_text()
    lab.snakemake("--forceall")
    assert (lab.artifact("measure", "e") / "samples.json").read_text() != first
    assert [path.read_text() for path in lab.results.glob("unfinished/*/samples.json")] == [first]
