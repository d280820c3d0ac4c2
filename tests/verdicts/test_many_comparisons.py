"""A win has to hold among all the comparisons of its experiment."""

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


NARROW = "100 112 101 110 103 109 "


def test_among_many_cells_a_narrow_win_is_no_verdict_however_few_the_rounds(lab):
    row = ramp(lab, NARROW, rounds=6)
    assert (row["verdict"], float(row["low"]) > 1) == ("inconclusive", True)
    assert row["note"].startswith("better by itself, but among 8 comparisons that can be chance")
    assert f"about {row['rounds_needed']} rounds may settle it" in row["note"]


def test_auto_goes_on_until_a_win_holds_among_all_cells(lab):
    row = ramp(lab, "104 118 105 114 106 115 " * 5, rounds="auto")
    assert (row["verdict"], row["rounds"]) == ("better", "12")
