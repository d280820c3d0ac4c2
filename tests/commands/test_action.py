"""The GitHub action, with its script run as a runner would."""

import shlex

import pytest
import yaml

from checkouts import QUICK, commit
from lab import ROOT, Lab, git

ASPECTS = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
(SCRIPT,) = (step["run"] for step in ASPECTS if step.get("name") == "Compare")


@pytest.fixture
def merged(clone):
    git(clone.folder, "checkout", "-b", "topic")
    clone.env["PULL_HEAD"] = commit(clone.folder, "topic")
    git(clone.folder, "checkout", "main")
    git(clone.folder, "merge", "--no-ff", "topic")
    page = clone.write("page.md", "Earlier.\n")
    clone.env |= {"GITHUB_STEP_SUMMARY": str(page), "RUNNER_TEMP": str(clone.folder.parent)}
    clone.env["FLAGS"] = " ".join(QUICK)
    return clone


def act(lab, code):
    return lab.shell(shlex.join(["bash", "-eo", "pipefail", "-c", SCRIPT]), code=code)


def test_a_merge_is_held_against_its_base_by_a_gate_on_a_later_line(merged):
    merged.env["FLAGS"] += "\r\n\n  --uplift 900%\n"
    act(merged, 1)
    summary = (merged.results / "summary.md").read_text()
    assert (merged.folder / "page.md").read_text() == f"Earlier.\n{summary}"
    assert merged.row("comparisons", metric="throughput")["baseline"] == "HEAD^1"


def test_any_other_head_is_refused(merged):
    git(merged.folder, "checkout", "topic")
    assert "HEAD is not the pull request's merge" in act(merged, 2)
    # The branch itself may end in a merge.
    git(merged.folder, "checkout", "main")
    merged.env["PULL_HEAD"] = git(merged.folder, "rev-parse", "HEAD").strip()
    assert "HEAD is not the pull request's merge" in act(merged, 2)


def test_a_clone_without_the_base_is_named(merged):
    shallow = Lab(merged.folder.parent / "shallow", merged.env)
    git(shallow.folder, "clone", "--depth=1", merged.folder.as_uri(), ".")
    assert "fetch-depth: 2" in act(shallow, 2)


def test_the_store_is_saved_after_a_failure_too():
    (restore,) = (step for step in ASPECTS if "cache/restore" in step.get("uses", ""))
    assert ASPECTS[-1]["uses"].startswith("actions/cache/save")
    assert "always()" in ASPECTS[-1]["if"]
    assert ASPECTS[-1]["with"]["path"] == restore["with"]["path"]
