"""Ways in which an arm could get a yes that it has not earned, from the study to the tables."""

import itertools
import re
import shutil

import pytest

import stand_ins
from lab import SPEED, shell, speed_patch, speeds

KEEP, ROLLBACK, OPEN = "KEEP_CANDIDATE", "ROLLBACK_TO_BASELINE", "UNDETERMINED"
GATE = {"metric": "speed", "uplift": "5%"}
FASTER = {"metric": "throughput", "uplift": "5%"}
BENCH = {"build": "b", "model": "m", "dispatch": False, "rounds": 6, "mode": "process"}
BENCH |= {"workloads": {"decode": {"generate": 8}}, "warmup": 0}


def decided(lab, candidate="mine"):
    row = lab.row("decisions", candidate=candidate)
    assert {gate["decision"] for gate in lab.table("gates", arm=candidate)} == {row["decision"]}
    return row["decision"], row["reason"].removesuffix("; the study checks no output")


def test_a_loss_outside_the_gate_is_not_kept_until_a_limit_allows_it(lab):
    script = 'case "$MINE {generate}" in "1 8") s=110;; 1*) s=50;; *) s=100;; esac; echo speed=$s'
    workloads = {"decode": {"generate": 8}, "prefill": {"prompt": 8}}
    experiment = shell(script, {"stock": {}, "mine": {"env": {"MINE": 1}}}, workloads=workloads)
    gate = [GATE | {"workload": "decode"}]
    lab.study(experiments={"e": experiment | {"gate": gate}})
    lab.run(code=3)
    assert decided(lab) == (
        OPEN,
        "prefill speed is worse (0.500 times the baseline's), and no limit of the gate allows that",
    )
    assert "In doubt for mine: prefill speed is worse" in (lab.results / "summary.md").read_text()
    gate.append({"metric": "speed", "workload": "prefill", "min_ratio": 0.4})
    lab.study(experiments={"e": experiment | {"gate": gate}})
    assert lab.jobs_during(lab.run) == []
    assert decided(lab)[0] == KEEP


def test_a_loss_in_a_metric_outside_the_gate_is_not_kept(lab):
    metrics = SPEED | {"cost": {"pattern": r"speed=(\S+)", "better": "lower"}}
    experiment = shell("echo speed=$SPEED", speeds(stock=1, mine=2), metrics=metrics, gate=GATE)
    lab.study(experiments={"e": experiment})
    lab.run(code=3)
    assert "default cost is worse" in decided(lab)[1]


def test_a_limit_on_the_winning_side_allows_no_loss(lab):
    gate = {"metric": "speed", "max_ratio": 1.5}
    lab.study(experiments={"e": shell("echo speed=$SPEED", speeds(stock=2, mine=1), gate=gate)})
    lab.run(code=3)
    assert "default speed is worse" in decided(lab)[1]


def test_a_loss_counts_where_the_candidate_is_the_first_arm(lab):
    gated = shell("echo speed=$SPEED", speeds(stock=1, mine=2), gate=GATE)
    for other, code in (("stock", 3), ("third", 0)):
        turned = shell("echo speed=$SPEED", speeds(mine=1, **{other: 10}))
        lab.study(experiments={"e": gated, "f": turned})
        lab.run(code=code)
        assert ("is worse (0.100 times" in decided(lab)[1]) == bool(code)


def test_a_count_of_zero_in_both_arms_is_no_doubt(lab):
    metrics = SPEED | {"errors": {"pattern": r"errors=(\S+)", "better": "lower"}}
    for errors, code in (("0", 0), ("$((SPEED - 1))", 3)):
        script = f"echo speed=$SPEED errors={errors}"
        experiment = shell(script, speeds(stock=1, mine=2), metrics=metrics, gate=GATE)
        lab.study(experiments={"e": experiment})
        lab.run(code=code)
        assert decided(lab)[0] == (OPEN if code else KEEP)


def test_a_ratio_beyond_all_numbers_is_none(lab):
    arms = speeds(stock="1e-300", mine="1e300")
    lab.study(experiments={"e": shell("echo speed=$SPEED", arms, gate=GATE)})
    lab.run(code=3)
    assert decided(lab)[0] == OPEN


def test_an_arm_that_is_rolled_back_in_one_experiment_is_the_best_of_none(lab):
    def swept(script, **more):
        return shell(script, {"a": {}}, sweep={"env": {"M": [100, 120]}}, rounds=8, **more)

    failing = swept("echo speed=$((220 - M))", gate=GATE)
    lab.study(experiments={"e": swept("echo speed=$M"), "f": failing})
    lab.run(code=1)
    assert lab.row("sweeps", experiment="e")["best"] == "a M=100"


def test_another_pattern_clears_a_missing_number_and_no_crash(lab):
    for fault, code in (("exit 0", 0), ("kill -SEGV $$", 3)):
        failing_once(lab, fault)
        lab.run(code=4)
        failing_once(lab, fault, metrics={"speed": {"pattern": r"speed=(\d+)", "better": "higher"}})
        lab.run(code=code)
        assert decided(lab)[0] == (OPEN if code else KEEP)
        (lab.folder / "once").rmdir()


def failing_once(lab, fault, **more):
    script = f'[ $SPEED = 2 ] && mkdir "$D/once" 2>/dev/null && {{ {fault}; }}; echo speed=$SPEED'
    experiment = shell(script, speeds(stock=1, mine=2), env={"D": str(lab.folder)}, gate=GATE)
    # A sound run must take under half of this on a busy machine, or the limit was just too short.
    lab.study(experiments={"e": experiment | {"timeout": 5} | more})


@pytest.mark.parametrize(
    "fault", ["kill -SEGV $$", "kill -KILL $$", "exit 1", "sleep 60", "exit 0"]
)
def test_a_crash_or_a_hang_is_remembered_whatever_the_label_or_the_rounds(lab, fault):
    failing_once(lab, fault)
    lab.run(code=4)
    assert "In doubt for mine: it has failed before" in lab.run(code=3)
    failing_once(lab, fault, rounds=8, label="again", timeout=600)
    lab.run(code=3)
    decision, reason = decided(lab)
    assert decision == OPEN
    (lab.folder / re.search(r"delete (.*)\)", reason)[1]).unlink()
    lab.run()
    assert decided(lab)[0] == KEEP


@pytest.mark.parametrize(
    "fault",
    [
        "kill -TERM $$",
        "echo write error: No space left on device >&2; exit 1",
        "echo connect: Network is unreachable >&2; exit 1",
    ],
)
def test_what_was_not_its_doing_is_not_held_against_an_arm(lab, fault):
    failing_once(lab, fault)
    lab.run(code=4)
    lab.run()
    assert decided(lab)[0] == KEEP


def test_a_timeout_that_was_too_short_for_the_work_is_no_hang(lab):
    for timeout, code in ((0.02, 4), (60, 0)):
        experiment = shell("sleep 0.04; echo speed=$SPEED", speeds(stock=1, mine=2), gate=GATE)
        lab.study(experiments={"e": experiment | {"timeout": timeout}})
        lab.run(code=code)
    assert not lab.warnings().count("failed before")


def test_measuring_until_a_gate_passes_shows_beside_the_decision(lab):
    script = 'echo speed=$((100 + MINE * $(cat "$D/luck")))'
    arms = {"stock": {"env": {"MINE": 0}}, "mine": {"env": {"MINE": 1}}}
    experiment = shell(script, arms, env={"D": str(lab.folder)}, gate=GATE)
    for name, luck, code in (("e", "0", 1), ("e", "1", 1), ("renamed", "9", 0)):
        lab.write("luck", luck)
        lab.study(experiments={name: experiment})
        said = lab.run("--label", luck, code=code)
    trace = "it has been measured 3 times; by speed alone, the other results were: "
    trace += f"{ROLLBACK} 2 times"
    assert decided(lab) == (KEEP, f"every limit is met; {trace}")
    assert trace in said
    assert trace in lab.report().replace("\\", "").split("## Verdicts")[0]
    earlier = {row["label"]: row["verdicts"] for row in lab.table("superseded")}
    assert earlier == dict.fromkeys("01", f"mine: {ROLLBACK}")


def test_neither_a_label_nor_force_nor_gc_clears_a_wrong_output(lab):
    arms = {"stock": {}, "mine": {"env": {"FLAKY": str(lab.folder)}}}
    gate = {"metric": "throughput", "min_ratio": 0.9}
    lab.study(
        **stand_ins.install(lab, m="100 0"), experiments={"e": BENCH | {"arms": arms, "gate": gate}}
    )
    lab.run(code=1)
    forced = lab.jobs_during(lambda: lab.run_with_snakemake("--", "--forcerun", "output", code=1))
    assert forced == ["output e/mine"]
    assert "output e/mine" in lab.jobs_during(lambda: lab.run("--label", "again", code=1))
    lab.assay("gc", "--delete")
    lab.run("--label", "again", code=1)
    decision, reason = decided(lab)
    assert (decision, "its output was wrong in an earlier check" in reason) == (ROLLBACK, True)
    shutil.rmtree(lab.folder / re.search(r"delete (.*?)\)", reason)[1])
    lab.run("--label", "again")
    assert decided(lab)[0] == KEEP


@pytest.mark.parametrize(
    ("loss", "quality", "decision", "code"),
    [
        (5000, None, OPEN, 3),
        (5000, {}, OPEN, 3),
        (5000, {"max_kl": 0.5}, ROLLBACK, 1),
        (300, {"max_kl": 0.5}, KEEP, 0),
        (110, {}, KEEP, 0),
    ],
)
def test_another_model_wins_only_within_a_limit_on_quality(lab, loss, quality, decision, code):
    sections = stand_ins.install(lab, original="1 0", m="100 100", other=f"200 {loss}")
    if quality is not None:
        scored = {"reference": "original", "models": ["m", "other"], "corpus": "c", "build": "b"}
        sections |= {"corpora": {"c": {"path": str(lab.write("text.txt", "Some text."))}}}
        sections |= {"quality": {"q": scored | {"chunks": 1} | quality}}
    arms = {"stock": {}, "mine": {"model": "other"}}
    lab.study(
        **sections,
        experiments={
            "e": BENCH | {"arms": arms, "gate": FASTER, "sweep": {"threads": [1, 2]}, "rounds": 8}
        },
    )
    lab.run(code=code)
    assert {row["decision"] for row in lab.table("decisions")} == {decision}
    winners = {row["best"].split()[0] for row in lab.table("sweeps")}
    assert winners == {"stock", *["mine"] * (decision == KEEP)}


@pytest.mark.parametrize("values", [["f16", "q4_0"], ["q4_0", "f16"]])
def test_the_order_of_a_sweep_does_not_decide_whose_logits_are_wrong(lab, values):
    sweep = {"args": {"-ctk": values}}
    lab.study(**stand_ins.install(lab, m="100 0"), experiments={"e": BENCH | {"sweep": sweep}})
    lab.run(code=1)
    found = {row["arm"]: row["output"] for row in lab.table("outputs")}
    assert found == {"'-ctk=f16": "same", "'-ctk=q4_0": "wrong"}
    assert (lab.row("sweeps")["best"], lab.row("sweeps")["flags"]) == ("'-ctk=f16", " -ctk f16")


@pytest.mark.parametrize(
    ("unswept", "code", "expected"),
    [
        ("", 1, {"X=1": "same", "X=2": "same", "X=3": "wrong"}),
        ('[ -n "$X" ] || exit 1;', 3, dict.fromkeys(("X=1", "X=2", "X=3"), "unchecked")),
    ],
)
def test_the_order_of_a_sweep_does_not_decide_whose_answer_is_wrong(lab, unswept, code, expected):
    script = f'{unswept} [ "$X" = 3 ] && sum=bad; echo speed=${{X:-1}} sum=${{sum:-good}}'
    for values in ([1, 2, 3], [3, 2, 1]):
        experiment = shell(script, sweep={"env": {"X": values}}, output={"pattern": r"sum=(\w+)"})
        lab.study(experiments={"e": experiment | {"arms": {}}})
        lab.run(code=code)
        assert {row["arm"]: row["output"] for row in lab.table("outputs")} == expected
        assert [row["best"] for row in lab.table("sweeps")] == ["X=2"] * (code == 1)


def test_the_order_of_the_candidates_changes_no_decision(lab):
    candidates = speeds(fast=2, same=1, wrong=3)
    script = "echo speed=$SPEED sum=$((SPEED / 3))"
    for order in itertools.permutations(candidates):
        arms = speeds(stock=1) | {name: candidates[name] for name in order}
        lab.study(
            experiments={"e": shell(script, arms, gate=GATE, output={"pattern": r"sum=(\d)"})}
        )
        lab.run(code=1)
        found = {row["candidate"]: row["decision"] for row in lab.table("decisions")}
        assert found == {"fast": KEEP, "same": ROLLBACK, "wrong": ROLLBACK}


def test_a_setting_that_the_output_check_runs_without_is_unchecked(lab):
    flags = {
        "np": "-np 2",
        "spec": "--spec-type ngram-simple",
        "draft": "-md d.gguf",
        "ui": "--no-webui",
    }
    arms = {"stock": {}, "cache": {"prompt_cache": True}} | {
        n: {"args": a} for n, a in flags.items()
    }
    experiment = {"driver": "server", "build": "b", "model": "m", "dispatch": False, "timed": False}
    lab.study(**stand_ins.install(lab, m="100 0"), experiments={"e": experiment | {"arms": arms}})
    lab.run(code=3)
    found = {row["arm"]: (row["output"], row["reason"]) for row in lab.table("outputs")}
    assert found.pop("ui") == ("same", "")
    expected = flags | {"cache": "prompt_cache"}
    assert found == {n: ("unchecked", f"the check cannot run with {expected[n]}") for n in found}
    assert len(found) == 4


NEW_KERNEL = """--- a/speed.c
+++ b/speed.c
@@ -5,4 +5,5 @@
+__attribute__((noinline)) int ggml_gemv_new(int x) { for (volatile int n=9; n;) n--; return x; }
 int speed(void) {
-    int base = 100;
+    int base = %s;

 #ifdef TURBO
"""


def test_an_arm_whose_new_kernel_never_ran_is_not_kept(lab, engine):
    lab.write("idle.patch", NEW_KERNEL % "150")
    lab.write("used.patch", NEW_KERNEL % "ggml_gemv_new(150)")
    builds = {"stock": {}} | {name: {"patches": [f"{name}.patch"]} for name in ("idle", "used")}
    experiment = {"driver": "command", "command": ["{build}/engine"], "metrics": SPEED, "rounds": 6}
    experiment |= {"arms": {name: {"build": name} for name in builds}, "gate": GATE}
    experiment |= {"dispatch": {"symbols": ["^kernel_block$", "^ggml_gemv"]}}
    lab.study(sources={"e": engine}, builds=builds, experiments={"e": experiment})
    lab.run(code=3)
    assert decided(lab, "used")[0] == KEEP
    assert decided(lab, "idle")[0] == OPEN
    assert "its change adds ggml_gemv_new, which no workload called" in decided(lab, "idle")[1]
    experiment |= {"reach": True, "allow_unreached": True}
    lab.study(sources={"e": engine}, builds=builds, experiments={"e": experiment})
    lab.run()
    assert "which no workload called (the study allows that)" in decided(lab, "idle")[1]


@pytest.mark.parametrize(
    ("cause", "step", "decision"), [("source", "undetermined", OPEN), ("patch", "fail", ROLLBACK)]
)
def test_only_a_patch_that_does_not_apply_is_blamed(lab, engine, cause, step, decision):
    lab.write("mine.patch", speed_patch(150, 100 if cause == "source" else 7))
    source = engine | {"commit": "1" * 40} if cause == "source" else engine
    builds = {"stock": {}, "mine": {"patches": ["mine.patch"]}}
    experiment = {
        "driver": "command",
        "command": ["{build}/engine"],
        "metrics": SPEED,
        "gate": GATE,
    }
    experiment |= {"arms": {name: {"build": name} for name in builds}}
    lab.study(sources={"e": source}, builds=builds, experiments={"e": experiment})
    lab.run(code=4)
    assert (lab.row("decisions")["patch_check"], decided(lab)[0]) == (step, decision)
