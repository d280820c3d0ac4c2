"""A shared store, and the commands that look after it: explain, check and gc."""

import re
import shutil

import pytest

from lab import ASSAY, SPEED, QuickLab, shell, speed_patch


def write_study(lab, engine, speed=150, **more):
    lab.write("mine.patch", speed_patch(speed))
    experiment = {"driver": "command", "command": ["{build}/engine"], "metrics": SPEED, "rounds": 6}
    arms = {"stock": {"build": "stock"}, "mine": {"build": "mine"}}
    lab.study(
        sources={"engine": engine},
        builds={"stock": {}, "mine": {"patches": ["mine.patch"]}},
        experiments={"patch": experiment | {"arms": arms} | more},
    )


@pytest.fixture(scope="module")
def original(tmp_path_factory, engine):
    lab = QuickLab(tmp_path_factory.mktemp("original") / "study")
    write_study(lab, engine)
    lab.run()
    return lab


@pytest.fixture
def copy(original, lab):
    shutil.copytree(original.folder, lab.folder, symlinks=True, dirs_exist_ok=True)
    return lab


def test_a_cell_is_followed_to_its_samples_commands_builds_patches_and_pins(original, engine):
    assert re.search(r"patch +\S+ +mine +speed", original.assay("explain"))
    said = original.assay("explain", "mine", "patch")
    assert "against stock: better" in said
    assert len(re.findall(r"^ +\d +[12] +150 +100 +1.500", said, re.M)) == 6
    for name in ("stock", "mine"):
        build = original.row("artifacts", stage="build", name=name)
        assert re.search(rf"{name} ran as: .*{build['key']}/bin/engine", said)
        assert build["log"] in said
    assert f"commit {engine['commit']}" in said
    assert re.search("mine.patch, SHA-256 [0-9a-f]{64}", said)
    assert original.assay("explain", build["key"][:8]).startswith("build mine: ")
    assert "did you mean 'mine'" in original.assay("explain", "mien", code=2)


def test_the_reason_for_each_rerun_is_the_thing_that_changed(copy, engine):
    assert copy.assay("explain", "--rerun", "study.yaml").startswith("Nothing would run")
    write_study(copy, engine, speed=50, rounds=8, env={"A": "1"})
    said = copy.assay("explain", "--rerun", "study.yaml")
    reasons = dict(line.split(": ", 1) for line in said.splitlines())
    assert sorted(reasons) == ["build mine", "check mine", "measure patch", "patch mine"]
    assert reasons["patch mine"] == "the file mine.patch has changed"
    assert reasons["build mine"] == "patch mine has changed; check mine has changed"
    assert "launches[0].env is [['A', '1']], and was []" in reasons["measure patch"]
    assert "build mine has changed" in reasons["measure patch"]
    assert "rounds is 8, and was 6" in reasons["measure patch"]


def test_check_finds_every_kind_of_damage_and_a_repair_loses_no_sample(copy):
    measure = copy.artifact("measure", "patch")
    (measure / ".DS_Store").write_text("")
    photo = copy.write("results/store/photos/2020/a.jpg", "")
    assert "8 of 8 artifacts are whole" in copy.assay("check")
    samples = (measure / "samples.json").read_text() + " "
    (measure / "samples.json").write_text(samples)
    (copy.artifact("build", "mine") / "bin" / "libplanted.so").write_text("")
    (copy.artifact("check", "mine") / "tree.txt").unlink()
    (copy.artifact("patch", "mine") / "manifest.json").write_text("{")
    said = copy.assay("check", code=4)
    for problem in (
        "samples.json has changed",
        "bin/libplanted.so does not belong there",
        "tree.txt is missing",
        "manifest.json is damaged",
        "4 of 8",
    ):
        assert problem in said
    copy.assay("check", "--repair")
    assert photo.exists()
    assert not (copy.results / "report.md").exists()
    assert [path.read_text() for path in copy.results.glob("unfinished/*/samples.json")] == [
        samples
    ]
    assert len(copy.jobs_during(copy.run)) == 4
    assert "8 of 8" in copy.assay("check")


def test_gc_deletes_only_when_told_only_the_unused_and_measurements_last(copy, engine):
    old = {
        stage: copy.artifact(stage, name)
        for stage, name in (("build", "mine"), ("measure", "patch"))
    }
    write_study(copy, engine, speed=50)
    assert "0 unused" in copy.assay("gc"), "the last run's tables still point at them"
    copy.run()
    assert old["build"].name in copy.assay("gc")
    assert old["build"].exists()
    assert "cannot be made again: 1" in copy.assay("gc", "--delete")
    assert [path.exists() for path in old.values()] == [False, True]
    assert list(copy.results.glob("work/ninja/*/"))
    copy.write("results/unfinished/requests-1.jsonl", "")
    (copy.results / "studies").rename(copy.results / "lost")
    assert "does not say whose: 1" in copy.assay("gc", "--delete", "--measurements")
    (copy.results / "lost").rename(copy.results / "studies")
    copy.assay("gc", "--delete", "--measurements")
    assert not old["measure"].exists()
    assert copy.jobs_during(copy.run) == []
    assert not copy.table("superseded")


def test_studies_that_share_a_store_build_once_and_gc_knows_them_all(tmp_path, engine):
    store, labs = str(tmp_path / "store"), [QuickLab(tmp_path / name) for name in "xy"]
    for lab, speed in zip(labs, (150, 200), strict=True):
        write_study(lab, engine, speed)
    runs = [lab.start(*ASSAY, "run", "study.yaml", "--store", store) for lab in labs]
    assert [run.wait(120) for run in runs] == [0, 0]
    assert [lab.row("comparisons", metric="speed")["ratio"] for lab in labs] == ["1.5", "2"]
    logs = [log.read_text() for log in (tmp_path / "store").glob("logs/build/*")]
    assert len(logs) == 3
    assert sum("/engine.c.o" in log for log in logs) == 1
    x, y = labs
    assert x.jobs_during(x.run) == [], "the store is remembered"

    theirs = y.artifact("build", "mine")
    (y.folder / "mine.patch").unlink()
    assert "all that it ever used is kept" in x.assay("gc", "--delete")
    assert theirs.exists()
    (y.folder / "study.yaml").unlink()
    x.assay("gc", "--delete")
    assert not theirs.exists()
    assert x.jobs_during(x.run) == []

    (tmp_path / "store").rename(tmp_path / "moved")
    assert "is gone" in x.run(code=2)
    assert "Nothing to be done" in x.run_with_snakemake(
        "--verbose", "--store", str(tmp_path / "moved")
    )


def test_tables_are_written_again_when_another_folder_has_changed_the_store(tmp_path):
    x, y = (QuickLab(tmp_path / n, {"LLAMA_ASSAY_STORE": str(tmp_path / "store")}) for n in "xy")
    outside = tmp_path / "speed"
    for lab in (x, y):
        lab.study(experiments={"e": shell('cat "$D/speed"', env={"D": str(tmp_path)}, rounds=1)})
    x.run(code=4)
    for speed in "12":
        outside.write_text(f"speed={speed}")
        y.run_with_snakemake("--", "--forcerun", "measure")
        x.run()
        assert x.row("cells", arm="a", metric="speed")["median"] == speed


def test_a_folder_with_its_own_store_is_not_made_to_lose_it(copy, tmp_path):
    assert "has a store of its own" in copy.run("--store", str(tmp_path / "other"), code=2)
    assert "8 of 8" in copy.assay("check")
