"""The summary's first line, the exit code and the decisions are one answer."""

import re
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab import shell, speeds
from llama_assay.report import markdown, reasons
from llama_assay.report.markup import Page
from llama_assay.verdicts.evidence import Check, Evidence, Flaw, LimitResult, Speed, Waiver
from llama_assay.verdicts.gate import Limit
from llama_assay.verdicts.interval import Estimate
from llama_assay.verdicts.judge import answer, judge

FLAWS = [flaw for flaw in get_args(Flaw) if flaw not in ("", "failed_job")]
CLAIM = "mine is faster than stock."
GATE = {"metric": "speed", "uplift": "5%"}


@st.composite
def arms(draw, name):
    def check(flaw):
        return Check("output", flaw, f"{name} {flaw} " + "x" * draw(st.integers(0, 3000)), "this")

    ratios = draw(st.lists(st.sampled_from([1.2, 1.2, 1.055, 0.9]), max_size=2))
    limit = Limit(kind="uplift", value=0.05)
    limits = [LimitResult("speed", limit, Estimate(8, r, r - 0.01, r + 0.01)) for r in ratios]
    checks = map(check, draw(st.sets(st.sampled_from(FLAWS), max_size=3).map(sorted)))
    waivers = draw(st.frozensets(st.sampled_from(get_args(Waiver))))
    speed = Speed("microbenchmark", tuple(limits))
    return judge([Evidence("e", speed, tuple(checks), waivers=waivers)])


@st.composite
def answers(draw):
    names = [f"arm{n:02}" for n in range(draw(st.sampled_from([1, 1, 2, 3, 40])))]
    jobs = [f"build b{n}" for n in range(draw(st.sampled_from([0, 0, 0, 5])))]
    failed = [("", Check("note", "failed_job", f"{job} failed: no", job)) for job in jobs]
    return answer({name: draw(arms(name)) for name in names}, failed)


@settings(max_examples=150)
@given(answers())
def test_the_first_line_the_exit_code_and_the_decisions_never_disagree(found):
    line, code = reasons.first_line(found, [CLAIM]), found.exit_code
    decisions = {each.decision for each in found.arms.values()}
    assert line.startswith({0: CLAIM, 1: "Failed: ", 3: "Undetermined: ", 4: "Incomplete: "}[code])
    assert (CLAIM in line) == (code == 0)
    assert ("Every gate is met" in line) == (code == 0 and "KEEP_CANDIDATE" in decisions)
    assert "ROLLBACK_TO_BASELINE" not in decisions or code in (1, 4)
    assert "UNDETERMINED" not in decisions or code != 0
    assert decisions != {"KEEP_CANDIDATE"} or code in (0, 4)
    for judgement in found.arms.values():
        for reason in (r for r in judgement.reasons if judgement.weighs(r) != "pass"):
            words = re.split(r"\{\w+\}", reasons.CLAUSES[reason.check.flaw])
            assert all(part in line for part in words), (reason, line)


@settings(max_examples=30)
@given(answers())
def test_a_failure_is_never_cut_from_a_summary_however_long(found):
    page = Page()
    page.line(reasons.first_line(found, [CLAIM]))
    page.bullets(reasons.particulars(found))
    page.bullets("a row of a long table " * 20 for _ in range(200))
    text = markdown.render(page).replace("\\", "")
    assert "Cut short here" in text
    for judgement in (found.study, *found.arms.values()):
        for reason in (r for r in judgement.reasons if judgement.weighs(r) != "pass"):
            assert reason.check.text[:24] in text


def test_every_flaw_has_its_words():
    assert set(reasons.CLAUSES) == set(get_args(Flaw)) - {""}


def first_line(lab):
    return (lab.results / "summary.md").read_text().replace("\\", "").partition("\n")[0]


def test_a_win_says_what_was_not_checked_and_what_it_costs(lab):
    hungry = "import os; x = bytearray(b'x' * (int(os.environ['SPEED']) << 27)); "
    hungry += "print('speed=' + os.environ['SPEED'])"
    experiment = shell("", speeds(stock=1, mine=4)) | {"command": ["python3", "-c", hungry]}
    lab.study(experiments={"e": experiment})
    lab.run_with_snakemake()
    claim, _, buts = first_line(lab).partition(" But ")
    assert claim == "mine is better than stock in default (+300.0%)."
    assert "the output of mine was not checked" in buts
    assert re.search(r"mine is worse in default peak_memory \(3.\d+ times", buts)


@pytest.mark.parametrize("more", [{}, {"gate": GATE}])
@pytest.mark.parametrize("when", ['[ ! -e "$D/seen" ]', '[ ! -e "$D/seen" ] && [ $n = 4 ]'])
def test_a_wrong_output_stays_under_another_label_or_workload(lab, when, more):
    script = 'echo >> "$D/$SPEED"; n=$(wc -l < "$D/$SPEED"); answer=42; '
    script += f"[ $SPEED = 2 ] && {when} && answer=41; echo speed=$SPEED answer=$answer"
    experiment = shell(script, speeds(stock=1, mine=2), env={"D": str(lab.folder)}, **more)
    experiment |= {"output": {"pattern": r"answer=(\d+)"}}
    lab.study(experiments={"e": experiment})
    lab.run(code=1)
    assert first_line(lab) == "Failed: the output of mine is wrong."
    lab.write("seen", "")
    lab.run("--label", "again", code=1)
    lab.study(experiments={"e": experiment | {"workloads": {"w": {"prompt": 3}}}})
    said = lab.run(code=1)
    assert "the output of mine is wrong, as an earlier check found" in first_line(lab)
    assert lab.row("comparisons", metric="speed")["verdict"] == "inconclusive"
    assert "printed 41, not 42" in said

    changed = {"stock": {"env": {"SPEED": 1}}, "mine": {"env": {"SPEED": 3}}}
    lab.study(experiments={"e": experiment | {"arms": changed}})
    lab.run()


def test_a_baseline_that_differs_from_itself_accuses_nobody(lab):
    experiment = shell("echo speed=1 answer=$$", output={"pattern": r"answer=(\d+)"})
    lab.study(experiments={"e": experiment})
    lab.run(code=3)
    assert "the baseline differs from itself" in lab.row("outputs")["reason"]


@pytest.mark.parametrize("more", [{}, {"gate": GATE}])
@pytest.mark.parametrize("signal", ["SEGV", "KILL"])
def test_a_crash_or_a_kill_is_in_the_first_line_of_the_next_run(lab, signal, more):
    script = f'[ $SPEED = 2 ] && mkdir "$D/once" && kill -{signal} $$; echo speed=$SPEED'
    experiment = shell(script, speeds(stock=1, mine=2), env={"D": str(lab.folder)}, **more)
    lab.study(experiments={"e": experiment})
    lab.run(code=4)
    assert first_line(lab).startswith("Incomplete: the job measure e failed")
    lab.run("--label", "again", code=3)
    assert first_line(lab).startswith("Undetermined: mine crashed, hung or was killed earlier")
    assert f"SIG{signal}" in (lab.results / "summary.md").read_text()


@pytest.mark.parametrize("more", [{}, {"gate": GATE}])
def test_an_arm_that_stalls_in_one_start_of_ten_is_not_better(lab, more):
    script = '[ $SPEED = 110 ] && echo >> "$D/starts" && '
    script += '[ $(($(wc -l < "$D/starts") % 10)) = 4 ] && SPEED=5; echo speed=$SPEED'
    arms = speeds(stock=100, mine=110)
    experiment = shell(script, arms, env={"D": str(lab.folder)}, rounds="auto", **more)
    lab.study(experiments={"e": experiment})
    lab.run(code=1 if more else 0)
    row = lab.row("comparisons", metric="speed")
    assert float(row["ratio"]) == pytest.approx(10 / 100 / (9 / 110 + 1 / 5))
    assert row["verdict"] != "better"


@pytest.mark.parametrize(("filler", "code"), [("", 1), ("seq 2000;", 3)])
def test_a_set_that_was_timed_without_the_pattern_is_not_taken_to_match(lab, filler, code):
    script = 'echo >> "$D/$SPEED"; [ $SPEED$(wc -l < "$D/$SPEED") = 23 ] && answer=41; '
    script += f"{filler} echo speed=$SPEED answer=${{answer:-42}}"
    experiment = shell(script, speeds(stock=1, mine=2), env={"D": str(lab.folder)})
    lab.study(experiments={"e": experiment})
    lab.run()
    lab.study(experiments={"e": experiment | {"output": {"pattern": r"answer=(\d+)"}}})
    lab.run(code=code)
    assert lab.row("outputs")["output"] == {1: "wrong", 3: "unchecked"}[code]
