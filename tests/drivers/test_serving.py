"""The client and the campaign, on a stand-in for llama-server."""

import json
import shutil
import statistics
import sys
import threading
from http.server import ThreadingHTTPServer
from types import SimpleNamespace

import pytest

import fake_server
import stand_ins
from lab import ROOT, QuickLab, shell, speeds, wait_until
from llama_assay.drivers.serving import client, replies
from llama_assay.stages.output.replies import agreement
from llama_assay.stages.traffic import Spread, TrafficRecipe
from llama_assay.stages.traffic import run as traffic
from llama_assay.study.traces import Request


def load(trace, concurrency):
    """One slot, 0.2 s to the first token and 0.05 s to each further one."""
    delays = {"first_token": 0.2, "next_token": 0.05, "slots": threading.Semaphore(1)}
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), type("Slow", (fake_server.Handler,), delays)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        port = server.server_port
        schedule = client.Schedule(port, trace, concurrency, 30, cache=False, warm=False)
        with client.Load(schedule) as running:
            wait_until(running.done)
        server.shutdown()
    return running.replies


def test_the_client_sees_the_delays_that_the_server_makes():
    found = replies.metrics(load([Request(prompt="a", generate=5)] * 3, 1))
    assert 0.2 <= found["ttft_p50"] < 0.4 <= found["e2e_p50"] < 0.8
    assert found["itl_p50"] == pytest.approx(0.05, abs=0.025)
    assert 6 < found["throughput"] <= 15 / 1.2
    assert found["errors"] == found["cut_off"] == 0


def test_on_a_schedule_latency_counts_from_the_planned_time():
    got = load([Request(prompt="a", generate=1, at=100 + n / 16) for n in range(4)], None)
    assert [reply.planned for reply in got] == [n / 16 for n in range(4)]
    assert max(reply.ttft for reply in got) >= 4 * 0.2 - 3 / 16


def test_a_drawn_trace_follows_its_seed_and_its_distributions():
    lengths = {
        "prompt": Spread(min=3, max=5),
        "generate": Spread(min=1, max=999, median=50, p95=200),
    }
    recipe = TrafficRecipe(requests=4000, text="one two three", rate=10, **lengths)
    drawn = traffic.draw(recipe)
    assert drawn == traffic.draw(recipe) != traffic.draw(recipe.model_copy(update={"seed": 1}))
    assert {len(request.prompt.split()) for request in drawn} == {3, 4, 5}
    cuts = statistics.quantiles([request.generate for request in drawn], n=20)
    assert (cuts[9], cuts[18], drawn[-1].at) == pytest.approx((50, 200, 400), rel=0.08)


def served(arms, **more):
    workloads = {"w": {"requests": 4, "concurrency": 1, "prompt": 4, "generate": 3, "deadline": 2}}
    base = {"driver": "server", "build": "b", "model": "m", "dispatch": False, "output": False}
    return base | {"workloads": workloads, "rounds": 1, "warmup": 0, "arms": arms} | more


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    lab = QuickLab(
        tmp_path_factory.mktemp("serving") / "study", {"http_proxy": "http://127.0.0.1:1"}
    )
    script = (ROOT / "tests" / "fake_server.py").read_text()
    lab.write("bin/llama-server", f"#!{sys.executable} -S\n{script}").chmod(0o755)
    lab.write("m.gguf", "weights")
    gate = {"metric": "throughput", "uplift": "0%"}
    faults = {fault: {"env": {"FAULT": fault}} for fault in ("busy", "short", "stalls")}
    experiments = {
        "micro": shell(
            "echo speed=$SPEED", speeds(stock=1, mine=2), gate=gate | {"metric": "speed"}
        ),
        "slower": served({"stock": {}, "mine": {"env": {"TOKEN_SECONDS": 0.2}}}, gate=gate),
        "lossy": served({"stock": {}, **faults, "cached": {"prompt_cache": True}}, gate=gate),
        "loading": served({"a": {"env": {"FAULT": "loading"}}}, timeout=1),
        "dies": served({"a": {"env": {"FAULT": "dies"}}}),
        "caches": served({"a": {"env": {"FAULT": "caches"}}}),
    }
    lab.study(
        builds={"b": {"path": "bin"}}, models={"m": {"path": "m.gguf"}}, experiments=experiments
    )
    lab.run(code=4)
    return lab


def test_a_microbenchmark_win_that_fails_in_serving_is_not_kept(ran):
    row = ran.row("decisions", candidate="mine")
    assert (row["microbenchmark"], row["serving"]) == ("pass", "fail")
    assert row["decision"] == "ROLLBACK_TO_BASELINE"
    assert row["reason"].startswith("slower: w throughput, uplift 0%: the ratio misses")
    assert {row["decision"] for row in ran.table("gates", arm="mine")} == {"ROLLBACK_TO_BASELINE"}
    assert "run the same server and model, byte for byte, with different settings" in ran.report()
    assert "too few for a p99" in ran.report()


def test_lost_requests_are_counted_named_and_fail_the_gate(ran):
    for arm, fault in (("busy", "got HTTP 503"), ("short", "was cut off"), ("stalls", "stalled")):
        found = [row["fault"] for row in ran.table("requests", arm=arm)]
        assert [text.startswith(fault) for text in found] == [False, False, True, False]
        assert f"of 4, 1 {fault}" in ran.row("expectations", arm=arm)["found"]
        row = ran.row("gates", arm=arm, limit="max 0")
        assert (row["value"], row["decision"]) == ("1", "ROLLBACK_TO_BASELINE")
    assert ran.row("cells", arm="cached", metric="cached_tokens")["median"] == "20"


def test_a_broken_server_is_named_its_requests_are_kept_and_it_is_gone(ran):
    reasons = {row["experiment"]: row["reason"] for row in ran.table("experiments")}
    assert "never became healthy: it was ended after its timeout" in reasons["loading"]
    assert "lost the connection): it was killed by SIGABRT" in reasons["dies"]
    assert "took 5 prompt tokens from its cache" in reasons["caches"]
    kept = [
        json.loads(line)["error"]
        for path in ran.results.glob("unfinished/requests-*")
        for line in path.read_text().splitlines()
    ]
    assert kept.count(None) == 2 + 4
    assert "lost the connection" in kept
    assert not ran.processes()


def test_three_rounds_roll_back_by_their_ratio_and_show_no_regression(lab):
    script = 'echo >> "$CALLS"; echo speed=$(echo $SPEED | cut -d" " -f$(wc -l < "$CALLS"))'
    arms = speeds(a="1 1 1", b="1.0678 0.9330 0.5598")
    for name, arm in arms.items():
        arm["env"]["CALLS"] = str(lab.folder / name)
    lab.study(
        experiments={"e": shell(script, arms, rounds=3, gate={"metric": "speed", "uplift": "0%"})}
    )
    lab.run(code=1)
    assert lab.row("gates")["decision"] == "ROLLBACK_TO_BASELINE"
    assert float(lab.row("gates")["value"]) == pytest.approx(
        3 / (1 / 1.0678 + 1 / 0.933 + 1 / 0.5598)
    )
    assert lab.row("comparisons", metric="speed")["verdict"] == "inconclusive"


def test_a_key_and_flags_that_cannot_change_the_output_do_no_harm(lab):
    flags = "--api-key first-of-two,second --alias mine --timeout 9 --log-colors off --no-jinja"
    experiment = served({"a": {}, "b": {"args": flags}}, output=True)
    lab.study(**stand_ins.install(lab, m="1 0"), experiments={"e": experiment})
    lab.run()
    assert {row["output"] for row in lab.table("outputs")} == {"same"}
    assert "first-of-two" not in lab.report()


def test_a_full_context_is_a_fault_only_where_it_spares_one_arm_work(lab):
    short = {"env": {"ROOM": 2}}
    experiments = {"both": served({"a": short, "b": short}), "one": served({"a": {}, "c": short})}
    lab.study(**stand_ins.install(lab, m="1 0"), experiments=experiments)
    assert "4 of 4 requests do not fit in a slot's context: 4 ended early" in lab.run(code=1)
    assert {row["arm"] for row in lab.table("requests") if row["fault"]} == {"c"}


def test_no_absolute_limit_is_met_by_the_requests_that_happened_to_fit(lab):
    short = {"env": {"ROOM": 2}}
    gate = [{"metric": "e2e_p99", "max": "60 s"}, {"metric": "errors", "max": 0}]
    experiment = served({"a": short, "b": short}) | {"gate": gate, "rounds": 6, "mode": "process"}
    lab.study(**stand_ins.install(lab, m="1 0"), experiments={"e": experiment})
    lab.run(code=3)
    gates = [row for row in lab.table("gates") if row["workload"] != "all"]
    assert {(row["outcome"], "did not fit" in row["reason"]) for row in gates} == {
        ("undetermined", True)
    }


@pytest.mark.parametrize(
    ("word", "output", "code", "words"),
    [
        ("a", True, 0, "Under load, all 4 replies are the same"),
        ("b", True, 3, "the same results, and yet 4 of 4 replies differ in every round"),
        ("b", {"tolerance": 0.01}, 3, "and yet 4 of 4 replies differ"),
    ],
)
def test_a_server_that_garbles_its_replies_is_not_the_same(lab, word, output, code, words):
    sections = stand_ins.install(lab, m="100 0")
    theirs = shutil.copytree(lab.folder / "bin", lab.folder / "mine") / "llama-server"
    theirs.write_text(theirs.read_text().replace('WORD = "a"', f'WORD = "{word}"  # mine'))
    sections["builds"]["mine"] = {"path": "mine"}
    experiment = served({"stock": {}, "mine": {"build": "mine"}}, output=output, rounds=2)
    lab.study(**sections, experiments={"e": experiment})
    assert words in lab.run(code=code)
    assert words in (lab.results / "summary.md").read_text()
    assert lab.row("comparisons", metric="throughput")["output"] == (
        "unchecked" if code else "same"
    )


@pytest.mark.parametrize(
    ("texts", "sent", "doubted"),
    [("abcd", 1, False), ("Xbcd", 1, True), ("XYcd", 0, False), ("XYZd", 0, True)],
)
def test_a_few_replies_may_differ_where_requests_share_a_batch(texts, sent, doubted):
    def reading(texts):
        return SimpleNamespace(
            replies=[
                replies.Reply(planned=0, sent=n * sent, ended=n * sent + 1, asked=0, text_hash=text)
                for n, text in enumerate(texts)
            ]
        )

    result = SimpleNamespace(readings=[reading("abcd"), reading(texts)])
    measurement = SimpleNamespace(
        rounds=[SimpleNamespace(runs=[0])], tries_of_run=lambda _: [result]
    )
    assert agreement(measurement, 1, 0).is_beyond_batching == doubted
