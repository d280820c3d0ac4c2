"""Hunks, from diffs that real git writes."""

import subprocess

import pytest

from lab import git
from llama_assay.errors import InputError
from llama_assay.stages.counted.hunks import read_hunks


def hunks_of(folder, name, old, new, *options, mode=0o644):
    git(folder, "init")
    (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(old)
    git(folder, "add", ".")
    file.write_bytes(new)
    file.chmod(mode)
    diff = subprocess.check_output(["git", "diff-files", "-p", *options], cwd=folder).decode()
    return [(hunk.file, hunk.added, hunk.removed) for hunk in read_hunks(diff)]


@pytest.mark.parametrize("name", ["a b.c", "größe.c", 'a"b.c', "a\tb.c", "a\\b.c", "b/a/x.c"])
def test_a_file_keeps_its_name(tmp_path, name):
    assert hunks_of(tmp_path, name, b"1\n", b"2\n") == [(name, (1,), {1: "1\n"})]


@pytest.mark.parametrize(
    ("old", "new", "added", "removed"),
    [
        (b"a\nb", b"a\nc", (2,), {2: "b\n"}),
        (b"a\r\nb\r\n", b"a\r\nc\r\n", (2,), {2: "b\r\n"}),
        (b"a\f\rz\nb\n", b"a\f\rz\nc\n", (2,), {2: "b\n"}),
        (b"a\n-- a/i;\n", b"a\n++ b/i;\n", (2,), {2: "-- a/i;\n"}),
        (b"a\nb\nc\n", b"a\nc\n", (), {2: "b\n"}),
    ],
    ids=["no newline", "CRLF", "form feed", "dashes", "removal"],
)
def test_lines_are_numbered_as_git_does(tmp_path, old, new, added, removed):
    assert hunks_of(tmp_path, "a.c", old, new) == [("a.c", added, removed)]


@pytest.mark.parametrize("options", [(), ("--binary",)])
def test_a_binary_file_is_one_hunk_without_lines(tmp_path, options):
    assert hunks_of(tmp_path, "a and b", b"\0a", b"\0b", *options) == [("a and b", (), {})]


def test_a_new_mode_is_one_hunk_without_lines(tmp_path):
    assert hunks_of(tmp_path, "a.c", b"a\n", b"a\n", mode=0o755) == [("a.c", (), {})]


def test_a_name_that_unidiff_splits_wrongly_is_refused(tmp_path):
    with pytest.raises(InputError, match="git's diff cannot be read"):
        hunks_of(tmp_path, "plan b/a.c", b"1\n", b"2\n")
