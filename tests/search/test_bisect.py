"""`llama-assay bisect`, on a history of the miniature engine."""

import itertools
import os
import signal

import pytest

from history import METRICS, READ, write_study
from lab import ASSAY, QuickLab, git, wait_until


@pytest.fixture(scope="module")
def searched(tmp_path_factory, repository):
    lab = QuickLab(tmp_path_factory.mktemp("search") / "study")
    lab.draws_the_page = True
    write_study(lab, repository, output={"pattern": r"answer=(\d)"})
    lab.said = lab.assay("bisect", "v1", "b8", "--study", "study.yaml")
    lab.culprits, lab.commits = lab.table("culprits"), lab.table("commits")
    lab.summary = (lab.results / "summary.md").read_text()
    lab.page = (lab.results / "report.html").read_text()
    return lab


def test_each_culprit_is_named_with_its_parent(searched, repository):
    tags = {git(repository, "rev-parse", f"b{n}").strip(): n for n in range(1, 9)}
    found = [
        (row["metric"], tags[row["parent"]], tags[row["commit"]], row["status"], row["ratio"][:5])
        for row in searched.culprits
    ]
    assert found == [
        ("speed", 1, 2, "confirmed", "0.9"),
        ("speed", 5, 6, "confirmed", "0.777"),
        ("speed", 6, 8, "range", "0.714"),
        ("output", 5, 6, "confirmed", ""),
    ]
    assert git(repository, "status", "--short", "--branch") == "## main...origin/main [ahead 8]\n"


def test_the_summary_is_a_bug_report_and_the_page_has_the_plot(searched):
    assert "(The first loss) made the speed of default 10.0% worse." in searched.summary
    assert "loss) made the output wrong. The check found: printed 0, not 1." in searched.summary
    assert "build: compiling failed:" in searched.summary
    assert "commits after the good one" in searched.page
    ratios = [float(row["ratio"]) for row in searched.commits if row["ratio"]]
    assert (ratios[0], ratios[-1]) == pytest.approx((1, 0.5))
    assert ratios == sorted(ratios, key=lambda ratio: -round(ratio, 6))


def test_identical_ends_are_not_timed(searched):
    jobs = searched.jobs_during(
        lambda: searched.assay("bisect", "b2", "b5", "--study", "study.yaml")
    )
    assert not [job for job in jobs if job.startswith("measure")]
    assert (searched.results / "summary.md").read_text().startswith("No change for the worse")
    assert searched.table("culprits") == []


def test_a_broken_end_or_a_range_alone_is_no_answer(searched):
    said = searched.assay("bisect", "b1", "b4", "--study", "study.yaml", code=3)
    assert "No answer" in said
    assert "compiling failed" in said
    searched.assay("bisect", "b6", "b8", "--study", "study.yaml", code=3)
    assert searched.row("culprits")["status"] == "range"


def test_each_workload_has_its_own_culprit(lab, repository, searched):
    script = f"{READ}; echo speed=$((speed > $0 ? 20 : 10))"
    workloads = {"early": {"args": [95]}, "late": {"args": [80]}, "never": {"args": [0]}}
    write_study(lab, repository, command=["sh", "-c", script], workloads=workloads)
    lab.assay("bisect", "v1", "b6", "--study", "study.yaml", "--store", searched.results)
    found = {row["workload"]: row["subject"] for row in lab.table("culprits", status="confirmed")}
    assert found == {"early": "The first loss", "late": "The second loss"}


@pytest.mark.parametrize(("margin", "better"), [("2%", True), ("20%", False)])
def test_the_newer_end_is_better_only_beyond_the_margin(lab, repository, searched, margin, better):
    metrics = {"speed": METRICS["speed"] | {"better": "lower"}}
    write_study(lab, repository, metrics=metrics, margin=margin)
    said = lab.assay("bisect", "b1", "b2", "--study", "study.yaml", "--store", searched.results)
    assert ("the newer commit is better" in said) == better


def test_it_resumes_after_a_kill(lab, repository):
    write_study(lab, repository)
    words = ("bisect", "b1", "b3", "--study", "study.yaml")
    process = lab.start(*ASSAY, *words)
    (first,) = wait_until(lambda: list(lab.results.glob("store/measure/*/manifest.json")))[:1]
    wait_until(lambda: "rounds" in (lab.folder / "output.txt").read_text())
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    wait_until(lambda: not lab.processes(), 10)
    made = first.stat().st_mtime_ns
    lab.call(*ASSAY, *words)
    assert first.stat().st_mtime_ns == made
    assert lab.row("culprits")["subject"] == "The first loss"


def of_speeds(lab, engine, *speeds):
    git(lab.folder.parent, "clone", engine["git"], folder := lab.folder.parent / "speeds")
    for number, (old, new) in enumerate(itertools.pairwise((100, *speeds)), 1):
        text = (folder / "speed.c").read_text().replace(f"base = {old}", f"base = {new}")
        (folder / "speed.c").write_text(f"{text}// {number}\n")
        git(folder, "commit", "-am", f"Commit {number}")
        git(folder, "tag", f"b{number}")
    return folder


def test_a_reverted_loss_is_not_blamed(lab, engine):
    write_study(lab, of_speeds(lab, engine, 100, 70, 70, 100, 90))
    said = lab.assay("bisect", "1..5", "--study", "study.yaml")
    found = {row["subject"]: row["status"] for row in lab.table("culprits")}
    assert found == {"Commit 2": "undone", "Commit 5": "confirmed"}
    assert "(Commit 4) undid it" in said


def test_an_output_that_varies_by_itself_blames_no_commit(lab, engine):
    script = "echo speed=100; echo answer=$$"
    more = {"command": ["sh", "-c", f"{READ}; {script}"], "output": {"pattern": r"answer=(\d+)"}}
    write_study(lab, of_speeds(lab, engine, 100, 99), **more)
    said = lab.assay("bisect", "1", "2", "--study", "study.yaml", code=3)
    assert "the good commit differs from itself" in said
    assert not lab.table("culprits")


def test_a_crash_of_some_runs_is_searched_and_a_chance_one_is_not_the_end(lab, engine):
    runs = lab.write("runs", "")
    count = f"echo >> '{runs}'; wc -l < '{runs}'"
    every_fifth = f"[ $speed -gt 95 ] || [ $(($({count}) % 5)) != 0 ] || exit 9"
    script = f"{READ}; {every_fifth}; echo speed=100"
    write_study(lab, of_speeds(lab, engine, 99, 90, 89), command=["sh", "-c", script])
    said = lab.assay("bisect", "1", "3", "--study", "study.yaml")
    assert (lab.row("culprits")["metric"], lab.row("culprits")["subject"]) == ("crash", "Commit 2")
    assert "(Commit 2) made it crash" in said

    once = f"mkdir '{lab.folder}/once' 2>/dev/null && exit 9; {READ}; echo speed=$speed"
    write_study(lab, lab.folder.parent / "speeds", command=["sh", "-c", once])
    lab.assay("bisect", "1", "2", "--study", "study.yaml")
    assert lab.row("culprits", metric="speed")["status"] == "confirmed"


def test_the_flags_of_compare_need_no_study(lab, engine):
    git(lab.folder, "clone", engine["git"], ".")
    lab.write("ggml/.keep", "")
    lab.write("bench.c", (lab.folder / "bench.c").read_text().replace('US", 1000', 'US", 4000'))
    git(lab.folder, "commit", "-am", "Slower")
    lab.write("model.gguf", "weights")
    quick = ("-m", "model.gguf", "-p", "0", "-n", "4", "--timing-only", "--rounds", "6")
    said = lab.assay("bisect", "v1", "HEAD", *quick)
    assert lab.row("culprits", workload="decode")["status"] == "confirmed"
    assert f"llama-assay compare {engine['commit']} " in said
    assert git(lab.folder, "status", "--short").split() == ["??", "ggml/", "??", "model.gguf"]


@pytest.mark.parametrize(
    ("words", "more", "message"),
    [
        (["b5", "b2"], {}, "name the older commit first"),
        (["b2", "b2"], {}, "name the older commit first"),
        (["b1", "b99"], {}, "'b99' is no file, and no commit, branch or tag"),
        (["b1", "b2", "-t", "2"], {}, "--threads does not go with --study"),
        (["b1", "b2", "--metric", "sped"], {}, "did you mean 'speed'?"),
        (["b1", "b2"], {"arms": {"a": {}}}, "experiments.x.arms: does not go with bisect"),
        (["b1", "b2"], {"build": None}, "needs 'build'"),
        (["b1", "b2"], {"model": "absent"}, "experiments.x.model: no model is named 'absent'"),
    ],
)
def test_a_mistake_is_refused_before_any_build(lab, repository, words, more, message):
    write_study(lab, repository, **more)
    assert message in lab.assay("bisect", *words, "--study", "study.yaml", code=2)
    assert not (lab.results / "store").exists()


def test_a_merged_branch_is_one_step(lab, engine):
    git(lab.folder, "clone", engine["git"], ".")
    git(lab.folder, "checkout", "-b", "side")
    for number in range(3):
        git(lab.folder, "commit", "--allow-empty", "-m", f"Side {number}")
    git(lab.folder, "checkout", "main")
    git(lab.folder, "merge", "--no-ff", "side", "-m", "Merge")
    write_study(lab, lab.folder)
    dry = ("--study", "study.yaml", "--dry-run")
    assert "commits to search: 1\n" in lab.assay("bisect", "v1", "main", *dry)
    assert "not among the first parents" in lab.assay("bisect", "side", "main", *dry, code=2)


def test_an_unmet_expectation_is_held_against_the_commit_that_misses_it(lab, repository, searched):
    write_study(lab, repository, expect={"log": "speed=90"})
    words = ("bisect", "b1", "b2", "--study", "study.yaml", "--store", searched.results)
    good = git(repository, "rev-parse", "b1")[:9]
    assert f"{good} fails in measure" in lab.assay(*words, code=3)


def test_a_signal_from_outside_is_held_against_no_commit(lab, repository, searched):
    write_study(lab, repository, command=["sh", "-c", "kill -TERM $$"])
    words = ("bisect", "b1", "b2", "--study", "study.yaml", "--store", searched.results)
    assert "SIGTERM" in lab.assay(*words, code=4)


def test_gc_keeps_every_step_of_a_search(lab, repository):
    write_study(lab, repository)
    lab.assay("bisect", "v1", "b3", "--study", "study.yaml")
    stored = set(lab.results.glob("store/*/*"))
    assert "unfinished" not in lab.assay("gc", "--delete", "--measurements")
    assert set(lab.results.glob("store/*/*")) == stored
