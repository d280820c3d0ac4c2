"""What went wrong with the machine is not stored, and the next run gives the whole answer."""

import os
import shutil
import struct
from unittest import mock

import pytest

from lab import SPEED, shell, speed_patch
from llama_assay.errors import MachineFault
from llama_assay.llamacpp import perplexity

ONCE = 'mkdir "{}/once" 2>/dev/null &&'


def patched(lab, engine, **more):
    lab.write("mine.patch", speed_patch(150))
    builds = {"stock": {}, "mine": {"patches": ["mine.patch"]}}
    experiment = {"driver": "command", "command": ["{build}/engine"], "metrics": SPEED, "rounds": 6}
    experiment |= {"arms": {name: {"build": name} for name in builds}}
    lab.study(sources={"e": engine}, builds=builds, experiments={"e": experiment | more})


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("a.c:9:1: fatal error: error writing to a.s: No space left on device", "make room"),
        ("cc: fatal error: Killed signal terminated program cc1", "for want of memory"),
    ],
)
def test_a_compiler_that_was_stopped_is_no_fault_of_the_source(lab, engine, said, reason):
    launcher = lab.write("full", f"#!/bin/sh\necho 'a.c:1:1: error: first'; echo '{said}'; exit 1")
    launcher.chmod(0o755)
    build = {"targets": ["engine"], "cmake": {"CMAKE_C_COMPILER_LAUNCHER": str(launcher)}}
    lab.study(sources={"e": engine}, builds={"b": build})
    lab.run(code=4)
    assert reason in lab.row("failures", mishap="True")["reason"]


def test_a_killed_git_does_not_leave_a_source_without_the_hook(lab, engine):
    script = f'case "$*" in *ggml/include) {ONCE.format(lab.folder)} kill -9 $$;; esac'
    lab.write("bin/git", f'#!/bin/sh\n{script}\nexec {shutil.which("git")} "$@"').chmod(0o755)
    lab.env["PATH"] = f"{lab.folder}/bin{os.pathsep}{lab.env['PATH']}"
    lab.write("m.gguf", "weights")
    experiment = {"build": "b", "model": "m", "rounds": 1, "dispatch": False, "output": False}
    models = {"m": {"path": "m.gguf"}}
    lab.study(sources={"e": engine}, builds={"b": {}}, models=models, experiments={"e": experiment})
    lab.run(code=4)
    assert lab.row("failures", stage="hook")["mishap"] == "True"
    assert not list(lab.results.glob("store/hook/*"))
    lab.run()


def test_reach_is_tried_again_once_gcov_is_installed(lab, engine):
    patched(lab, engine, reach=True)
    which = shutil.which
    with mock.patch("shutil.which", lambda n, **k: None if "gcov" in str(n) else which(n, **k)):
        assert "is not installed" in lab.run(code=3)
    assert lab.jobs_during(lab.run) == ["counted mine", "reach e/mine"]
    assert lab.row("reach")["status"] == "ran"
    assert lab.jobs_during(lab.run) == []


def test_kernels_are_counted_again_after_the_tracer_has_failed(lab, engine):
    patched(lab, engine, dispatch={"symbols": ["^kernel_block$"]})
    broken = lab.write("broken/frida.py", "def spawn(*_, **__):\n    raise TimeoutError('late')\n")
    with mock.patch.dict(lab.env, PYTHONPATH=str(broken.parent)):
        assert "Frida could not trace it: late" in lab.run(code=3)
    assert lab.jobs_during(lab.run) == ["dispatch e/mine", "dispatch e/stock"]
    assert [row["hits"] for row in lab.table("dispatch")] == ["7", "7"]


def test_a_killed_reference_does_not_let_a_sweep_judge_itself(lab):
    script = f'[ -z "$X" ] && {ONCE.format(lab.folder)} kill -9 $$; echo speed=1 sum=$((X > 1))'
    more = {"sweep": {"env": {"X": [1, 2]}}, "output": {"pattern": r"sum=(\d)"}}
    lab.study(experiments={"e": shell(script, {"a": {}}, **more)})
    lab.run(code=4)
    lab.run(code=1)
    assert sorted(row["output"] for row in lab.table("outputs")) == ["same", "wrong"]


@pytest.mark.parametrize("missing", [1, 100, 204])
def test_logits_that_were_cut_short_are_refused(tmp_path, missing):
    whole = struct.pack("=8s3i", b"_logits_", 8, 6, 2).ljust(20 + 2 * (32 + 3 * 20), b"x")
    (file := tmp_path / "logits").write_bytes(whole)
    perplexity.require_whole(file)
    file.write_bytes(whole[:-missing])
    with pytest.raises(MachineFault, match="only a part"):
        perplexity.require_whole(file)
