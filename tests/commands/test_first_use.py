"""The first minutes: --help, init, doctor and progress."""

import io
import json
import re
import sys
from unittest import mock

import jsonschema
import pytest
import yaml

from lab import ROOT
from llama_assay.system import progress
from llama_assay.system.facts import Layout
from llama_assay.system.host import probe_record
from llama_assay.workflow.doctor import of_layout
from real_lab import DEFAULT


def test_help_loads_no_heavy_library(lab):
    said = lab.call(sys.executable, "-X", "importtime", "-m", "llama_assay", "compare", "--help")
    loaded = {line.split("|")[-1].strip() for line in said.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"snakemake", "numpy", "matplotlib", "requests", "yaml", "psutil"}


def test_init_writes_a_study_that_plans_and_that_its_schema_accepts(lab):
    lab.assay("init")
    text = (lab.folder / "study.yaml").read_text()
    schema = json.loads((lab.folder / text.split("$schema=")[1].split()[0]).read_text())
    gated = text.replace("    # ", "    ")
    for study in (text, gated):
        jsonschema.validate(yaml.safe_load(study), schema)
        lab.write("study.yaml", study)
        assert len(lab.plan().timed[0].checks) == 2 * (study == gated)
    assert yaml.safe_load(text)["sources"] == DEFAULT["sources"]
    assert "exists" in lab.assay("init", code=2)
    assert (lab.folder / "study.yaml").read_text() == gated


@pytest.mark.parametrize("study", sorted(ROOT.glob("config/**/*.yaml")), ids=lambda path: path.name)
def test_an_editor_finds_no_fault_in_our_studies(study):
    schema = json.loads((ROOT / "config" / "study.schema.json").read_text())
    # Editors read YAML 1.2, in which OFF is text.
    text = study.read_text().replace(": OFF", ": 'OFF'").replace(": ON", ": 'ON'")
    jsonschema.validate(yaml.safe_load(text), schema)


def test_doctor_names_what_is_missing_and_the_command_that_mends_it(lab):
    assert re.search("ok +(gcov|llvm-cov) .*ok +kernels can be traced", lab.assay("doctor"), re.S)
    with mock.patch("llama_assay.workflow.doctor.gcov_of", return_value=("llvm-cov 14", [])):
        assert re.search("no llvm-cov 14, which shows.* llvm\n", lab.assay("doctor"), re.S)
    lab.write("bin/apt-get", "").chmod(0o755)
    lab.env["PATH"] = str(lab.folder / "bin")
    said = lab.assay("doctor", code=4)
    assert "missing  no git" in said
    assert "sudo apt-get install g++" in said


def test_doctor_names_each_source_of_noise(lab):
    def remedies(**layout):
        host = probe_record().model_copy(update={"layout": Layout(**layout), "usable_cpus": 8})
        return " ".join(finding.remedy for finding in of_layout(host, lab.folder))

    boost = lab.write("sys/devices/system/cpu/cpufreq/boost", "0\n")
    assert remedies(governors=["performance"], cpu_limit=8, numa_nodes={"node0": "0"}) == ""
    boost.write_text("1\n")
    noisy = remedies(
        governors=["powersave"],
        cpu_limit=2.5,
        core_kinds={"P": 4, "E": 4},
        numa_nodes={"node0": "0", "node1": "1"},
    )
    for remedy in ("cpupower", "echo 0 | sudo tee", "threads: 2", "cpus:", "numactl"):
        assert remedy in noisy


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_estimates_from_its_pace_and_is_plain_without_a_terminal(monkeypatch, terminal):
    screen, now = io.StringIO(), [0.0]
    screen.isatty = lambda: terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    shown = progress.Progress("build")
    for now[0], done in ((5, 10), (6, 11), (15, 20)):
        shown.show(progress.Status(f"step {done}", done, 100))
    last = "[build] 0:15 step 20, about 1:20 left"
    if terminal:
        assert screen.getvalue().split("\r\x1b[K")[3:] == [last]
    else:
        assert screen.getvalue() == f"{last}\n"
