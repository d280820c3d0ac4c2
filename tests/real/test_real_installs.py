"""llama-assay away from its checkout: from a wheel, from git, and with its jobs under conda."""

import shutil
import sys

import pytest

from lab import ROOT, git
from real_lab import BASE

EXPERIMENT = {"build": "stock", "model": "smol-q4_0", "workloads": {"decode": {"generate": 8}}}
EXPERIMENT |= {"arms": {"repacked": {}, "plain": {"args": ["--repack", 0]}}, "rounds": 2}


@pytest.fixture
def away(away):
    away.env["PYTHONPATH"] = ""
    away.study(**BASE, builds={"stock": {}}, experiments={"e": EXPERIMENT})
    return away


def assert_measured(lab):
    assert lab.row("comparisons", metric="throughput")["output"] == "same"
    assert {row["status"] for row in lab.table("dispatch")} == {"ok"}
    assert "<svg" in (lab.results / "report.html").read_text()


@pytest.mark.real
def test_installed_from_a_wheel_and_from_git(away, tmp_path):
    made = shutil.ignore_patterns(".*", "results", "tests", "__pycache__")
    clone = shutil.copytree(ROOT, tmp_path / "clone", ignore=made)
    for words in (["init"], ["add", "."], ["commit", "-m", "As it is now"]):
        git(clone, *words)
    away.call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir=dist", clone)
    away.call(sys.executable, "-m", "venv", "env")
    programs = away.folder / "env" / "bin"
    away.env["PATH"] = "/usr/bin:/bin"
    for origin in (*away.folder.glob("dist/*.whl"), f"git+{clone.as_uri()}"):
        away.call(programs / "pip", "uninstall", "--yes", "llama-assay")
        away.call(programs / "pip", "install", "--no-compile", origin)
        away.call(programs / "llama-assay", "init", f"{len(str(origin))}/study.yaml")
        away.env["LLAMA_ASSAY_LABEL"] += " again"
        away.call(programs / "llama-assay", "run", "study.yaml")
        assert_measured(away)
        log = away.folder / away.row("artifacts", stage="dispatch", name="e/plain")["log"]
        assert "/env/bin/python" in log.read_text()


@pytest.mark.conda
def test_jobs_under_conda(away):
    assert shutil.which("conda"), "make test-conda needs conda on PATH"
    patch = (ROOT / "config" / "patches" / "tinyblas-single-token.patch").read_text()
    away.write("mine.patch", patch.replace("(n < 1)", "(1 > n)"))
    study = (away.folder / "study.yaml").read_text()
    away.write("study.yaml", study.replace("stock: {}", "stock: {patches: [mine.patch]}"))
    away.snakemake("--sdm", "conda")
    assert_measured(away)
    log = away.folder / away.row("artifacts", stage="dispatch", name="e/plain")["log"]
    assert "/.snakemake/conda/" in log.read_text()
