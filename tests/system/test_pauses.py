"""Time that is not an arm's must not become a sample, and time that is must not get lost."""

import time

import pytest

from lab import shell, speeds
from llama_assay.stages.measure.samples import Journal
from llama_assay.system import pauses

# The arm's parent is the job. It gets SIGCONT when Ctrl-Z is followed by fg.
PAUSING = (
    'echo >> "$D/n"; [ $(wc -l < "$D/n") = 4 ] && { kill -CONT $PPID; %s; }; echo speed=$SPEED'
)


@pytest.mark.parametrize("harm", ["SPEED=0.001", "sleep 60", "exit 1"])
def test_a_round_with_a_pause_is_run_again_and_blamed_on_no_arm(lab, harm):
    gate = {"metric": "speed", "uplift": "5%"}
    more = {"env": {"D": str(lab.folder)}, "timeout": 3, "gate": gate}
    lab.study(experiments={"e": shell(PAUSING % harm, speeds(a=1, b=2), **more)})
    assert "was suspended, so this round is run again" in lab.run()
    values = sorted(row["value"] for row in lab.table("samples", metric="speed"))
    assert values == ["1"] * 6 + ["2"] * 6
    assert lab.row("decisions")["decision"] == "KEEP_CANDIDATE"


def test_a_pause_excuses_no_crash(lab):
    script = f"[ $SPEED = 1 ] || {{ {PAUSING % 'kill -SEGV $$'}; exit; }}; echo speed=1"
    lab.study(experiments={"e": shell(script, speeds(a=1, b=2), env={"D": str(lab.folder)})})
    assert "SIGSEGV" in lab.run(code=4)
    assert "has failed before" in lab.run(code=3)


def test_a_closed_laptop_is_a_pause(monkeypatch):
    with pauses.watching():
        assert not pauses.noticed()
        monkeypatch.setattr("time.time", lambda now=time.time: now() + 60)
        assert pauses.noticed()


def test_a_settled_workload_takes_no_more_rounds_and_a_budget_goes_past_thirty(lab):
    script = 'f="$D/$ARM-{prompt}"; echo >> "$f"; n=$(wc -l < "$f"); '
    script += "[ $ARM-{prompt} = b-2 ] && [ $n -le 30 ] && SPEED=$((92 + n % 4 / 2 * 17)); "
    arms = {"a": {"env": {"ARM": "a"}}, "b": {"env": {"ARM": "b"}}}
    more = {"workloads": {"plain": {"prompt": 1}, "noisy": {"prompt": 2}}, "rounds": "auto"}
    more |= {"env": {"D": str(lab.folder), "SPEED": 100}, "budget": "1h"}
    lab.study(experiments={"e": shell(script + "echo speed=$SPEED", arms, **more)})
    lab.run()
    rounds = {row["workload"]: row for row in lab.table("comparisons", metric="speed")}
    assert {row["verdict"] for row in rounds.values()} == {"tie"}
    assert int(rounds["plain"]["rounds"]) == 8 < 30 < int(rounds["noisy"]["rounds"])


def test_the_journal_copies_each_line_of_the_log_once(tmp_path):
    journal, log = Journal(tmp_path), tmp_path / "job.log"
    journal.log.write_text("of an earlier run")
    for text in ("one\n", "ONE\ntwo\n"):
        log.write_text(text)
        journal.keep_up_with(log)
    assert journal.log.read_text() == "one\ntwo\n"
