"""A win has to hold among all the comparisons of its experiment."""

import re

from lab import shell


def ramp(lab, values, **more):
    """Each arm's speed in round after round, against a baseline of 100, in eight workloads."""
    script = 'f="$D/$ARM-{prompt}"; echo >> "$f"; '
    script += 'n=$(wc -l < "$f"); echo speed=$(echo $ALL | cut -d" " -f$n)'
    arms = {
        "a": {"env": {"ARM": "a", "ALL": "100 " * 30}},
        "b": {"env": {"ARM": "b", "ALL": values}},
    }
    workloads = {f"w{n}": {"prompt": n} for n in range(1, 9)}
    lab.study(
        experiments={
            "e": shell(script, arms, workloads=workloads, env={"D": str(lab.folder)}, **more)
        }
    )
    lab.run()
    return lab.row("comparisons", metric="speed", workload="w1")


def test_among_many_cells_a_narrow_win_is_no_verdict(lab):
    row = ramp(lab, "99 " + "110 " * 9, rounds=10)
    assert (row["verdict"], row["low"]) == ("inconclusive", "1.1")
    assert row["note"].startswith("better by itself, but among 8 comparisons that can be chance")


def test_one_wild_round_does_not_put_a_clear_win_out_of_reach(lab):
    row = ramp(lab, "95 230 " + "120 " * 8, rounds=10)
    assert (row["verdict"], row["rounds_needed"]) == ("inconclusive", "36")
    assert "about 36 rounds may settle it" in row["note"]


def test_auto_goes_on_until_a_win_holds_among_all_cells(lab):
    row = ramp(lab, "110 " * 30, rounds="auto")
    assert (row["verdict"], row["rounds"]) == ("better", "12")


def test_too_few_fixed_rounds_keep_their_verdicts_and_say_how_many_it_takes(lab):
    assert ramp(lab, "110 " * 6, rounds=6)["verdict"] == "better"
    assert re.search(
        "6 rounds are too few to correct for 8 comparisons.* takes 9 rounds", lab.warnings()
    )
