"""The report of an earlier run must not pass for that of one which broke."""

import errno
import os

import pytest

from lab import shell, speeds
from llama_assay.plan.planned import Plan

GATE = {"metric": "speed", "uplift": "5%"}


def refuse(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.mark.parametrize(
    ("what", "error", "code"),
    [
        ("llama_assay.plan.planned.Plan.write", errno.ENOSPC, 4),
        ("llama_assay.plan.planned.Plan.write", errno.EACCES, 2),
        ("llama_assay.system.locks.os.open", errno.EACCES, 4),
        ("llama_assay.workflow.run.parse_config", None, 4),
        ("llama_assay.stages.findings.Summary.write", errno.ENOSPC, 4),
    ],
)
def test_a_run_that_breaks_leaves_no_passing_report(lab, monkeypatch, what, error, code):
    lab.study(experiments={"e": shell("echo speed=$SPEED", speeds(stock=1, mine=2), gate=GATE)})
    lab.run()
    assert "Every gate is met" in lab.report()
    if error:
        monkeypatch.setattr(what, refuse(error))
    else:
        monkeypatch.setattr("lab._make_what_is_missing", lambda *_: False)
    lab.run("--label", "again", code=code)
    assert not [*lab.results.glob("report.*"), *lab.results.glob("tables/*")]


def test_a_report_that_cannot_be_deleted_is_emptied_or_named(lab, monkeypatch):
    lab.study(experiments={"e": shell("echo speed=1", rounds=1)})
    lab.run()
    monkeypatch.setattr(Plan, "write", refuse(errno.ENOSPC))
    monkeypatch.setattr("pathlib.Path.unlink", refuse(errno.EACCES))
    with monkeypatch.context() as worse:
        worse.setattr("os.truncate", refuse(errno.EACCES))
        assert "report.md and the tables are of an earlier run" in lab.run(code=4)
    lab.run(code=4)
    assert lab.report() == ""


@pytest.mark.parametrize("words", [("run", "absent.yaml"), ("compare", "--no-such-flag")])
def test_bad_input_leaves_no_summary_to_post(lab, words):
    lab.study(experiments={"e": shell("echo speed=1", rounds=1)})
    lab.run()
    summary = (lab.results / "summary.md").read_text()
    lab.assay(*words, code=2)
    assert not (lab.results / "summary.md").exists()
    assert lab.jobs_during(lab.run) == []
    assert (lab.results / "summary.md").read_text() == summary


def test_a_report_of_the_users_own_is_not_replaced(lab):
    lab.study(experiments={"e": shell("echo speed=1", rounds=1)})
    mine = lab.write("results/summary.md", "mine")
    assert "results/summary.md is not ours" in lab.run(code=2)
    assert mine.read_text() == "mine"
