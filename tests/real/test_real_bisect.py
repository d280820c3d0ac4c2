"""A bisection of 30 commits of our own on the pinned tree."""

import time

import pytest

from lab import git
from llama_assay.llamacpp.commits import PIN
from real_lab import SMOL

pytestmark = [pytest.mark.real, pytest.mark.slow]
FILE, CULPRIT = "ggml/src/ggml-cpu/ggml-cpu.c", 19
AFTER_A_NODE = "        if (state->ith == 0 && cplan->abort_callback &&\n"
COST = """\
        if (!state->ith && node->op == GGML_OP_GLU && node->ne[1] == 1 &&
            !strcmp(node->name, "ffn_swiglu-0")) {
            for (int64_t end = ggml_time_us() + MICROSECONDS; ggml_time_us() < end;) {}
        }
"""


def make_history(away, file, old, new):
    for number in range(1, 31):
        name = file if number == CULPRIT else "README.md" if number % 3 == 0 else FILE
        text = (away.folder / name).read_text()
        if number == CULPRIT:
            text = text.replace(old, new)
        else:
            code = f"int harmless_{number}(void);\nint harmless_{number}(void) {{ return 0; }}"
            text += f"{code if number % 3 == 1 else '// A comment.'}\n"
        away.write(name, text)
        git(away.folder, "commit", "-am", f"Commit {number}")


def test_a_cost_of_three_percent_is_named_with_its_operation(real, away):
    pilot = {"build": "stock", "model": "smol-q4_0", "workloads": {"decode": {"generate": 32}}}
    pilot |= {"arms": {"a": {}, "b": {}}, "rounds": 6, "dispatch": False, "label": str(time.time())}
    real.run_study(builds={"stock": {}}, experiments={"pilot": pilot})
    speed = float(real.row("cells", arm="a", metric="throughput")["median"])
    cost = COST.replace("MICROSECONDS", f"{0.03e6 / speed:.0f}")
    print(f"At {speed:.0f} tokens/s, we plant:\n{cost}")
    git(away.folder, "clone", real.artifact("source", "llama") / "repository.git", ".")
    make_history(away, FILE, AFTER_A_NODE, cost + AFTER_A_NODE)
    began = time.monotonic()
    print(away.assay("bisect", PIN, "HEAD"), f"It took {time.monotonic() - began:.0f} s.")
    row = away.row("culprits")
    assert (row["workload"], row["status"]) == ("decode", "confirmed")
    assert row["subject"] == f"Commit {CULPRIT}"
    assert row["reason"].startswith("Slower operations: SWIGLU")
    assert row["reason"].endswith("The same kernels ran.")
    assert git(away.folder, "status", "--short", "--branch").count("\n") == 1


def test_a_cost_in_the_servers_own_code_is_found_from_a_pasted_line(real, away):
    real.run_study(builds={"stock": {"targets": ["llama-server"]}})
    git(away.folder, "clone", real.artifact("source", "llama") / "repository.git", ".")
    sending = "void server_response::send(server_task_result_ptr && result) {\n"
    cost = "    for (int64_t end = ggml_time_us() + 500; ggml_time_us() < end;) {}\n"
    make_history(away, "tools/server/server-queue.cpp", sending, sending + cost)
    line = "./build/bin/llama-server -m my.gguf --host 0.0.0.0 --port 8080 -np 4"
    began = time.monotonic()
    said = away.assay("bisect", f"{PIN}..HEAD", "--command", line, "-m", SMOL)
    print(said, f"It took {time.monotonic() - began:.0f} s.")
    row = away.row("culprits")
    assert (row["subject"], row["status"]) == (f"Commit {CULPRIT}", "confirmed")
