"""A real result of format 2, which release 0.3 wrote. Never edit stored/v2 to pass these.

It has each manifest, and the evidence without its copies of llama.cpp's source and without paths.
"""

import gzip
import json
import shutil

import pytest

from llama_assay.report.publish import publish
from llama_assay.stages.backend_ops import Runs
from llama_assay.stages.cases.evidence import CasesEvidence
from llama_assay.stages.counted.evidence import ReachEvidence
from llama_assay.stages.measure.samples import Measurement
from llama_assay.stages.timing.evidence import TimingEvidence
from llama_assay.store.results import Results
from llama_assay.verdicts.outputs import OutputEvidence
from llama_assay.workflow.analysis import analyse
from stored_runs import FORMAT_2, plan

RECORDS = {
    "runs.json": Runs,
    "cases.json.gz": CasesEvidence,
    "counts.json.gz": ReachEvidence,
    "samples.json": Measurement,
    "times.json.gz": TimingEvidence,
    "evidence.json.gz": OutputEvidence,
}


def keys_in(value, place=""):
    inner = value.items() if isinstance(value, dict) else ()
    inner = (("[]", each) for each in value) if isinstance(value, list) else inner
    return {place}.union(*(keys_in(each, f"{place}.{key}") for key, each in inner))


@pytest.mark.parametrize("name", RECORDS)
def test_each_kind_of_evidence_opens_whole(name):
    file = min(FORMAT_2.results.rglob(name))
    text = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    opened = RECORDS[name].read(file).model_dump_json(by_alias=True)
    assert keys_in(json.loads(text)) <= keys_in(json.loads(opened))


def test_the_times_of_an_operation_give_the_ratio_that_they_gave():
    evidence = TimingEvidence.read(min(FORMAT_2.results.rglob("times.json.gz")))
    then = [float(row["ratio"]) for row in FORMAT_2.table("operations", experiment="ops")]
    assert [evidence.ratio(each).value for each in evidence.timed] == pytest.approx(then)


def test_its_builds_and_measurements_are_reused(lab, monkeypatch):
    shutil.copytree(FORMAT_2.folder, lab.folder, dirs_exist_ok=True)
    monkeypatch.chdir(lab.folder)
    planned = plan("study.yaml")
    missing = {job.ref.stage for job in planned.jobs if not Results().has(job.ref)}
    assert missing.isdisjoint({"source", "patch", "check", "build", "stand_in", "measure"})
    # Reach needs the source, which is not kept.
    for stage in ("reach", "cases"):
        shutil.rmtree(lab.results / "store" / stage)
    publish(analyse(planned, Results()))
    now, then = ([row["value"] for row in each.table("samples")] for each in (lab, FORMAT_2))
    assert now == then
    now, then = (each.row("comparisons", metric="throughput")["ratio"] for each in (lab, FORMAT_2))
    assert float(now) == pytest.approx(float(then))
