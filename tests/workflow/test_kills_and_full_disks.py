"""compare, bisect, tune and reach: killed or out of room at every write, and several at once."""

import errno
import json
import os
import signal
import sys
import traceback

import pytest

import history
import landscape
from checkouts import QUICK, slow_down
from lab import ASSAY, QuickLab, git, in_namespaces, speed_patch, wait_until

pytestmark = pytest.mark.hard


def comparing(lab, repository):
    git(lab.folder, "clone", "--branch", "v1", repository, ".")
    lab.write("ggml/.keep", "")
    lab.write("model.gguf", "weights")
    slow_down(lab, 20000)
    words = ("compare", *QUICK, "--append-summary", "results/page.md")
    return words, lambda: lab.row("comparisons", metric="throughput")["verdict"] == "worse"


def ranking(lab, repository):
    comparing(lab, repository)
    for name, microseconds in (("slow", 20000), ("slower", 60000)):
        slow_down(lab, microseconds)
        lab.write(f"{name}.patch", git(lab.folder, "diff"))

    def is_right():
        (*_, last) = json.loads((lab.results / "summary.json").read_text())["ranking"]
        return (last["arm"], last["rank"]) == ("slower", 3) and "left out" not in lab.assay("log")

    return ("compare", "--each", "slow.patch", "slower.patch", *QUICK), is_right


def reaching(lab, repository):
    lab.write("mine.patch", speed_patch(150))
    experiment = {"driver": "command", "command": ["{build}/engine"], "rounds": 6, "reach": True}
    experiment |= {"metrics": history.METRICS, "gate": {"metric": "speed", "uplift": "5%"}}
    builds = {"stock": {}, "mine": {"patches": ["mine.patch"]}}
    lab.study(
        sources={
            "e": {"git": str(repository), "commit": git(repository, "rev-parse", "v1^{}")[:40]}
        },
        builds=builds,
        experiments={"e": experiment | {"arms": {name: {"build": name} for name in builds}}},
    )
    return ("run", "study.yaml"), lambda: lab.row("reach")["status"] == "ran"


def bisecting(lab, repository):
    history.write_study(lab, repository, output={"pattern": r"answer=(\d)"})

    def is_right():
        found = [(row["metric"], row["subject"], row["status"]) for row in lab.table("culprits")]
        return found == [(metric, "The second loss", "confirmed") for metric in ("speed", "output")]

    return ("bisect", "b3", "b6", "--study", "study.yaml"), is_right


def tuning(lab, _):
    landscape.install(lab)
    words = ("tune", "best.gguf", "good.gguf", *landscape.COMMON, "--for", "decode")

    def is_right():
        winner = lab.row("tuning", role="winner")
        ruled_out = [row["reason"] for row in lab.table("tuning", role="ruled out")]
        assert all("over the limit" in reason for reason in ruled_out), ruled_out
        return (winner["model"], winner["flags"].split()[:2]) == ("good.gguf", ["-t", "1"])

    return (*words, "--max-kl", "0.05"), is_right


COMMANDS = pytest.mark.parametrize("prepare", [comparing, ranking, reaching, bisecting, tuning])


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fill():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def harm_new_places(harm, diary):
    """A place is a call that writes, with the two calls of ours that led to it."""
    seen, notes = set(diary.read_text().splitlines()), os.open(diary, os.O_WRONLY | os.O_APPEND)
    ours = os.getpid()

    def watch(event, args):
        opens = event == "open" and args[2] & os.O_CREAT and "__pycache__" not in str(args[0])
        if (opens or event in ("os.rename", "os.symlink")) and os.getpid() == ours:
            calls = [
                f"{frame.f_code.co_filename}:{line}"
                for frame, line in traceback.walk_stack(sys._getframe())
                if "/llama_assay/" in frame.f_code.co_filename
            ]
            if calls and (place := f"{event} {calls[:3]}") not in seen:
                seen.add(place)
                os.write(notes, f"{place}\n".encode())
                harm()

    sys.addaudithook(watch)


@COMMANDS
@pytest.mark.parametrize("harm", [kill, fill])
def test_the_answer_is_right_or_absent_whichever_write_fails(lab, repository, prepare, harm):
    words, is_right = prepare(lab, repository)
    diary, before = lab.write("../diary", ""), None
    while before != (before := diary.read_text()):
        if not (child := os.fork()):
            try:
                harm_new_places(harm, diary)
                code, said = lab.attempt_here(*words)
                assert code == (4 if "No space left" in said else 0), said
                assert code or is_right(), said
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        ending = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        killed = harm is kill and diary.read_text() != before
        assert ending == (-signal.SIGKILL if killed else 0), diary.read_text().splitlines()[-1]
        wait_until(lambda: not lab.processes(), 10)
    print(before.count("\n"), "places")
    assert before.count("\n") > 20
    assert "failed before" not in lab.assay(*words)
    assert is_right()
    lab.assay("check")


@COMMANDS
@in_namespaces
def test_a_disk_that_grows_in_small_steps(lab, repository, prepare):
    """Here compilers, git and the arms meet the full disk too."""
    words, is_right = prepare(lab, repository)
    steps = """
        mkdir results; mount -t tmpfs -o size=${size:=16}k none results
        until "$@"; do
          code=$?; echo "at $size kB: $code"; [ $code = 4 ] || exit $code
          mount -o remount,size=$((size = size * 5 / 4))k results
          [ $size -lt 50000 ] || exit 9
        done
        cp -a results kept
    """
    said = lab.call("unshare", "-rm", "bash", "-c", steps, "bash", *ASSAY, *words)
    print(said)
    assert said.count(" kB: 4") > 5
    lab.results.rmdir()
    (lab.folder / "kept").rename(lab.results)
    assert is_right()
    assert "failed before" not in lab.report()
    lab.assay("check")


@COMMANDS
def test_two_at_once_in_one_folder_and_a_third_on_their_store(lab, repository, prepare):
    other = QuickLab(lab.folder.with_name("other"))
    (words, is_right), (_, is_right_too) = prepare(lab, repository), prepare(other, repository)
    runs = [lab.start(*ASSAY, *words), lab.start(*ASSAY, *words)]
    runs.append(other.start(*ASSAY, *words, "--store", lab.results))
    assert [run.wait(600) for run in runs] == [0, 0, 0]
    assert is_right()
    assert is_right_too()
    lab.assay("check")
