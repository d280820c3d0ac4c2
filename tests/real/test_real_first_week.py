"""What a maintainer of patches does. The sweep, the fix and the wrong kernel are next door."""

import os
import re
import signal
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from lab import ROOT, Lab, git, wait_until
from llama_assay.llamacpp.commits import MIRRORS, PIN
from llama_assay.store.digests import sha256_file
from manual import PATCH, example
from real_lab import BASE, SMOL, on_avx2_kernels

pytestmark = pytest.mark.real
SHORT = ("-m", SMOL, "-p", "0", "-n", "16", "--rounds", "6")
OLDER = "4df29be4f4c3673f428170fda944a5b19f743bb8"


def follow_up(condition):
    """A patch to the line that the first one writes."""
    return PATCH.read_text().replace("n < 1", condition).replace("n < 2", "n < 1")


def test_a_commit_against_itself_and_the_report_that_reproduces_it(away):
    away.assay("compare", PIN[:8], PIN[:8], *SHORT)
    row = away.row("comparisons", metric="throughput")
    assert row["output"] == "same"
    assert float(row["low"]) <= float(row["ratio"]) <= float(row["high"])
    one, other = (
        [r["hits"] for r in away.table("dispatch", arm=row[n])] for n in ("arm", "baseline")
    )
    assert one == other != []

    pasted = away.report()
    print(pasted)
    assert str(away.folder) not in pasted
    (study,) = re.findall(r"```yaml\n(.*?)```", pasted, re.S)
    _, command = re.findall(r"```sh\n(.*?)```", pasted, re.S)
    away.write("compare.yaml", study)
    del away.env["LLAMA_ASSAY_LABEL"]
    assert away.jobs_during(lambda: away.shell(command)) == []
    assert away.row("comparisons", metric="throughput") == row


@pytest.mark.slow
@on_avx2_kernels
def test_a_series_of_two_and_an_edit_of_one_line(away):
    def compare():
        away.assay("compare", PATCH, "second.patch", *SHORT)

    away.write("second.patch", follow_up("n <= 0"))
    compare()
    assert away.row("comparisons", metric="throughput")["output"] == "same"
    assert away.table("dispatch", family="tinyBLAS")

    away.write("second.patch", follow_up(f"n < 1 + 0 * {time.time_ns()}"))
    assert "the file second.patch has changed" in away.assay("explain", "--rerun")
    stages = [title.split()[0] for title in away.jobs_during(compare)]
    assert " ".join(stages) == "build check dispatch hook layout measure output patch reach"
    assert away.table("superseded")
    said = away.assay("explain", "decode", "tinyblas-single-token and 1 more")
    assert re.search(r"stock ran as: .*llama-bench", said)
    assert "second.patch, SHA-256" in said


@pytest.mark.parametrize("driver", ["bench", "server"])
def test_ctrl_c_and_resume(away, driver):
    work = {"generate": 16}
    if driver == "server":
        work = {"requests": 2, "prompt": 8, "generate": 4, "concurrency": [1, 2]}
    experiment = {"driver": driver, "build": "stock", "model": "smol-q4_0", "rounds": 3}
    experiment |= {"workloads": {"w": work}, "arms": {"a": {}, "b": {}}, "warmup": 0}
    experiment |= {"dispatch": False, "output": False}
    away.study(**BASE, builds={"stock": {}}, experiments={"e": experiment})
    earlier = set(ROOT.glob("results/unfinished/*/round-*"))
    run = away.start()
    wait_until(lambda: set(ROOT.glob("results/unfinished/*/round-*")) - earlier, 1800)
    os.killpg(run.pid, signal.SIGINT)
    assert run.wait(60) == 130
    wait_until(lambda: not away.processes() + Lab(ROOT / "results" / "work").processes(), 10)
    assert "resumed: the rounds come from 2 separate runs" in away.run()
    expected = ["w x1", "w x2"] if driver == "server" else ["w"]
    assert [row["workload"] for row in away.table("comparisons", metric="throughput")] == expected


def test_the_recipe_for_ci_in_a_checkout(real, away):
    real.run_study(builds={"stock": {}})
    model = real.artifact("quantize", "smol-q4_0") / "model.gguf"
    git(away.folder, "clone", real.artifact("source", "llama") / "repository.git", ".")
    git(away.folder, "apply", ROOT / "tests" / "real" / "wrong-decode.patch")
    git(away.folder, "commit", "-am", "Make decode faster")
    away.env |= {"BASE": "origin/pinned", "MODEL": str(model)}
    recipe = example("pull-request", "Gating a pull request")
    print(away.shell(recipe.replace(" --min", f" {' '.join(SHORT[2:])} --min"), code=1))
    assert away.row("gates")["decision"] == "ROLLBACK_TO_BASELINE"
    assert away.row("gates")["output"] == "wrong"


@pytest.mark.slow
@on_avx2_kernels
def test_moving_the_pin_of_the_starter_to_an_older_commit(away):
    away.assay("init")
    study = yaml.safe_load((away.folder / "study.yaml").read_text())
    study["builds"]["mine"]["patches"] = [str(PATCH)]
    study["experiments"]["my-change"]["budget"] = "30s"
    study["sources"]["llama"]["commit"] = OLDER[:-1] + "0"
    away.study(**study)
    assert "was the pin moved?" in away.run(code=4)
    study["sources"]["llama"] |= {"commit": OLDER, "mirrors": [MIRRORS[OLDER]]}
    away.study(**study)
    print(away.run())
    assert OLDER in away.report()
    assert PIN not in away.report()
    assert {row["output"] for row in away.table("comparisons")} == {"same"}
    assert away.table("dispatch", family="tinyBLAS", workload="decode", arm="mine")


@pytest.mark.slow
def test_kill_9_in_every_stage(lab):
    handler = partial(SimpleHTTPRequestHandler, directory=ROOT)
    served = {"driver": "server", "build": "stock", "model": "q", "rounds": 2, "warmup": 0}
    served |= {"workloads": {"w": {"requests": 2, "prompt": 8, "generate": 4}}}
    served |= {"arms": {"a": {"expect": {"log": "listening"}}, "b": {"threads": 1}}}
    patched = {"model": "q", "workloads": {"decode": {"generate": 4}}, "rounds": 2}
    patched |= {"arms": {name: {"build": name} for name in ("stock", "mine")}, "dispatch": False}
    patched |= {"args": ["--repack", 0]}  # or AMX would take all products from tinyBLAS
    small = {"chunks": 1, "context": 64}
    lab.write("mine.txt", (ROOT / "README.md").read_text())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/LICENSE"
        lab.study(
            sources=BASE["sources"],
            builds={"stock": {}, "mine": {"patches": [str(PATCH)]}},
            corpora={
                "far": {"url": url, "sha256": sha256_file(ROOT / "LICENSE")},
                "near": {"path": "mine.txt"},
            },
            models={
                "smol": BASE["models"]["smol"],
                "q": {"from": "smol", "quantize": "Q4_0", "imatrix": small | {"corpus": "far"}},
                "tiny": {"random": 0},
            },
            scan={"models": ["q"]},
            audit={"models": ["absent.gguf"]},
            quality={"q": small | {"reference": "smol", "models": ["q"], "corpus": "near"}},
            experiments={"e": served, "patched": patched},
        )
        killed = lab.run_killing_every_stage()
        server.shutdown()
    assert killed == {ref.stage for ref in lab.refs()} | {"tables"}
    assert [row["output"] for row in lab.table("comparisons", metric="throughput")] == ["same"] * 2
    assert lab.row("reach")["status"] == "ran"
    assert float(lab.row("quality", model="q")["kl_divergence"]) > 0
    lab.assay("check")
