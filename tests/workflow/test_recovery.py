"""After a fault the next run heals or says what to do, and no finished round is lost."""

import io
import os
import random
import shutil
import sys
import tarfile
import zipfile

import pytest

from lab import ASSAY, ROOT, SPEED, in_namespaces, shell, speed_patch
from llama_assay.errors import InputError, StageError
from llama_assay.stages.build import dependencies


def write_study(lab, engine, **more):
    lab.write("mine.patch", speed_patch(150))
    experiment = {"driver": "command", "command": ["{build}/engine"], "metrics": SPEED, "rounds": 6}
    experiment |= {"arms": {name: {"build": name} for name in ("stock", "mine")}}
    experiment |= {"expect": {"log": "speed"}, "dispatch": {"symbols": ["^kernel_block$"]}}
    builds = {"stock": {}, "mine": {"patches": ["mine.patch"]}}
    lab.study(sources={"e": engine}, builds=builds, experiments={"e": experiment}, **more)


def assert_right(lab):
    row = lab.row("comparisons", metric="speed")
    assert (row["ratio"], row["rounds"]) == ("1.5", "6")
    assert [row["hits"] for row in lab.table("dispatch")] == ["7", "7"]
    lab.assay("check")


def test_kill_9_in_every_stage(lab, engine):
    lab.write("text.txt", "Some text.")
    models = {"tiny": {"random": 0}, "small": {"from": "tiny", "quantize": "Q4_0"}}
    write_study(lab, engine, models=models, corpora={"text": {"path": "text.txt"}})
    assert lab.run_killing_every_stage() == {ref.stage for ref in lab.refs()} | {"tables"}
    assert_right(lab)
    assert not list(lab.results.glob("work/drafts/*"))
    assert not list(lab.results.glob("unfinished/*"))


def test_a_half_deleted_and_half_emptied_folder_heals_as_its_messages_say(lab, engine):
    write_study(lab, engine)
    lab.run()
    chance, measured = random.Random(0), lab.artifact("measure", "e")
    (measured / "samples.json").write_text("")
    files = (path for path in lab.results.rglob("*") if path.is_file() and path.parent != measured)
    for file in sorted(files):
        if (lot := chance.random()) < 0.5:
            file.unlink()
        if lot < 0.25:
            file.touch()
    assert "llama-assay check --repair" in lab.run(code=4)
    lab.assay("check", "--repair")
    lab.run()
    assert_right(lab)


@pytest.mark.parametrize("emptied", ["git/index", "build/**/*.o"])
def test_a_damaged_ninja_tree_spoils_no_build(lab, engine, emptied):
    lab.study(sources={"e": engine}, builds={"b": {"targets": ["llama-bench"]}})
    lab.run()
    assert [file.write_bytes(b"") for file in lab.results.glob(f"work/ninja/*/{emptied}")]
    lab.study(sources={"e": engine}, builds={"b": {"targets": ["engine"]}})
    lab.run()
    assert lab.call(lab.artifact("build", "b") / "bin" / "engine") == "speed=100\n"


@in_namespaces
def test_a_full_disk_is_named_and_the_rounds_so_far_are_taken_up(lab):
    script = 'echo >> "$D/calls"; [ $(wc -l < "$D/calls") = 7 ] && cat /dev/zero > "$D/results/all"'
    lab.study(experiments={"e": shell(f"{script}; echo speed=1", env={"D": str(lab.folder)})})
    steps = """
        mkdir results; mount -t tmpfs -o size=4m none results
        "$@"; echo "while measuring: $?"; cat /dev/zero >> results/all
        "$@"; echo "at the start: $?"; rm results/all
        "$@"
    """
    said = lab.call("unshare", "-rm", "sh", "-c", steps, "sh", *ASSAY, "run", "study.yaml")
    assert "while measuring: 4" in said
    assert "at the start: 4" in said
    assert "failed: [Errno 28] No space left on device" in said
    assert "make room and run again" in said
    assert "resuming after round 3" in said


def test_two_runs_in_one_folder_take_turns_and_measure_once(lab):
    script = 'echo >> "$CALLS"; echo speed=1'
    lab.study(experiments={"e": shell(script, env={"CALLS": str(lab.folder / "calls")})})
    assert [run.wait(120) for run in [lab.start(), lab.start()]] == [0, 0]
    assert (lab.folder / "calls").read_text().count("\n") == 12


@in_namespaces
def test_a_read_only_checkout_and_a_user_who_is_not_root(lab, engine, tmp_path):
    checkout = tmp_path / "checkout"
    for name in ("rules", "scripts", "profiles", "config", "envs"):
        shutil.copytree(ROOT / name, checkout / name)
    shutil.copy(ROOT / "Snakefile", checkout)
    lab.call("chmod", "-R", "a-w", checkout)
    write_study(lab, engine)
    user = ["unshare", "--map-user=54321", "--map-group=54321", "env", "-C", checkout]
    lab.env = {name: text for name, text in lab.env.items() if name not in ("USER", "LOGNAME")}
    places = ["--directory", lab.folder, "--configfile", lab.folder / "study.yaml"]
    lab.call(*user, sys.executable, "-m", "snakemake", *places)
    assert_right(lab)
    said = lab.call(*user, *ASSAY, "run", lab.folder / "study.yaml", code=2)
    assert "Permission denied; results go to the current folder" in said


@pytest.mark.skipif(os.getuid(), reason="needs root, to give files away")
def test_a_source_that_another_user_put_in_the_store(lab, engine):
    lab.study(sources={"e": engine})
    lab.run()
    lab.call("chown", "-R", "54321", lab.results / "store" / "source")
    write_study(lab, engine)
    lab.run()
    assert_right(lab)


def tar_with(path, *members):
    with tarfile.open(path, "w") as archive:
        for name, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE if target else tarfile.REGTYPE, target
            archive.addfile(member, io.BytesIO())
    return path


def test_an_archive_writes_nothing_outside_its_folder(tmp_path):
    inside = tmp_path / "a" / "b"
    for members in ([("../out", "")], [("link", str(tmp_path)), ("link/out", "")]):
        with pytest.raises(StageError, match="cannot be unpacked"):
            dependencies.supply(tar_with(tmp_path / "x.tar", *members), inside / "tar")
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.writestr("../out", "")
        archive.writestr(f"{tmp_path}/out", "")
    dependencies.supply(tmp_path / "x.zip", inside / "zip")
    assert {path.relative_to(inside).parts[0] for path in tmp_path.rglob("out")} == {"zip"}


def test_a_patch_writes_nothing_outside_its_tree(lab, engine):
    lab.write("a.patch", "--- /dev/null\n+++ b/../../../../../../out\n@@ -0,0 +1 @@\n+x\n")
    lab.study(sources={"e": engine}, builds={"b": {"patches": ["a.patch"]}})
    assert "invalid path" in lab.run(code=4)
    assert not list(lab.folder.parent.rglob("out"))


@pytest.mark.parametrize("name", ["study.yaml", "a.patch", "list.txt", "text.txt", "corpus.txt"])
def test_a_file_past_its_limit_is_refused_unread(lab, engine, name):
    for each in ("list.txt", "text.txt", "corpus.txt"):
        lab.write(each, "a.gguf")
    lab.write("a.patch", speed_patch(1))
    lab.study(
        sources={"e": engine},
        builds={"b": {"patches": ["a.patch"]}},
        models={"m": {"random": 0}},
        corpora={"c": {"path": "corpus.txt"}},
        audit={"list": "list.txt"},
        experiments={"e": {"driver": "completion", "build": "b", "model": "m", "text": "text.txt"}},
    )
    lab.plan()
    os.truncate(lab.folder / name, 2**40)
    with pytest.raises(InputError, match=f"{name} is over the limit of"):
        lab.plan()
