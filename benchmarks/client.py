"""Our client against guidellm, on one llama-server and the same prompts. Usage: client.py GUIDELLM

GUIDELLM is the path of that program, in an environment of its own.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import bed
from llama_assay.drivers.serving import client, lifetime
from llama_assay.study.traces import Request

PROMPT, GENERATE, REQUESTS, BLOCKS = 64, 32, 12, 3


def theirs(port, streams, weights, folder):
    """Returns the prompts that it sent, and each request's seconds to and between tokens."""
    options = {
        "backend": f"kind=openai_http,target=http://127.0.0.1:{port},request_format=/v1/completions",
        "profile": f"kind=concurrent,streams={streams}",
        "constraint": f"kind=max_requests,count={REQUESTS}",
        "tokenizer": f"kind=huggingface_auto,model={weights}",
        "data": f"kind=synthetic_text,prompt_tokens={PROMPT},output_tokens={GENERATE}",
        "output": f"kind=json,path={folder / 'report.json'}",
    }
    words = (word for name, value in options.items() for word in (f"--{name}", value))
    subprocess.run([sys.argv[1], "run", "--disable-console", *words], cwd=folder, check=True)
    report = json.loads((folder / "report.json").read_text())
    done = report["benchmarks"][0]["requests"]["successful"]
    prompts = [json.loads(each["request_args"])["body"]["prompt"] for each in done]
    return prompts, [
        (each["time_to_first_token_ms"] / 1000, each["inter_token_latency_ms"] / 1000)
        for each in done
    ]


def ours(port, streams, prompts):
    trace = [Request(prompt=prompt, generate=GENERATE) for prompt in prompts]
    with client.Load(client.Schedule(port, trace, streams, 120, cache=False, warm=False)) as load:
        while not load.done():
            time.sleep(0.05)
    return [(r.ttft, (r.arrivals[-1][0] - r.arrivals[0][0]) / (r.tokens - 1)) for r in load.replies]


if __name__ == "__main__":
    tables = bed.measure({"ready": {"rounds": 1}}, {"stock": {"targets": ["llama-server"]}})
    program, *model = bed.llama_bench(tables, "stock")
    port, rows = lifetime.free_port(), []
    command = [Path(program).with_name("llama-server"), *model, "--port", str(port), "-t", "1"]
    command += ["--cache-ram", "0", "--no-cache-prompt", "--ignore-eos", "--log-disable"]
    with subprocess.Popen(command) as server, tempfile.TemporaryDirectory() as scratch:
        try:
            while not client.is_healthy(port) and server.poll() is None:
                time.sleep(0.1)
            for streams in (1, 3) * BLOCKS:
                weights = bed.artifact(tables, "hub", "smol")
                prompts, times = theirs(port, streams, weights, Path(scratch))
                rows += [(streams, "guidellm", *each) for each in times]
                rows += [(streams, "llama-assay", *each) for each in ours(port, streams, prompts)]
        finally:
            server.kill()
    found = pd.DataFrame(rows, columns=["in flight", "client", "first token", "between tokens"])
    print((1000 * found.groupby(["in flight", "client"]).median()).round(1), "(medians, in ms)")
    # A request waits for all the prompts of its batch and of the one before, so the times cluster.
    alone = found[found["in flight"] == 1]["first token"].median()
    several = found[found["in flight"] > 1]
    waited = (several["first token"] / alone).round().astype(int).rename("prompts waited for")
    clusters = several.groupby([waited, "client"])["first token"]
    print(
        pd.DataFrame({"requests": clusters.size(), "median ms": 1000 * clusters.median()}).round(1)
    )
