"""The workflow as a Snakemake user meets it, and `run` as a search calls it."""

import re
import shutil
import sys

import pytest

from lab import ROOT, SNAKEMAKE, shell, speeds

PARENT = """
%s
module assay:
    snakefile: %r
    config: %s

use rule * from assay as assay_*

rule all:
    input: rules.assay_all.input, "mine.tsv"
    default_target: True

rule copy:
    input: "results/tables/decisions.tsv"
    output: "mine.tsv"
    shell: "cp {input} {output}"
"""
IN_PARENT = [sys.executable, "-m", "snakemake", "--cores", "2"]
GATED = shell("echo speed=$SPEED", speeds(a=1, b=2), gate={"metric": "speed", "uplift": "5%"})


def parent(lab, config, opening=""):
    lab.write("Snakefile", PARENT % (opening, str(ROOT / "Snakefile"), config))


def test_another_snakefile_uses_it_as_a_module(lab):
    lab.study(experiments={"e": GATED})
    parent(lab, '{"study": "study.yaml"}')
    lab.call(*IN_PARENT, "--config", "its=own")
    assert "KEEP_CANDIDATE" in (lab.folder / "mine.tsv").read_text()

    lab.study(experiments={"renamed": GATED})
    parent(lab, "config", 'configfile: "study.yaml"')
    assert lab.jobs_during(lambda: lab.call(*IN_PARENT)) == []
    assert lab.row("experiments")["experiment"] == "renamed"

    lab.study(experiments={"e": GATED | {"command": ["false"]}})
    lab.call(*IN_PARENT, code=1)
    assert lab.row("decisions")["decision"] == "UNDETERMINED"


def test_the_small_study_runs_and_the_rules_pass_the_linter(lab):
    shutil.copy(ROOT / ".test" / "config.yaml", lab.folder / "study.yaml")
    lab.snakemake()
    assert lab.row("expectations")["outcome"] == "pass"
    assert "max_rss" in (lab.results / "benchmarks" / "tables.tsv").read_text()
    said = lab.snakemake("--lint", code=1)
    assert re.findall(r"^Lints for (\w+ \w+)|^ +\* (.*):", said, re.M) == [
        ("rule tables", ""),
        ("", "Specify a conda environment or container for each rule."),
    ]


@pytest.mark.parametrize("study", ["study.yaml", "unmade.yaml"])
def test_the_inputs_of_the_rules_are_all_that_the_jobs_need(lab, study):
    for name in (study, "mine.patch"):
        shutil.copy(ROOT / "tests" / "stored" / "v1" / name, lab.folder)
    (lab.folder / study).rename(lab.folder / "study.yaml")
    said = lab.call(*SNAKEMAKE, "-n", "--printshellcmds", "--configfile", "study.yaml")
    for job in lab.plan().jobs:
        (command,) = re.findall(
            rf"Shell command: .*workflow.job results/store/{job.ref.stage}/{job.ref.key}/(.*)", said
        )
        assert set(re.findall("[0-9a-f]{20}", command)) == {need.key for need in job.needs}


def test_run_returns_findings_and_can_be_called_in_a_loop(lab):
    script = """if True:
        import sys
        from pathlib import Path
        from llama_assay.workflow.run import run
        for name in sys.argv[1:]:
            findings = run(Path(name), ["--quiet"])
            print("found", findings.judgements["b"].decision, findings.answer.exit_code)
    """
    lab.study(experiments={"e": GATED}).rename(lab.folder / "faster.yaml")
    lab.study(experiments={"e": GATED | {"arms": speeds(a=2, b=1)}})
    said = lab.call(sys.executable, "-c", script, "faster.yaml", "study.yaml", "faster.yaml")
    kept, dropped = "KEEP_CANDIDATE 0", "ROLLBACK_TO_BASELINE 1"
    assert re.findall("found (.*)", said) == [kept, dropped, kept]
