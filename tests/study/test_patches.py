import base64
import quopri
import re
import subprocess

import pytest

from lab import QuickLab, git, speed_patch
from llama_assay.errors import InputError
from llama_assay.study.patches import read_patch

CLEAN = speed_patch(150)
HEAD = (
    "From "
    + "a" * 40
    + " Mon Sep 17 00:00:00 2001\nFrom: llama-assay <tests@example.invalid>\nSubject: Faster\n"
)


def encoded(name, body):
    return f"{HEAD}Content-Transfer-Encoding: {name}\n\n{body.decode()}"


SAVED_AS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "no final newline": CLEAN.rstrip("\n"),
    "trimmed blanks": CLEAN.replace("\n \n", "\n\n"),
    "coloured": "".join(f"\x1b[1m{line}\x1b[m\n" for line in CLEAN.splitlines()),
    "dated": CLEAN.replace("speed.c\n", "speed.c\t2026-01-02 03:04:05.0 +0100\n"),
    "fenced": f"Try this:\n```diff\n{CLEAN}```\n",
    "latin-1 message": b"Caf\xe9\n" + CLEAN.encode(),
    "mail": f"{HEAD}\nWhy.\n---\n speed.c | 2 +-\n\n{CLEAN}-- \n2.39.5\n",
    "mail quoting a diff": f"{HEAD}\nNot this:\n{speed_patch(1)}\n---\n{CLEAN}--\n2.39.5\n",
    "base64": encoded("base64", base64.encodebytes(f"Why.\n---\n{CLEAN}".encode())),
    "quoted-printable": encoded(
        "quoted-printable", quopri.encodestring(f"Why.\n---\n{CLEAN}".encode())
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_same_changes(lab, form):
    assert read_patch(lab.write("p", SAVED_AS[form])) == [CLEAN]


def test_the_line_ends_of_a_patched_crlf_file_are_kept(lab):
    diff = "--- a/x\n+++ b/x\n@@ -1 +1 @@\n-old\r\n+new\r\n"
    assert read_patch(lab.write("p", diff)) == [diff]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "changes nothing"),
        ("<!DOCTYPE html><html>", "it is a web page"),
        (CLEAN[: CLEAN.index("+    int")], "hunk 1 of b/speed.c"),
        (CLEAN + "+one more line\n", "does not have the lines that it counts"),
        (
            CLEAN.replace("+    int", "+// added\n+    int"),
            "does not have the lines that it counts",
        ),
        (CLEAN + "\n+after a trimmed blank\n", "does not have the lines that it counts"),
        (CLEAN + "@@\n-old\n+new\n", "a hunk without line numbers"),
        (CLEAN + "Only in b: new.c\n", "diff -ruN"),
        ("diff --git a/x b/x\nBinary files a/x and b/x differ\n", "git diff --binary"),
    ],
)
def test_a_patch_that_would_apply_in_part_is_refused(lab, text, cause):
    with pytest.raises(InputError, match=cause):
        read_patch(lab.write("p", text))


@pytest.fixture(scope="module")
def applied(tmp_path_factory, engine):
    """Patches as git and diff really write them, through the patch and check stages."""
    lab = QuickLab(tmp_path_factory.mktemp("patches") / "study")
    # Below another repository's root, git apply can exit 0 and change nothing.
    git(lab.folder, "init")
    git(lab.folder, "clone", engine["git"], "old")
    git(lab.folder, "clone", engine["git"], "new")
    clone, source = lab.folder / "new", lab.folder / "new" / "speed.c"
    for old, new in (("100;", "120;"), ("120;", "150;\n    base += 0;")):
        source.write_text(source.read_text().replace(old, new))
        git(clone, "commit", "-am", "Faster")
    trees = {"same": git(clone, "rev-parse", "HEAD^{tree}")}
    plain = subprocess.run(
        ["diff", "-ruN", "-x.git", "old", "new"], cwd=lab.folder, capture_output=True
    )
    series = {
        "series": [git(clone, "show", "HEAD~"), git(clone, "format-patch", "--stdout", "-1")],
        "mbox": [git(clone, "format-patch", "--stdout", "v1")],
        "no-prefix": [git(clone, "diff", "--no-prefix", "v1")],
        "no-context": [git(clone, "diff", "-U0", "v1")],
        "diff-ru": [plain.stdout],
        "two-names": [
            "--- speed.c\n+++ speed_new.c\n@@" + git(clone, "diff", "v1").split("@@", 1)[1]
        ],
        "no-index": [re.sub(r"(?<= )([ab])/", r"\1/\1-tree/", git(clone, "diff", "v1"))],
        "only-adds": [
            "--- old/n.c\t1970-01-01 00:00:00\n+++ new/n.c\t2026-01-01 00:00:00\n"
            "@@ -0,0 +1 @@\n+n\n"
        ],
        "conflict": [
            speed_patch(150)
            .replace("@@ -5", "@@ -1,2 +1,3 @@\n+// new\n #include <tuning.h>\n \n@@ -5")
            .replace("100", "99")
        ],
        "twice": [CLEAN, CLEAN],
        "idle": [speed_patch(100)],
        "undone": [CLEAN, speed_patch(100, old=150)],
        "elsewhere": [CLEAN.replace("speed.c", "absent.c")],
    }
    (clone / "blob.bin").write_bytes(bytes(range(256)))
    (clone / "engine.c").chmod(0o755)
    git(clone, "mv", "backend.c", "nämed anew.c")
    git(clone, "add", ".")
    git(clone, "commit", "-m", "More than text")
    series["binary"] = [git(clone, "format-patch", "--stdout", "v1")]
    trees["binary"] = git(clone, "rev-parse", "HEAD^{tree}")
    builds = {
        name: {
            "patches": [lab.write(f"{name}-{n}.patch", text).name for n, text in enumerate(texts)]
        }
        for name, texts in series.items()
    }
    lab.study(sources={"e": engine}, builds=builds)
    lab.snakemake("--until", "check", code=1)
    return lab, trees


def test_each_form_gives_the_tree_that_it_was_made_from(applied):
    lab, trees = applied
    assert "+++ b/n.c\n" in (lab.artifact("patch", "only-adds") / "changes.diff").read_text()
    forms = ("series", "mbox", "no-prefix", "no-context", "diff-ru", "two-names", "no-index")
    for name in (*forms, "binary"):
        assert (lab.artifact("check", name) / "tree.txt").read_text() == trees.get(
            name, trees["same"]
        ), name
    reasons = {row["name"]: row["reason"] for row in lab.table("failures", stage="patch")}
    assert "conflict-0.patch does not apply: hunk 2 of speed.c (@@ -5,4 +5,4 @@)" in reasons.pop(
        "conflict"
    )
    assert "twice-1.patch" in reasons["twice"]
    assert "already there" in reasons.pop("twice")
    assert "idle-0.patch changes nothing" in reasons.pop("idle")
    assert "the series changes nothing" in reasons.pop("undone")
    assert "absent.c: does not exist" in reasons.pop("elsewhere")
    assert not reasons
