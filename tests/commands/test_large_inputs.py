"""Ten times the usual table, history, search and patch still give a short, right answer."""

import subprocess

import pytest

import history
import landscape
import stand_ins
from checkouts import QUICK, slow_down
from lab import SPEED, git
from stand_ins import TIMED

pytestmark = pytest.mark.hard
GITHUB_COMMENT = 65_536


def test_a_table_of_160_rows(lab):
    matrix = {"model": ["m", "n"], "threads": [1, 2], "prompt": [64], "generate": [16]}
    matrix |= {"depth": [0, 512], "ubatch": list(range(8, 88, 8))}
    arms = {"stock": {}, "mine": {"env": {"FAST_AT_DEPTH": 300}}}
    experiment = TIMED | {"matrix": matrix, "arms": arms, "output": False, "rounds": "auto"}
    lab.study(**stand_ins.install(lab, m="100 0", n="300 0"), experiments={"e": experiment})
    lab.run_with_snakemake()
    rows = lab.table("comparisons", metric="throughput")
    assert len(rows) == 160
    for row in rows:
        helped = (row["model"], row["depth"]) == ("n", "512")
        assert row["verdict"] == ("better" if helped else "tie")
    summary = (lab.results / "summary.md").read_text()
    assert summary.startswith("mine is faster than stock in 40 of 160 tests")
    assert summary.count("**better**") + summary.count("| better") == 40
    assert len(lab.report()) < GITHUB_COMMENT


def test_thirty_patches_are_ranked(clone):
    for number in range(30):
        slow_down(clone, 2000 if number % 2 else f"500 + 0 * {number}")
        clone.write(f"p{number}.patch", git(clone.folder, "diff"))
    clone.assay("compare", "--each", *(f"p{n}.patch" for n in range(30)), *QUICK[:-1], "12")
    order = [row["arm"] for row in clone.table("ranking")]
    assert (set(order[:15]), order[15]) == ({f"p{n}" for n in range(0, 30, 2)}, "stock")
    assert len((clone.results / "summary.md").read_text()) < GITHUB_COMMENT


def test_a_history_of_3000_commits(lab, engine):
    git(lab.folder, "clone", engine["git"], "history")
    source = (lab.folder / "history" / "speed.c").read_text()
    commits = []
    for number in range(1, 3001):
        text = source.replace("base = 100", "base = 90") if number >= 1717 else source
        text += f"int commit = {number};\n"
        commits.append(
            f"commit refs/heads/long\ncommitter a <a@example.invalid> {number} +0000\n"
            f"data <<END\nCommit {number}\nEND\n{'from main^0' + chr(10) if number == 1 else ''}"
            f"M 644 inline speed.c\ndata {len(text)}\n{text}\n"
        )
    importing = ["git", "-C", lab.folder / "history", "fast-import", "--quiet"]
    subprocess.run(importing, input="".join(commits), text=True, check=True)
    history.write_study(lab, lab.folder / "history")
    lab.assay("bisect", "v1", "long", "--study", "study.yaml")
    assert lab.row("culprits", status="confirmed")["subject"] == "Commit 1717"
    assert len(list(lab.results.glob("store/build/*"))) <= 15


def test_a_search_of_30000_combinations(lab):
    landscape.install(lab, landscape.LANDSCAPE.replace("exit 9", "true"))
    axes = ("-t", "1-32", "-tb", "1-32", "-ub", "32-256+32", "--repack", "on,off")
    said = lab.assay("tune", "best.gguf", "--programs", "bin", "--text", "text.txt", *axes)
    assert "32768 combinations" in said
    assert float(lab.row("tuning", role="winner")["low"]) > 1.02


def test_a_patch_of_300_hunks(lab, engine):
    git(lab.folder, "clone", engine["git"], "mine")
    file, gap = lab.folder / "mine" / "speed.c", "\n" * 8
    many = "".join(f"int f{n}(int x) {{\n    return x + 1;\n}}{gap}" for n in range(300))
    calls = "".join(f"    base += f{n}(0) * 0;\n" for n in range(0, 300, 2))
    text = many + file.read_text().replace("base = 100;\n", f"base = 100;\n{calls}")
    file.write_text(text)
    git(file.parent, "commit", "-am", "Many functions")
    file.write_text(text.replace("x + 1", "x + 2"))
    lab.write("mine.patch", git(file.parent, "diff"))
    builds = {"stock": {}, "mine": {"patches": ["mine.patch"]}}
    experiment = {"driver": "command", "command": ["{build}/engine"], "metrics": SPEED, "rounds": 6}
    lab.study(
        sources={"e": {"git": "mine", "commit": git(file.parent, "rev-parse", "HEAD").strip()}},
        builds=builds,
        experiments={"e": experiment | {"arms": {b: {"build": b} for b in builds}, "reach": True}},
    )
    lab.run()
    assert [row["status"] for row in lab.table("reach")] == ["ran", "never ran"] * 150
    summary = (lab.results / "summary.md").read_text()
    assert "150 of 300 hunks" in summary
    assert len(summary) < 2000
