"""Ctrl-C, kill -9, and the locks."""

import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from lab import ASSAY, SNAKEMAKE, Lab, shell, wait_until

STUCK = 'import os, time; os.setsid(); open(os.environ["STUCK"], "w"); time.sleep(600)'
ESCAPE = f"{sys.executable} -c '{STUCK}'"
# Hangs on its seventh call, in the fourth round, with a child that has left its process group.
STALLING = (
    f'echo >> "$CALLS"; [ $(wc -l < "$CALLS") -ne 7 ] || {{ {ESCAPE} & sleep 600; }}; echo speed=1'
)


def the_job(run):
    """The first is the job, and the second its warden."""
    children = psutil.Process(run.pid).children(recursive=True)
    return next(
        p
        for p in children
        if p.cmdline()[0] == sys.executable and "/measure/" in "".join(p.cmdline())
    )


ENDINGS = {
    "ctrl-c": lambda run: os.killpg(run.pid, signal.SIGINT),
    "sigterm": lambda run: run.terminate(),
    "kill -9 of snakemake": lambda run: run.kill(),
    "kill -9 of the group": lambda run: os.killpg(run.pid, signal.SIGKILL),
    "kill -9 of the job": lambda run: the_job(run).kill(),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_nothing_is_left_and_the_next_run_resumes_and_says_so(lab, ending):
    env = {"CALLS": str(lab.folder / "calls"), "STUCK": str(lab.folder / "stuck")}
    lab.study(experiments={"e": shell(STALLING, env=env)})
    run = lab.start(*SNAKEMAKE, "--configfile", "study.yaml")
    wait_until((lab.folder / "stuck").exists)
    ENDINGS[ending](run)
    assert run.wait(30)
    wait_until(lambda: not lab.processes(), 10)
    assert not list(lab.results.glob("store/measure/*/*"))
    assert len(list(lab.results.glob("unfinished/*/round-*"))) == 3

    assert "resumed: the rounds come from 2 separate runs, with a break before round 4" in lab.run()
    assert [row["hold"] for row in lab.table("samples", arm="a", metric="speed")] == list("111222")
    assert (lab.folder / "calls").read_text().count("\n") == 7 + 6


def test_ctrl_c_is_not_lost_while_a_child_is_being_started(lab):
    script = """if True:
        import os, signal
        from llama_assay.system import process, warden
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with warden.watched():
            os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGINT))
            try:
                process.run(process.Command(("sleep", "30"), dict(os.environ)))
            except KeyboardInterrupt:
                print("interrupted")
    """
    assert lab.call(sys.executable, "-c", script) == "interrupted\n"
    wait_until(lambda: not lab.processes(), 10)


def test_rounds_before_a_crash_are_kept_and_not_taken_up(lab):
    script = 'echo >> "$CALLS"; [ $(wc -l < "$CALLS") -ne 5 ] && echo speed=1'
    lab.study(experiments={"e": shell(script, env={"CALLS": str(lab.folder / "calls")})})
    lab.run(code=4)
    lab.run()
    assert lab.row("experiments")["holds"] == "1"
    assert len(list(lab.results.glob("unfinished/*-abandoned-*/round-*"))) == 2


def test_a_build_that_was_killed_is_finished_by_the_next_run(lab, engine):
    stuck = lab.folder / "stuck"
    launcher = lab.write(
        "slow", f'#!/bin/sh\n"$@"\n[ -e "{stuck}" ] || {{ touch "{stuck}"; sleep 600; }}\n'
    )
    launcher.chmod(0o755)
    build = {"targets": ["engine"], "cmake": {"CMAKE_C_COMPILER_LAUNCHER": str(launcher)}}
    lab.study(sources={"e": engine}, builds={"b": build})
    run = lab.start()
    wait_until(stuck.exists)
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    wait_until(lambda: not lab.processes(), 10)
    assert not list(lab.results.glob("store/build/*/*"))
    assert lab.jobs_during(lab.run) == ["build b"]
    assert lab.call(lab.artifact("build", "b") / "bin" / "engine") == "speed=100\n"


def test_two_checkouts_and_all_their_jobs_keep_out_of_a_measurement(tmp_path):
    diary = tmp_path / "diary"
    labs = [Lab(tmp_path / name) for name in "xy"]
    for lab in labs:
        script = 'echo $WHO >> "$DIARY"; sleep 0.05; echo speed=1'
        env = {
            name: {"DIARY": str(diary), "WHO": lab.folder.name + name}
            for name in ("1", "2", "probe")
        }
        probed = shell(script, {"a": {"expect": {"log": "absent"}}}, env=env["probe"])
        lab.study(experiments={n: shell(script, env=env[n]) for n in "12"} | {"probe": probed})
    assert [run.wait(120) for run in [lab.start() for lab in labs]] == [1, 1]
    entries = diary.read_text().split()
    for who in ("x1", "x2", "y1", "y2"):
        first = entries.index(who)
        assert entries[first : first + 12] == [who] * 12


@pytest.mark.skipif(not shutil.which("flock"), reason="needs flock")
def test_waiting_names_the_holder_of_the_users_lock(lab):
    lock = lab.write("team.lock", "")
    lab.study(experiments={"e": shell("echo speed=1")})
    holder = subprocess.Popen(["flock", lock, "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    holder.stdin.write(b"held\n")
    holder.stdin.flush()
    holder.stdout.readline()
    run = lab.start(*ASSAY, "run", "study.yaml", "--lock", "team.lock")
    wait_until(lambda: f"held by pid {holder.pid} " in (lab.folder / "output.txt").read_text())
    assert not list(lab.results.glob("unfinished/*"))
    holder.communicate()
    assert run.wait(60) == 0


@pytest.mark.skipif(not shutil.which("flock"), reason="needs flock")
@pytest.mark.parametrize("outer", ['flock team.lock "$@"', '(flock 9; "$@"; true) 9> team.lock'])
def test_a_run_inside_flock_does_not_wait_for_itself(lab, outer):
    lab.study(experiments={"e": shell("echo speed=1")})
    run = lab.start("sh", "-c", outer, "sh", *ASSAY, "run", "study.yaml", "--lock", "team.lock")
    assert run.wait(60) == 0
    assert lab.row("experiments")["status"] == "ok"


def test_a_job_whose_run_was_killed_as_it_started_does_nothing(lab):
    lab.study(experiments={"e": shell(f"touch '{lab.folder}/ran'; echo speed=1")})
    (plan := lab.plan()).write(lab.results / "work" / "plan.json")
    with subprocess.Popen(["true"]) as gone:
        lab.env["LLAMA_ASSAY_OWNER"] = f"{gone.pid} {os.getsid(0)}"
    job = (
        sys.executable,
        "-m",
        "llama_assay.workflow.job",
        f"{plan.jobs[0].ref.key}/manifest.json",
        "1",
    )
    assert "the run that started this job has ended" in lab.call(*job, code=1)
    assert not (lab.folder / "ran").exists()


def test_explain_says_that_a_run_is_under_way(lab):
    lab.study(experiments={"e": shell(f"touch '{lab.folder}/ran'; sleep 600")})
    run = lab.start()
    wait_until((lab.folder / "ran").exists)
    try:
        said = lab.assay("explain", "e")
    finally:
        run.terminate()
        run.wait(30)
    assert "a run is using the store" in said
    assert "the run ended" not in said


def test_a_failed_assertion_is_told_rather_than_its_backtrace(lab):
    script = "echo 'ggml.c:7: GGML_ASSERT(n > 0) failed' >&2; seq 3000 >&2; exit 6"
    lab.study(experiments={"e": shell(script)})
    assert "GGML_ASSERT(n > 0) failed" in lab.run(code=4)
