"""Real results of format 1 still open, and are still reused. Never edit stored/ to pass these.

Of their programs, models, logits and other bulk, only the manifests are kept.
That of the converter's environment is kept without its list of files.
"""

import json
import shutil
from operator import itemgetter
from pathlib import Path

import pytest

from lab import ROOT, Lab
from llama_assay.errors import InputError, NewerFormat
from llama_assay.report.publish import publish
from llama_assay.store import register
from llama_assay.store.digests import Digests
from llama_assay.store.results import Results, damage
from llama_assay.study.load import load_study
from llama_assay.system.host import HostFacts
from llama_assay.workflow.analysis import analyse
from llama_assay.workflow.planner import plan_study

STORED = Lab(ROOT / "tests" / "stored" / "v1")
LATER = Lab(ROOT / "tests" / "stored" / "v1-steps")
CORRECTED = Lab(ROOT / "tests" / "stored" / "v1-steps-intervals")
FORMAT_1_STAGES = {
    *("source", "patch", "check", "build", "local", "download", "hub", "environment", "convert"),
    *("random", "corpus", "imatrix", "quantize", "traffic", "probe", "measure", "dispatch"),
    *("output", "scan", "load", "audit", "reference", "quality"),
}


class ThatHostsDigests(Digests):
    def of(self, path):
        compilers = json.loads(Path("compilers.json").read_text())
        return compilers.get(str(path)) or super().of(path)


class ThatHostsResults(Results):
    digests = ThatHostsDigests(Path("results"))


def plan(name):
    host = HostFacts.read(Path("host.json"))
    return plan_study(*load_study(Path(name)), host, ThatHostsResults(), "")


@pytest.fixture
def copy(lab, monkeypatch):
    shutil.copytree(STORED.folder, lab.folder, dirs_exist_ok=True)
    monkeypatch.chdir(lab.folder)
    return lab


def test_the_keys_of_every_stage_are_what_they_were(copy):
    stored = json.loads((copy.folder / "keys.json").read_text())
    jobs = {name: [j for j in plan(name).jobs if j.ref.stage in FORMAT_1_STAGES] for name in stored}
    assert {name: {j.title: j.ref.key for j in jobs[name]} for name in stored} == stored
    assert {title.split()[0] for keys in stored.values() for title in keys} == FORMAT_1_STAGES


def test_only_new_stages_would_run_and_the_tables_say_what_they_said(copy):
    planned = plan("study.yaml")
    earlier = {job.ref for job in planned.jobs if job.ref.stage in FORMAT_1_STAGES}
    assert {job.ref for job in planned.jobs if Results().has(job.ref)} == earlier
    assert set(register.entries(Results())[0].current) == earlier
    # Until the stronger checks have run, nothing is kept on the word of the old ones.
    publish(analyse(planned, Results()))
    assert copy.row("decisions")["decision"] == "UNDETERMINED"
    assert {row["stage"] for row in copy.table("failures")} == {"hook", "layout", "reach", "shapes"}
    rechecked = ("reason", "note", "mode_reason", "output", "decision", "rounds_needed")
    for table in (path.stem for path in STORED.results.glob("tables/*.tsv")):
        if table in ("outputs", "warnings", "failures"):
            continue
        for now, then in zip(copy.table(table), STORED.table(table), strict=True):
            kept = {k: v for k, v in then.items() if k not in rechecked}
            assert kept.items() <= now.items(), table


def test_a_later_format_is_refused_and_left_alone(copy):
    ref = plan("study.yaml").timed[0].measurement
    manifest = Results().artifact(ref) / "manifest.json"
    assert damage(ref, Results()) is None
    manifest.write_text('{"format_version": 2}')
    with pytest.raises(NewerFormat, match="upgrade llama-assay"):
        damage(ref, Results())
    copy.write("study.yaml", "version: 2\nnovelty: 1\n")
    with pytest.raises(InputError, match="upgrade llama-assay"):
        plan("study.yaml")


@pytest.fixture
def later(lab, monkeypatch):
    """A result with turns by steps, reach, the check of shapes, and a crash on record."""
    shutil.copytree(LATER.folder, lab.folder, dirs_exist_ok=True)
    monkeypatch.chdir(lab.folder)
    return lab


def test_a_result_by_steps_has_its_keys_and_says_what_it_said(later, monkeypatch):
    hook = json.loads(next(LATER.results.glob("store/hook/*/manifest.json")).read_text())
    monkeypatch.setattr("llama_assay.stages.hook.plan._code", lambda: hook["recipe"]["code"])
    planned = plan("study.yaml")
    assert {job.ref for job in planned.jobs} == set(Results().stored())
    publish(analyse(planned, Results()))
    warnings = later.table("warnings", experiment="crashed")
    assert any("has failed before" in row["warning"] for row in warnings)
    for table in (path.stem for path in LATER.results.glob("tables/*.tsv")):
        sides = [lab.table(table) for lab in (later, LATER)]
        # Its tables have intervals from the ratio's standard error, which Fieller's correct.
        # For the whole they agree. Operations have stalls, and are in the order of their intervals.
        if table == "operations":
            kind = itemgetter("experiment", "workload", "arm", "op", "type", "shape")
            sides = [sorted(rows, key=kind) for rows in sides]
        for now, then in zip(*sides, strict=True):
            free = ("sha256",) if then.get("stage") == "environment" else ("reason", "note")
            if table in ("comparisons", "gates", "operations"):
                free += (ends := ("low", "high", "noise_floor", "headroom"))
                for end in (end for end in ends if then.get(end) and table != "operations"):
                    assert float(now[end]) == pytest.approx(float(then[end]), rel=1e-4)
            assert {k: v for k, v in then.items() if k not in free}.items() <= now.items(), table
    for table in ("comparisons", "gates", "operations"):
        for now, corrected in zip(later.table(table), CORRECTED.table(table), strict=True):
            assert corrected.items() <= now.items(), table


def test_another_hook_checks_again_and_measures_nothing_again(later, monkeypatch):
    monkeypatch.setattr("llama_assay.stages.hook.plan._code", lambda: "another")
    missing = {job.ref.stage for job in plan("study.yaml").jobs if not Results().has(job.ref)}
    assert missing == {"hook", "shapes", "reach"}
