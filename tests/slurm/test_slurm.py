"""Studies through a real SLURM of two nodes, from a login host with another CPU and compiler."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import module
from lab import ASSAY, ROOT, SPEED, git, shell, speed_patch, wait_until
from llama_assay.system.native import os_side
from manual import example
from real_lab import BASE

pytestmark = pytest.mark.slurm
# It has no accounting, and nobody else's jobs.
POLLING = ["--slurm-status-command=squeue", "--slurm-init-seconds-before-status-checks=1"]
POLLING += ["--seconds-between-status-checks=1", "--slurm-no-account"]
BENCH = ["--default-resources", "slurm_partition=bench"]
DISGUISE = 'mount --bind "$1" /proc/cpuinfo && mount --bind "$2" "$3" && shift 3 && exec "$@"'


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The words that put a command inside it."""
    apart = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    command = [*apart, Path(__file__).with_name("two-nodes.sh"), tmp_path_factory.mktemp("slurm")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as daemons:
        assert daemons.stdout.readline() == b"ready\n"
        (inside,) = psutil.Process(daemons.pid).children()
        yield ["nsenter", f"--target={inside.pid}", "--net", "--mount", "--pid"]


def at_login(lab, cluster, *command, code=0):
    cpuinfo = re.sub("model name.*", "model name\t: Login CPU", Path("/proc/cpuinfo").read_text())
    compiler = lab.write("login/c++", "#!/bin/sh\necho login compiler 1.0\n")
    compiler.chmod(0o755)
    files = [lab.write("login/cpuinfo", cpuinfo), compiler, Path(shutil.which("c++")).resolve()]
    login = ["env", "-C", lab.folder, "unshare", "--mount", "sh", "-c", DISGUISE, "sh", *files]
    return lab.call(*cluster, *login, *command, code=code)


def jobs(lab, cluster):
    lines = lab.call(*cluster, "scontrol", "--oneliner", "show", "jobs").splitlines()
    return [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines]


def submitted(lab, cluster):
    """The last job of each rule."""
    return {job.get("Comment", "rule_plan").split("_")[1]: job for job in jobs(lab, cluster)}


@pytest.fixture
def lab(lab):
    """The executor does not quote the paths of its own logs."""
    return type(lab)(lab.folder.with_name("study"))


def test_keys_describe_the_node_and_a_measurement_has_it_alone(lab, cluster, engine):
    lab.write("mine.patch", speed_patch(150))
    lab.write("weights.gguf", "weights")
    experiment = {"driver": "command", "command": ["{build}/engine"], "metrics": SPEED, "rounds": 6}
    lab.study(
        sources={"engine": engine},
        builds={"stock": {}, "mine": {"patches": ["mine.patch"]}},
        models={"big": {"path": "weights.gguf"}, "small": {"from": "big", "quantize": "Q4_0"}},
        experiments={"e": experiment | {"arms": {n: {"build": n} for n in ("stock", "mine")}}},
    )
    at_login(lab, cluster, *ASSAY, *example("clusters", "SLURM").split()[1:], *POLLING)
    assert lab.row("comparisons", metric="speed")["ratio"] == "1.5"
    assert {row["key"] for row in lab.table("artifacts")} == {ref.key for ref in lab.refs()}
    assert "login" not in lab.report().lower()

    jobs = submitted(lab, cluster)
    assert set(jobs) == {"plan", "build", "quantize", "measure"}
    assert {(job["Partition"], job["Features"]) for job in jobs.values()} == {("bench", "alike")}
    assert [rule for rule, job in jobs.items() if job["OverSubscribe"] == "NO"] == ["measure"]
    assert jobs["build"]["TimeLimit"] == "01:00:00"
    memory = {rule: job["MinMemoryNode"] for rule, job in jobs.items()}
    assert memory["measure"] == "2000M" != memory["build"]


def test_a_node_refuses_what_was_planned_for_another_cpu(lab, cluster, engine):
    """The executor without our profile plans on the login host."""
    lab.study(sources={"engine": engine}, builds={"stock": {"targets": ["engine"]}})
    executor = ["--executor=slurm", "--jobs=1", *POLLING]
    said = at_login(lab, cluster, *ASSAY, "run", "study.yaml", "--", *executor, code=4)
    assert f"has another CPU, {os_side.cpu().model}, than the Login CPU" in said
    assert not list(lab.results.glob("store/build/*/*"))


def test_plain_snakemake_names_a_mistake_in_the_study_and_a_wrong_partition(lab, cluster):
    lab.study(modles={})
    command = [sys.executable, "-m", "snakemake", "-s", ROOT / "Snakefile", *POLLING]
    command += ["--workflow-profile", ROOT / "profiles" / "slurm", "--configfile", "study.yaml"]
    assert "did you mean 'models'" in at_login(lab, cluster, *command, code=2)
    lab.study(experiments={"e": shell("echo speed=1")})
    placing = ["--default-resources", "slurm_partition=absent"]
    assert "invalid partition" in at_login(lab, cluster, *command, *placing, code=4)


@pytest.mark.slow
def test_cells_spread_over_the_nodes_with_a_modules_compiler(lab, cluster, engine):
    lab.env |= module.load(lab)
    script = "sleep 0.2; {build}/engine; echo node=$(hostname | tr -cd w | wc -c)"
    experiment = shell(script, build="b", counters={"node": r"node=(\d)"}, rounds="auto")
    experiment["workloads"] = {name: {"args": [name]} for name in ("x", "y")}
    lab.study(sources={"engine": engine}, builds={"b": {}}, experiments={"e": experiment})
    words = ["run", "study.yaml", "--slurm", "--", *BENCH, *POLLING]
    words += ["--set-resources", "measure:runtime=600"]
    said = lab.call(*cluster, "env", "-C", lab.folder, *ASSAY, *words)
    assert "Nodes: the tests ran on one, two" in said
    assert submitted(lab, cluster)["cell"]["TimeLimit"] == "10:00:00"
    nodes = {(row["workload"], row["value"]) for row in lab.table("samples", metric="node")}
    assert len(nodes) == len({node for _, node in nodes}) == 2
    assert [row["verdict"] for row in lab.table("comparisons", metric="speed")] == ["tie", "tie"]


@pytest.mark.slow
def test_a_measurement_that_is_cancelled_and_requeued_resumes(lab, cluster):
    lab.study(experiments={"e": shell("sleep 0.5; echo speed=1", rounds=8)})
    words = ["run", "study.yaml", "--slurm", "--", "--slurm-requeue", *POLLING]
    run = lab.start(*cluster, "env", "-C", lab.folder, *ASSAY, *words)
    wait_until(lambda: list(lab.results.glob("unfinished/*/round-0002.json")), 120)
    job = submitted(lab, cluster)["measure"]["JobId"]
    lab.call(*cluster, "scontrol", "requeue", job)
    assert run.wait(240) == 0, (lab.folder / "output.txt").read_text()
    assert submitted(lab, cluster)["measure"]["Restarts"] == "1"
    assert (lab.row("experiments")["rounds"], lab.row("experiments")["holds"]) == ("8", "2")


@pytest.mark.slow
def test_the_builds_of_a_bisection_spread_over_the_nodes(lab, cluster, engine):
    git(lab.folder, "clone", engine["git"], "engine")
    for number, patch in enumerate((speed_patch(101), speed_patch(80, 101))):
        git(lab.folder / "engine", "apply", lab.write("step.patch", patch))
        git(lab.folder / "engine", "commit", "-am", f"Step {number}")
    experiment = {"driver": "command", "command": ["{build}/engine"], "metrics": SPEED}
    source, experiment["build"] = engine | {"git": "engine"}, "b"
    lab.study(sources={"e": source}, builds={"b": {}}, experiments={"e": experiment})
    words = ["--study", "study.yaml", "--slurm", f"--snakemake={shlex.join([*BENCH, *POLLING])}"]
    lab.call(*cluster, "env", "-C", lab.folder, *ASSAY, "bisect", "v1", "HEAD", *words)
    assert (lab.row("culprits")["subject"], lab.row("culprits")["status"]) == (
        "Step 1",
        "confirmed",
    )
    builds = [job for job in jobs(lab, cluster) if job.get("Comment", "").startswith("rule_build")]
    assert {job["NodeList"] for job in builds if job["WorkDir"] == str(lab.folder)} == {
        "one",
        "two",
    }


def test_real_llama_cpp(lab, cluster, real):
    """The cluster has no network, so the source and the model come from the checkout's store."""
    real.run_study(builds={"stock": {}})
    patch = (ROOT / "config" / "patches" / "tinyblas-single-token.patch").read_text()
    lab.write("mine.patch", patch.replace("(n < 1)", "(n <= 0)"))
    experiment = {"model": "q5_0", "workloads": {"decode": {"generate": 8}}, "rounds": 6}
    lab.study(
        sources=BASE["sources"],
        models={"smol": BASE["models"]["smol"], "q5_0": {"from": "smol", "quantize": "Q5_0"}},
        builds={"stock": {}, "mine": {"patches": ["mine.patch"]}},
        experiments={"e": experiment | {"arms": {n: {"build": n} for n in ("stock", "mine")}}},
    )
    options = ["--slurm", "--store", real.results, "--label", str(lab.folder), "--", *POLLING]
    print(at_login(lab, cluster, *ASSAY, "run", "study.yaml", *options))
    row = lab.row("comparisons", metric="throughput")
    assert (row["rounds"], row["output"]) == ("6", "same")
    assert {row["arm"] for row in lab.table("dispatch", family="tinyBLAS")} == {"mine"}
    # The model did not exist when the run began, and its 100 MiB count for both arms.
    assert int(submitted(lab, cluster)["measure"]["MinMemoryNode"].removesuffix("M")) > 2400
