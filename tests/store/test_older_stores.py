"""Real results of format 1 still open, and are still reused. Never edit stored/ to pass these.

Release 0.1 (2ff17fd) wrote v1, and release 0.2 (b26a3d9) v1-steps.
Of their programs, models, logits and other bulk, only the manifests are kept.
That of the converter's environment is kept without its list of files.
"""

import json
import shutil
from operator import itemgetter

import pytest

from llama_assay.errors import InputError, NewerFormat
from llama_assay.report.publish import publish
from llama_assay.stages.measure.samples import Measurement
from llama_assay.store import older, register
from llama_assay.store.digests import sha256_file
from llama_assay.store.results import Results, damage
from llama_assay.system.facts import Layout
from llama_assay.workflow.analysis import analyse
from stored_runs import LATER, STORED, plan

# What today's estimator works out anew from the stored samples.
ESTIMATED = ("low", "high", "noise_floor", "headroom", "value", "baseline_value")
CHECKS = {"hook", "output", "reach", "counted", "harness", "upstream", "cases"}
FORMAT_1_STAGES = {
    *("source", "patch", "check", "build", "local", "download", "hub", "environment", "convert"),
    *("random", "corpus", "imatrix", "quantize", "traffic", "probe", "measure", "dispatch"),
    *("scan", "load", "audit", "reference", "quality"),
}


@pytest.fixture
def copy(lab, monkeypatch):
    shutil.copytree(STORED.folder, lab.folder, dirs_exist_ok=True)
    monkeypatch.chdir(lab.folder)
    return lab


def test_the_keys_of_every_stage_are_what_they_were_but_for_their_conditions(copy, monkeypatch):
    monkeypatch.setattr(older.OlderKeys, "stands_for", lambda *_: True)
    stored = json.loads((copy.folder / "keys.json").read_text())
    # That check was too weak, and runs again.
    stored = {
        n: {t: k for t, k in keys.items() if t[:7] != "output "} for n, keys in stored.items()
    }
    jobs = {name: [j for j in plan(name).jobs if j.ref.stage in FORMAT_1_STAGES] for name in stored}
    assert {name: {j.title: j.ref.key for j in jobs[name]} for name in stored} == stored
    assert {title.split()[0] for keys in stored.values() for title in keys} == FORMAT_1_STAGES


def test_only_new_stages_would_run_and_the_tables_say_what_they_said(copy):
    planned = plan("study.yaml")
    earlier = {job.ref for job in planned.jobs if job.ref.stage in FORMAT_1_STAGES}
    assert {job.ref for job in planned.jobs if Results().has(job.ref)} == earlier
    assert {r for r in register.entries(Results())[0].current if r.stage != "output"} == earlier
    # Until the stronger checks have run, nothing is kept on the word of the old ones.
    publish(analyse(planned, Results()))
    assert copy.row("decisions")["decision"] == "UNDETERMINED"
    assert {row["stage"] for row in copy.table("failures")} == {*CHECKS, "layout"}
    rechecked = ("reason", "note", "mode_reason", "output", "decision", "rounds_needed", "ratio")
    rechecked += ("advice",)
    for table in (path.stem for path in STORED.results.glob("tables/*.tsv")):
        if table in ("outputs", "warnings", "failures"):
            continue
        before = [row for row in STORED.table(table) if row.get("stage") != "output"]
        for now, then in zip(copy.table(table), before, strict=True):
            anew = rechecked + ESTIMATED if table in ("comparisons", "gates") else rechecked
            assert {k: v for k, v in then.items() if k not in anew}.items() <= now.items(), table
    ours, theirs = (
        sum(
            1 / float(row["value"]) for row in STORED.table("samples", arm=arm, metric="throughput")
        )
        for arm in ("mine", "stock")
    )
    ratio = copy.row("comparisons", metric="throughput")["ratio"]
    assert float(ratio) == pytest.approx(theirs / ours, rel=1e-12)


def unmade(planned):
    return {job.ref.stage for job in planned.jobs if not Results().has(job.ref)}


def test_a_key_without_conditions_stays_with_those_of_its_first_run(copy):
    assert "measure" in unmade(plan("study.yaml", layout=Layout(governors=["powersave"])))
    assert "build" not in unmade(plan("study.yaml", libc="another"))
    older.note(plan("study.yaml").older_keys, Results())
    assert "build" in unmade(plan("study.yaml", libc="another"))
    assert unmade(plan("study.yaml")).isdisjoint({"build", "measure"})
    assert plan("study.yaml").older_keys == {}


def test_its_measurements_are_found_after_gc_has_deleted_the_builds(copy):
    shutil.rmtree(copy.results / "store" / "build")
    assert unmade(plan("study.yaml")).isdisjoint({"quantize", "measure"})


def test_a_wrong_output_that_llama_perplexity_found_still_counts(copy):
    (file,) = copy.results.glob("store/output/*/output.json")
    check = json.loads(file.read_text())
    check["passes"][0]["score"]["kl_divergence"] = 3
    replace_stored(file, check, file.parent)
    publish(analyse(plan("study.yaml"), Results()))
    assert "KL divergence 3 in" in copy.row("outputs", phase="an earlier check")["reason"]


def test_one_nodes_part_of_a_set_opens(copy):
    folder = Results().artifact(plan("study.yaml").timed[0].measurement)
    whole = Measurement.read(folder / "samples.json")
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["recipe"] = {"whole": manifest["recipe"], "run": 0}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert Measurement.read(folder / "samples.json") == whole


def test_the_plan_of_an_earlier_release_is_no_record_of_a_run(copy):
    plan("study.yaml").write(Results().plan)
    Results().plan.write_text(Results().plan.read_text().replace("OutputRecipe", "ShapesRecipe"))
    assert "no record of a run to explain" in copy.assay("explain", code=2)


def replace_stored(file, content, artifact):
    file.write_text(json.dumps(content))
    manifest = json.loads((path := artifact / "manifest.json").read_text())
    manifest["outputs"][str(file.relative_to(artifact))] = sha256_file(file)
    path.write_text(json.dumps(manifest))


def test_a_later_format_is_refused_and_left_alone(copy):
    ref = plan("study.yaml").timed[0].measurement
    manifest = Results().artifact(ref) / "manifest.json"
    assert damage(ref, Results()) is None
    manifest.write_text('{"format_version": 3}')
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


def test_a_result_by_steps_is_checked_again_and_its_timings_say_what_they_said(later):
    planned = plan("study.yaml")
    missing = {job.ref.stage for job in planned.jobs if not Results().has(job.ref)}
    assert missing == CHECKS
    publish(analyse(planned, Results()))
    assert later.row("decisions")["decision"] == "UNDETERMINED"
    warnings = later.table("warnings", experiment="crashed")
    assert any("has failed before" in row["warning"] for row in warnings)
    rechecked = ("reason", "note", "output", "precision", "decision")
    kind = itemgetter("experiment", "workload", "arm", "op", "type", "shape")
    for table in ("experiments", "samples", "cells", "comparisons", "gates", "operations"):
        sides = [lab.table(table) for lab in (later, LATER)]
        free = rechecked + ESTIMATED if table in ("comparisons", "gates") else rechecked
        # An operation's interval, and so its verdict and place, now has its measured layout error.
        if table == "operations":
            sides = [sorted(rows, key=kind) for rows in sides]
            free += ("low", "high", "verdict")
        for now, then in zip(*sides, strict=True):
            assert {k: v for k, v in then.items() if k not in free}.items() <= now.items(), table
            for end in ("low", "high") if table in ("comparisons", "gates") else ():
                assert float(now[end]) == pytest.approx(float(then[end]), abs=0.002)


def test_a_check_of_that_release_counts_where_it_was_wrong(later):
    (file,) = later.results.glob("store/shapes/*/0/shapes.json")
    check = json.loads(file.read_text())
    check["sections"][0]["wrong"] = "it was killed by SIGSEGV"
    replace_stored(file, check, file.parents[1])
    publish(analyse(plan("study.yaml"), Results()))
    assert later.row("decisions")["decision"] == "ROLLBACK_TO_BASELINE"
    assert "SIGSEGV" in later.row("outputs", phase="an earlier check")["reason"]
