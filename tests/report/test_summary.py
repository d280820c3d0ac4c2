"""A whole summary, word for word, from a stored measurement of real llama.cpp."""

import shutil
from pathlib import Path

import stored_runs
from llama_assay.report.publish import publish
from llama_assay.store.results import Results
from llama_assay.workflow.analysis import analyse

GOLDEN = Path(__file__).with_name("summary.golden.md")


def test_the_summary_is_the_golden_one(lab, monkeypatch):
    """After a change of wording that is meant, copy results/summary.md over the golden file."""
    shutil.copytree(stored_runs.LATER.folder, lab.folder, dirs_exist_ok=True)
    monkeypatch.chdir(lab.folder)
    publish(analyse(stored_runs.plan("study.yaml"), Results()))
    assert (lab.results / "summary.md").read_text() == GOLDEN.read_text(), lab.results
