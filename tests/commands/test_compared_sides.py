"""What is measured is what the user named: the repository, the commit and every edit."""

import re
import shutil

import pytest
import yaml

from checkouts import QUICK, commit, sides
from lab import ROOT, QuickLab, git, speed_patch
from llama_assay.llamacpp.commits import PIN
from llama_assay.study.patches import touched_files
from plain_server import MOST_REQUESTS, serving

NEED_A_CHECKOUT = [
    ("compare", "HEAD^1", "HEAD"),
    ("compare", "a.patch"),
    ("compare",),
    ("compare", "--baseline", "a.patch", "a.patch"),
    ("profile",),
    ("bisect", "HEAD~1", "HEAD"),
    ("tune", "model.gguf"),
]


def copy_of_the_source(folder):
    shutil.copytree(ROOT / "tests" / "engine", folder, dirs_exist_ok=True)
    lab = QuickLab(folder)
    lab.write("ggml/CMakeLists.txt", "")
    lab.write("a.patch", speed_patch(1))
    return lab


@pytest.mark.parametrize("words", [*NEED_A_CHECKOUT, ("compare", "pull/7")])
def test_a_checkout_that_git_refuses_is_not_swapped_for_upstream(clone, words):
    clone.write("a.patch", speed_patch(1))
    clone.env |= {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_NOSYSTEM": "1"}
    clone.env["GIT_CONFIG_GLOBAL"] = str(clone.write("empty", ""))
    assert re.search("dubious ownership.*safe.directory", clone.assay(*words, code=2))


@pytest.mark.parametrize("words", NEED_A_CHECKOUT)
def test_nor_is_a_source_archive_or_a_vendored_copy(tmp_path, words):
    copy = copy_of_the_source(tmp_path / "project" / "llama")
    assert "is no git repository" in copy.assay(*words, code=2)
    git(copy.folder.parent, "init")
    assert "within another project" in copy.assay(*words, code=2)


def test_a_project_that_vendors_the_source_has_to_name_the_commit(tmp_path):
    copy = copy_of_the_source(tmp_path / "project" / "llama")
    project = QuickLab(copy.folder.parent)
    for words in (["init"], ["add", "."], ["commit", "-m", "Vendor it"], ["tag", "v2"]):
        git(project.folder, *words)
    assert "holds a copy of llama.cpp" in project.assay("compare", "llama/a.patch", code=2)
    assert "within another project" in project.assay("compare", "--repo", "llama", code=2)
    for name in ("HEAD", "v2"):
        assert f"to look up {name} in" in project.assay("compare", name, PIN, code=2)
    assert sides(copy, PIN, "a.patch") == {PIN[:9]: (PIN,), "a": (PIN, "a.patch")}


def test_gits_variables_for_a_hook_do_not_choose_the_repository(clone, engine):
    mine = commit(clone.folder, "mine")
    clone.env["GIT_DIR"] = f"{engine['git']}/.git"
    assert sides(clone, "v1", "HEAD")["HEAD"] == (mine,)


def test_every_file_that_a_build_can_read_is_in_the_change_and_the_rest_is_listed(clone):
    endings = ("cu", "cuh", "comp", "glsl", "metal", "cl", "wgsl", "hip", "tmpl", "S", "fork")
    taken = {f"ggml/new.{ending}": "kernel\n" for ending in endings}
    taken["ggml/CMakeLists.txt"] = 'file(GLOB all "*.fork")\nadd_custom_command(COMMAND make.py)\n'
    taken |= {"tools/make.py": 'open("table.csv")\n', "table.csv": "1\n"}
    others = {"notes.txt": "", "plot.py": "", "out/CMakeCache.txt": "", "out/probe.c": ""}
    for name, text in (taken | others).items():
        clone.write(name, text)
    git(clone.folder, "update-index", "--assume-unchanged", "speed.c")
    git(clone.folder, "update-index", "--skip-worktree", "bonus.txt")
    for name in ("speed.c", "bonus.txt"):
        clone.write(name, "edited\n")
    index = (clone.folder / ".git" / "index").read_bytes()
    _, patch = sides(clone)["uncommitted"]
    changed = {name[2:] for name in touched_files((clone.folder / patch).read_text())}
    assert changed == {*taken, "speed.c", "bonus.txt"}
    build = yaml.safe_load((clone.folder / "compare.yaml").read_text())["builds"]["uncommitted"]
    assert build["left_out"] == ["ggml/.keep", "notes.txt", "plot.py"]
    assert (clone.folder / ".git" / "index").read_bytes() == index


@pytest.fixture
def pull(clone, engine):
    """The origin has pull request 7, of two commits, and GitHub's merge of it."""
    host = clone.folder.parent / "host"
    git(host.parent, "clone", engine["git"], "host")
    git(host, "checkout", "--detach")
    found = {"fork": engine["commit"], "first": commit(host, "one"), "head": commit(host, "two")}
    git(host, "checkout", "-b", "release", "main")
    git(host, "commit", "--allow-empty", "-m", "Later")
    git(host, "merge", "--no-ff", found["head"])
    found["merge"], found["target"] = git(host, "rev-parse", "HEAD", "HEAD^1").split()
    for name in ("head", "merge"):
        git(host, "update-ref", f"refs/pull/7/{name}", found[name])
    git(host, "checkout", "main")
    git(host, "branch", "-D", "release")
    git(host, "repack", "-ad")
    git(host, "update-server-info")
    git(clone.folder, "remote", "set-url", "origin", host.as_uri())
    return found


def test_a_commit_or_the_merge_of_a_pull_request_is_not_its_head(clone, pull):
    for name, baseline, candidate in (
        (f"pull/7/commits/{pull['first']}", "fork", "first"),
        (f"pull/7/changes/{pull['first'][:8]}", "fork", "first"),
        ("refs/pull/7/merge", "target", "merge"),
        ("pull/7/files#diff-1", "fork", "head"),
        ("pull/7/commits/", "fork", "head"),
    ):
        assert list(sides(clone, name).values()) == [(pull[baseline],), (pull[candidate],)]
    assert "no single commit" in clone.assay("compare", "pull/7/files/abcdef1..abcdef2", code=2)
    assert "is no file, and no commit" in clone.assay("compare", "pull/7/other", code=2)


def test_a_plain_http_remote_is_asked_a_few_times(clone, pull):
    with serving(clone.folder.parent / "host") as server:
        git(clone.folder, "remote", "set-url", "origin", f"{server.url}/.git")
        assert list(sides(clone, "pull/7").values()) == [(pull["fork"],), (pull["head"],)]
        assert len(server.requests) < MOST_REQUESTS
    with serving(clone.folder.parent / "host") as server:
        clone.assay("compare", f"{server.url}/.git/pull/7", *QUICK)
    assert clone.row("comparisons", metric="throughput")["arm"] == "pull 7"
