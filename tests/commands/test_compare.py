"""`llama-assay compare`, on a clone of the miniature engine."""

import re
from pathlib import Path
from unittest import mock

import pytest
import yaml

from checkouts import QUICK, commit, sides, slow_down
from lab import git, speed_patch
from llama_assay.llamacpp.commits import MIRRORS, PIN, UPSTREAM
from llama_assay.study.drafts.saving import command_for_others
from llama_assay.workflow.run import run
from manual import example
from real_lab import DEFAULT


def test_uncommitted_changes_go_to_a_verdict_and_the_checkout_is_left_as_it_was(clone):
    clone.write("slow.h", "#define SLOW 20000\n")
    slow_down(clone, "SLOW")
    clone.write("bench.c", '#include "slow.h"\n' + (clone.folder / "bench.c").read_text())
    clone.write("notes.txt", "mine")
    index = (clone.folder / ".git" / "index").read_bytes()
    said = clone.assay("compare", *QUICK, "--min-ratio", "0.9", code=1)
    assert "included: slow.h" in said
    assert "notes.txt" in (clone.results / "summary.md").read_text()
    assert re.search("left out, until you git add them: .*notes.txt", said)
    assert clone.row("comparisons", metric="throughput", arm="uncommitted")["verdict"] == "worse"
    assert (clone.folder / ".git" / "index").read_bytes() == index
    untracked = git(clone.folder, "ls-files", "--others", "--exclude-standard").split()
    assert untracked == ["compare.yaml", "ggml/.keep", "model.gguf", "notes.txt", "slow.h"]
    assert clone.jobs_during(lambda: clone.assay("run", "compare.yaml", code=1)) == []

    first = clone.row("experiments")["set"]
    clone.write("slow.h", "#define SLOW 30000\n")
    again = clone.jobs_during(lambda: clone.assay("compare", *QUICK))
    assert again == [
        "build uncommitted",
        "check uncommitted",
        "hook uncommitted",
        "layout uncommitted",
        "measure compare",
        "patch uncommitted",
    ]
    assert clone.row("superseded")["set"] == first
    assert first not in {row["set"] for row in clone.table("samples")}
    assert f"samples: results/store/measure/{first}" in clone.assay("explain", first[:8])


def test_the_recipe_for_ci_fails_a_slower_branch(clone):
    git(clone.folder, "checkout", "-b", "slower")
    slow_down(clone, 20000)
    git(clone.folder, "commit", "-am", "Slower")
    clone.env |= {"BASE": "origin/main", "MODEL": "model.gguf"}
    clone.env |= {"LLAMA_ASSAY_STORE": str(clone.folder.parent / "cache")}
    # The miniature engine has no kernels to trace, and no logits.
    recipe = example("pull-request", "Gating a pull request")
    recipe = recipe.replace(" --min", " --timing-only -p 0 -n 4 --min")
    clone.shell(recipe, code=1)
    assert clone.row("gates")["decision"] == "ROLLBACK_TO_BASELINE"
    clone.env["BASE"] = "origin/absent"
    assert "one argument is empty" in clone.shell(recipe, code=2)


def test_names_become_hashes_and_a_branch_is_held_against_where_it_forked(clone, engine):
    first = engine["commit"]
    git(clone.folder, "checkout", "-b", "topic/x")
    topic = commit(clone.folder, "topic")
    assert sides(clone, "v1", "topic/x") == {"v1": (first,), "topic/x": (topic,)}
    assert sides(clone, "topic/x") == {f"base {first[:9]}": (first,), "topic/x": (topic,)}
    assert sides(clone, first[:7], first) == {first[:9]: (first,), f"{first[:9]} again": (first,)}
    clone.write("a.patch", speed_patch(1))
    clone.write("b b.patch", speed_patch(2, 1))
    series = {"stock": (topic,), "a and 1 more": (topic, "a.patch", "b b.patch")}
    assert sides(clone, "a.patch", "b b.patch") == series
    assert sides(clone, "v1", "a.patch") == {"v1": (first,), "a": (first, "a.patch")}
    assert list(sides(clone, "v1", "topic/x", "a.patch")) == ["v1", "topic/x + a"]
    slow_down(clone, 5)
    found = sides(clone, "v1", ".")
    (patch,) = clone.results.glob("patches/*")
    edited = (topic, f"results/patches/{patch.name}")
    assert found == {"v1": (first,), "uncommitted": edited}
    assert sides(clone, "--baseline", ".", "v1") == {"uncommitted": edited, "v1": (first,)}
    assert sides(clone, "--baseline", "a.patch") == {"a": (topic, "a.patch"), "uncommitted": edited}
    assert sides(clone, "--baseline", "v1", "--baseline", "a.patch", "a.patch", "b b.patch") == {
        "a": (first, "a.patch"),
        "a and 1 more": (first, "a.patch", "b b.patch"),
    }


def test_lists_make_a_matrix_and_the_command_for_others_makes_the_same_study(clone, engine):
    def study():
        return yaml.safe_load((clone.folder / "compare.yaml").read_text())

    clone.write("in/my.patch", speed_patch(1))
    models = [str(clone.write(name, name)) for name in ("a,b.gguf", "c.gguf")]
    flags = (
        "-t",
        "1",
        "-t",
        "2",
        "-d",
        "0,8",
        "-ub",
        "4",
        "--args=-fa on",
        "--quantize",
        "Q4_0,Q8_0",
    )
    clone.assay("compare", "in/my.patch", "-m", models[0], "-m", models[1], *flags, "--dry-run")
    sent = study()
    assert sent["experiments"]["compare"]["matrix"] == {
        "model": [f"{m}.gguf-{kind}" for m in ("a,b", "c") for kind in ("q4_0", "q8_0")],
        **{"threads": [1, 2], "prompt": [128], "generate": [32], "depth": [0, 8], "ubatch": [4]},
    }
    text = (clone.folder / "compare.yaml").read_text()
    needs, command = command_for_others(text)
    assert needs == (
        ", in a checkout that has the commits, with a,b.gguf and c.gguf in the current folder"
    )
    assert command_for_others(text.replace("128", "64")) is None
    clone.write("my.patch", "the receiver's own")
    clone.env["TMPDIR"] = str(clone.folder.parent)
    clone.shell(f"{command} --dry-run")
    (patch,) = (received := study())["builds"]["my"]["patches"]
    assert Path(patch).read_text() == speed_patch(1)
    assert (clone.folder / "my.patch").read_text() == "the receiver's own"
    for each in (received, sent):
        each["experiments"]["compare"].pop("arms")
    assert (received["experiments"], received["sources"]) == (sent["experiments"], sent["sources"])
    assert "no quantization type is named 'Q4_O'" in clone.assay(
        "compare", "my.patch", "--quantize", "Q4_O", code=2
    )


def test_in_a_fork_a_branch_is_not_credited_with_upstreams_commits(clone):
    git(clone.folder, "checkout", "-b", "topic")
    git(
        clone.folder,
        "update-ref",
        "refs/remotes/upstream/master",
        base := commit(clone.folder, "a"),
    )
    commit(clone.folder, "mine")
    assert next(iter(sides(clone, "topic").values())) == (base,)


def test_a_pull_request_comes_from_the_origin_and_is_not_blamed_for_later_commits(clone, engine):
    host = clone.folder.parent / "host"
    git(clone.folder.parent, "clone", engine["git"], "host")
    git(host, "checkout", "--detach")
    git(host, "update-ref", "refs/pull/7/head", head := commit(host, "pull"))
    git(host, "checkout", "main")
    commit(host, "later")
    git(clone.folder, "remote", "set-url", "origin", host.as_uri())
    expected = {f"base {engine['commit'][:9]}": (engine["commit"],), "pull 7": (head,)}
    assert sides(clone, "#7") == sides(clone, "refs/pull/7/head") == expected
    mine = commit(clone.folder, "mine")
    assert sides(clone, "HEAD", "#7") == {"HEAD": (mine,), "pull 7": (head,)}
    clone.assay("compare", "pull/7", *QUICK)
    assert clone.row("comparisons", metric="throughput")["arm"] == "pull 7"
    assert "'pull/8' is no file, and no commit" in clone.assay("compare", "pull/8", code=2)


def test_outside_a_checkout_a_patch_goes_on_our_pin_and_known_commits_have_mirrors(lab):
    pinned = {"git": UPSTREAM, "commit": PIN, "mirrors": [MIRRORS[PIN]]}
    assert pinned == DEFAULT["sources"]["llama"]
    lab.write("a.patch", speed_patch(1))
    assert sides(lab, "a.patch") == {"stock": (PIN,), "a": (PIN, "a.patch")}
    sides(lab, "4df29be4", "f5e6915c")
    sources = yaml.safe_load((lab.folder / "compare.yaml").read_text())["sources"]
    assert sources["changed"] == pinned
    assert sources["llama"]["mirrors"][0]["sdist"].endswith("0.3.35")
    assert "MIRRORS_ONLY is set" in lab.assay("compare", "master", code=2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "has no uncommitted changes"),
        (("", "HEAD"), "one argument is empty"),
        ((".", "."), "the baseline is a commit and comes first"),
        ((".", "main"), "the baseline is a commit and comes first"),
        (("main",), "main is already in the default branch"),
        (("mian", "main"), "'mian' is no file, and no commit"),
        (("absent.patch",), "there is no patch file absent.patch"),
        (("v1", "main", "HEAD"), "two commits at most"),
        (("v1", "main", "-m", "absent.gguf"), "there is no model file absent.gguf"),
        (("v1", "main", "--uplift", "3"), "%"),
        (("v1", "main", "--save", "speed.c"), "speed.c has your own content"),
    ],
)
def test_bad_input_is_named(clone, words, message):
    assert message in clone.assay("compare", *words, "--dry-run", code=2)


def test_an_edited_study_is_never_replaced(clone):
    sides(clone, "v1", "main")
    edited = (clone.folder / "compare.yaml").read_text() + "# mine\n"
    clone.write("compare.yaml", edited)
    clone.assay("compare", "main", "v1", code=2)
    assert (clone.folder / "compare.yaml").read_text() == edited


def test_another_command_in_the_folder_changes_neither_the_question_nor_the_answer(clone):
    slow_down(clone, 20000)

    def between_others(study, **more):
        clone.assay("compare", "HEAD", "HEAD", *QUICK, "--dry-run")
        findings = run(study, **more)
        run(Path("compare.yaml"))
        return findings

    with mock.patch("llama_assay.commands.rows.run", between_others):
        gate = ("--min-ratio", "0.9", "--append-summary", "page.md")
        said = clone.assay("compare", *QUICK, *gate, code=1)
    assert "main+edits is slower than main" in said
    assert (clone.folder / "page.md").read_text().startswith("Failed: main+edits missed a limit")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("compare", "--margin", "0.5"), "--margin: a percentage needs its %: write 0.5%"),
        (("compare", "--rounds", "8", "--budget", "1m"), "give --rounds or --budget"),
        (("compare", "HEAD", "HEAD", "-m", "owner/repo"), "write hf:owner/repo"),
        (("run", "--rounds", "9"), "unrecognized arguments: --rounds"),
    ],
)
def test_a_mistake_in_a_flag_is_told_in_one_line_and_writes_no_study(clone, words, message):
    (line,) = clone.assay(*words, code=2).splitlines()
    assert message in line
    assert not (clone.folder / "compare.yaml").exists()
