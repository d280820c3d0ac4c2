"""A folder in which a test writes a study, runs it as a user would, and reads the results."""

import contextlib
import copy
import csv
import functools
import io
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import psutil
import pytest
import yaml
from snakemake.cli import parse_args

from llama_assay.commands import main
from llama_assay.store.results import Results
from llama_assay.system import process
from llama_assay.system.native import os_side
from llama_assay.workflow.job import run_job
from llama_assay.workflow.planner import plan_file
from llama_assay.workflow.rules import Rules

ROOT = Path(__file__).parents[1]
ASSAY = [sys.executable, "-m", "llama_assay"]
SNAKEMAKE = [sys.executable, "-m", "snakemake", "-s", str(ROOT / "Snakefile"), "--cores", "2"]
SPEED = {"speed": {"pattern": r"speed=(\S+)", "better": "higher"}}
ENGINE_COUNTS = {"kernel_row": 20_000, "kernel_block": 7, "kernel_local": 14, "kernel_unused": 0}
NAMESPACES = not subprocess.run(["sh", "-c", "unshare -rm mount -t tmpfs none /tmp"]).returncode
in_namespaces = pytest.mark.skipif(not NAMESPACES, reason="needs user namespaces")


def git(folder, *args):
    identity = ["-c", "user.name=llama-assay", "-c", "user.email=tests@example.invalid"]
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    command = ["git", "-C", str(folder), *identity, *args]
    return subprocess.run(command, capture_output=True, check=True, env=env).stdout.decode()


def speed_patch(speed, old=100):
    return (
        "--- a/speed.c\n+++ b/speed.c\n@@ -5,4 +5,4 @@\n int speed(void) {\n"
        f"-    int base = {old};\n+    int base = {speed};\n \n #ifdef TURBO\n"
    )


def shell(script, arms=None, **more):
    """An experiment on a shell script, which needs no build."""
    base = {"driver": "command", "command": ["sh", "-c", script], "metrics": SPEED, "rounds": 6}
    return base | {"arms": arms or {"a": {}, "b": {}}, "warmup": 0} | more


def speeds(**arms):
    return {name: {"env": {"SPEED": speed}} for name, speed in arms.items()}


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.02)
    return found


class Lab:
    def __init__(self, folder, env=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.results = self.folder / "results"
        own = {"LLAMA_ASSAY_MIRRORS_ONLY": "1", "LLAMA_ASSAY_LOCK_DIR": str(self.folder.parent)}
        self.env = os.environ | own | (env or {})

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def study(self, **sections):
        return self.write("study.yaml", yaml.safe_dump(sections, sort_keys=False))

    def plan(self):
        return plan_file(self.folder / "study.yaml", Results(self.results))

    def refs(self):
        return {job.ref for job in self.plan().jobs}

    def attempt(self, *command):
        """Returns its exit code, and all that it printed."""
        done = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done.returncode, done.stdout + done.stderr

    def call(self, *command, code=0):
        found, said = self.attempt(*command)
        assert found == code, said
        return said

    def run(self, *args, code=0):
        return self.call(*ASSAY, "run", "study.yaml", *args, code=code)

    def assay(self, *args, code=0):
        return self.call(*ASSAY, *args, code=code)

    def shell(self, script, code=0):
        return self.call(*self.in_a_shell(script), code=code)

    def in_a_shell(self, script):
        path = f"PATH={Path(sys.executable).parent}{os.pathsep}{self.env['PATH']}"
        return "env", path, "sh", "-ec", script

    def run_killing_every_stage(self):
        """Until it ends well. Returns the stages that were killed."""
        (killed := self.folder / "killed").mkdir()
        paths = [str(ROOT / "tests" / "killing"), self.env.get("PYTHONPATH")]
        self.env |= {"KILLED": str(killed), "PYTHONPATH": os.pathsep.join(filter(None, paths))}
        while True:
            before = len(list(killed.iterdir()))
            code, said = self.attempt(*SNAKEMAKE, "--configfile", "study.yaml")
            was_killed = len(list(killed.iterdir())) > before
            assert code == int(was_killed), said
            if not was_killed:
                return {path.name.split()[0] for path in killed.iterdir()}
            wait_until(lambda: not self.processes(), 10)

    def snakemake(self, *args, code=0):
        return self.call(*SNAKEMAKE, *args, "--configfile", "study.yaml", code=code)

    def start(self, *command):
        """In a process group of its own, as a terminal would start it."""
        with (self.folder / "output.txt").open("w") as output:
            return subprocess.Popen(
                command or [*ASSAY, "run", "study.yaml"],
                cwd=self.folder,
                env=self.env,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def processes(self):
        """Those that work in this folder, the arms among them."""
        return [
            process
            for process in psutil.process_iter(["cwd", "status"])
            if (process.info["cwd"] or "").startswith(str(self.folder))
            and process.info["status"] != psutil.STATUS_ZOMBIE
        ]

    def table(self, table, **where):
        with (self.results / "tables" / f"{table}.tsv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file, delimiter="\t"))
        return [row for row in rows if where.items() <= row.items()]

    def row(self, table, **where):
        (row,) = self.table(table, **where)
        return row

    def artifact(self, stage, name):
        return self.folder / self.row("artifacts", stage=stage, name=name)["path"]

    def report(self):
        return (self.results / "report.md").read_text(encoding="utf-8")

    def warnings(self):
        return "\n".join(row["warning"] for row in self.table("warnings"))

    def jobs_during(self, action):
        """The titles of the jobs that ran, from the logs that they wrote."""

        def logs():
            return {log: log.stat().st_mtime_ns for log in self.results.glob("logs/*/*.log")}

        before = logs()
        action()
        fresh = (log for log, written in logs().items() if before.get(log) != written)
        return sorted(log.read_text().split(", started")[0].removeprefix("# ") for log in fresh)


class QuickLab(Lab):
    """`run` and `assay` stay in this process, and a plain loop stands in for Snakemake."""

    sees_neighbours = False
    """Otherwise no round counts as spoilt: the other tests are neighbours, and come and go."""
    draws_the_page = False
    """Its plots take longer than most runs."""

    def run(self, *args, code=0):
        return self.assay("run", "study.yaml", *args, code=code)

    def assay(self, *args, code=0):
        found, said = self.attempt_here(*args)
        assert found == code, said
        return said

    def attempt_here(self, *args):
        said = io.StringIO()
        with (
            contextlib.chdir(self.folder),
            contextlib.redirect_stdout(said),
            contextlib.redirect_stderr(said),
            mock.patch.dict(os.environ, self.env, clear=True),
            mock.patch("sys.argv", ["llama-assay", *map(str, args)]),
            self._short_cuts(),
            pytest.raises(SystemExit) as ended,
        ):
            main()
        assert "Traceback" not in said.getvalue(), said.getvalue()
        return ended.value.code or 0, said.getvalue()

    @contextlib.contextmanager
    def _short_cuts(self):
        stand_ins = {
            "workflow.run.args_to_api": _make_what_is_missing,
            "workflow.run.parse_args": _parsed_once,
            # Without that function, Python need not fork this large process for every program.
            "system.process._before_exec": lambda cpus: _BEFORE_EXEC(cpus) if cpus else None,
            "system.native.os_side.inherited_memory": our_peak_memory,
        }
        if not self.sees_neighbours:
            stand_ins["system.load.CpuShares"] = lambda **_: None
        if not self.draws_the_page:
            stand_ins["report.publish._write_page"] = _write_empty_page
        with contextlib.ExitStack() as patches:
            for name, stand_in in stand_ins.items():
                patches.enter_context(mock.patch(f"llama_assay.{name}", stand_in))
            yield

    def run_with_snakemake(self, *args, code=0):
        return self.call(*ASSAY, "run", "study.yaml", *args, code=code)


_BEFORE_EXEC = process._before_exec
_parsed = functools.cache(lambda words: parse_args(list(words)))


def _parsed_once(words):
    """Only our own words: any others may get a message."""
    parser, args = _parsed(tuple(words)) if len(words) == 4 else parse_args(words)
    return parser, copy.copy(args)


def our_peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * os_side.maxrss_unit


def _write_empty_page(findings, *_):
    findings.stored.results.page.write_text("")


def _make_what_is_missing(*_):
    invocation = Rules.prepared
    plan, has = invocation.plan, invocation.results.has
    if missing := [job for job in invocation.wanted if not has(job.ref)]:
        invocation.begin()
    for job in missing:
        if all(map(has, job.needs)):
            run_job(job, plan, 2)
    return all(has(job.ref) for job in missing)
