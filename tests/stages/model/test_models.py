"""Fetching and quantizing, with a real HTTP server on loopback and a stand-in quantizer."""

import hashlib
import json
import math
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lab import shell, speed_patch
from llama_assay.errors import InputError, StageError
from llama_assay.llamacpp import perplexity
from llama_assay.store import digests

WEIGHTS = b"speed=42\n" * 1000
SHA256 = hashlib.sha256(WEIGHTS).hexdigest()
REVISION = "a" * 40
SHARDS = ["q4/m-00001-of-00002.gguf", "q4/m-00002-of-00002.gguf"]


class Handler(BaseHTTPRequestHandler):
    """Serves files, and as much of Hugging Face's interface as a download uses."""

    def do_GET(self):
        self.server.requests.append(self.path)
        if "absent" in self.path:
            self.send_error(404)
        elif "cut" in self.path and self.server.requests.count(self.path) == 2:
            self.send_error(503)
        elif self.path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in (*SHARDS, "big.gguf")]
            self.reply(json.dumps({"id": "o/r", "sha": REVISION, "siblings": siblings}).encode())
        else:
            cut = "cut" in self.path and self.server.requests.count(self.path) == 1
            self.reply(WEIGHTS, WEIGHTS[:10] if cut else None)

    def reply(self, content, sent=None):
        self.send_response(200)
        for name, value in (
            ("Content-Length", len(content)),
            ("ETag", f'"{SHA256}"'),
            ("X-Repo-Commit", REVISION),
        ):
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content if sent is None else sent)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(lab):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        lab.env |= {
            "HF_ENDPOINT": server.url,
            "HF_HOME": str(lab.folder / "hf"),
            "HF_TOKEN": "hf_hush",
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_every_kind_of_download(lab, server):
    lab.study(
        models={
            "url": {"url": f"{server.url}/cut?token=hush", "sha256": SHA256},
            "other-content": {"url": f"{server.url}/m?token=hush", "sha256": "1" * 64},
            "absent": {"url": f"{server.url}/absent", "sha256": "2" * 64},
            "hub": {"hf": "o/r", "revision": REVISION, "file": SHARDS[1]},
            "not-there": {"hf": "o/r", "revision": REVISION, "file": "nothing.gguf"},
        },
        experiments={
            "e": shell("cat '{model}'", {"a": {"model": "url"}, "b": {"model": "hub"}}, rounds=1)
        },
    )
    lab.run(code=4)
    assert {row["median"] for row in lab.table("cells", metric="speed")} == {"42"}
    assert lab.row("artifacts", name="url")["sha256"] == SHA256
    assert sorted(path.name for path in lab.artifact("hub", "hub").glob("*.gguf")) == [
        s[3:] for s in SHARDS
    ]
    reasons = {row["name"]: row["reason"] for row in lab.table("failures")}
    assert f"has SHA-256 {SHA256}, not the pinned" in reasons["other-content"]
    assert "HTTP 404" in reasons["absent"]
    assert "has no file nothing.gguf" in reasons["not-there"]
    assert not any("big.gguf" in path for path in server.requests)
    published = [
        path
        for path in lab.results.rglob("*")
        if path.is_file() and "work" not in path.relative_to(lab.results).parts
    ]
    assert not any(b"hush" in path.read_bytes() for path in published)


def test_a_moving_revision_is_refused_with_the_hash_to_pin(lab, server):
    lab.study(models={"m": {"hf": "o/r", "revision": "main", "file": "big.gguf"}})
    assert f"pin revision: {REVISION}" in lab.run(code=2)


def test_only_safetensors_need_the_converters_environment(lab, engine):
    for file, needed in (({"file": "m.gguf"}, False), ({}, True)):
        lab.study(sources={"e": engine}, models={"m": {"hf": "o/r", "revision": REVISION, **file}})
        assert ("environment" in {ref.stage for ref in lab.refs()}) == needed


def test_a_patch_quantizes_again_only_where_its_build_is_the_quantizer(lab, engine):
    lab.write("m.gguf", "weights")
    lab.write("p.patch", speed_patch(150))
    models = {
        "m": {"path": "m.gguf"},
        "plain": {"from": "m", "quantize": "q4_0"},
        "own": {"from": "m", "quantize": "Q4_0", "build": "mine"},
        "idle": {"from": "m", "quantize": "NOTHING"},
    }
    lab.study(sources={"e": engine}, builds={"mine": {"patches": ["p.patch"]}}, models=models)
    assert "llama-quantize exited 0 without its result" in lab.run(code=4)
    made = [
        (lab.artifact("quantize", name) / "model.gguf").read_text() for name in ("plain", "own")
    ]
    assert made == ["Q4_0 by 100\n", "Q4_0 by 150\n"]
    before = lab.refs()
    lab.write("p.patch", speed_patch(160))
    assert [job.title for job in lab.plan().jobs if job.ref not in before] == [
        "patch mine",
        "check mine",
        "build mine",
        "quantize own",
    ]


def test_a_large_file_is_hashed_once_until_it_changes_even_with_its_old_time(tmp_path, monkeypatch):
    hashed, real = [], digests.sha256_file
    monkeypatch.setattr(digests, "sha256_file", lambda path: hashed.append(path) or real(path))
    (file := tmp_path / "model").write_bytes(bytes(2**21))
    time.sleep(0.05)
    first = digests.Digests(tmp_path / "notes").of(file)
    assert digests.Digests(tmp_path / "notes").of(file) == first
    assert len(hashed) == 1
    old = file.stat()
    file.write_bytes(b"x" * 2**21)
    os.utime(file, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert digests.Digests(tmp_path / "notes").of(file) == real(file) != first


def test_a_model_is_not_judged_on_the_text_that_calibrated_it(lab, engine):
    lab.write("m.gguf", "weights")
    lab.write("text.txt", "words")
    lab.study(
        sources={"e": engine},
        corpora={"one": {"path": "text.txt"}, "same": {"path": "./text.txt"}},
        models={
            "m": {"path": "m.gguf"},
            "q": {"from": "m", "quantize": "Q4_0", "imatrix": {"corpus": "one"}},
        },
        quality={"q": {"reference": "m", "models": ["q"], "corpus": "same"}},
    )
    with pytest.raises(InputError, match="was calibrated on this text"):
        lab.plan()


def test_perplexity_by_chunk_and_without_a_result():
    rows = "".join(
        f"{n:4}  {ppl} ± 0.5  0.1 ± 0.1  {kld} ± 0.001  1.0 ± 0.1 %  90.0 ± 1.0 %\n"
        for n, ppl, kld in ((1, 4, 0.1), (2, 8, "-nan"))
    )
    score = perplexity.read_compared(rows, "", 2)
    assert [math.exp(loss) for loss in score.chunk_losses] == pytest.approx([4, 16])
    assert math.isnan(perplexity.Score.model_validate_json(score.model_dump_json()).kl_divergence)
    with pytest.raises(StageError, match="exited 0 without its result: failed reading"):
        perplexity.read_compared(rows, "0.01.2 E failed reading log-probs\n", 3)


def test_a_log_whose_end_was_lost_is_asked_for_again():
    logs = ["", "Final estimate: PPL = 4.0 +/- 0.5"]
    read = perplexity.again_if_cut_short(lambda: perplexity.read_recorded("[1]4.0,", logs.pop(0)))
    assert read().perplexity == 4
    logs += ["E it failed", "never read"]
    with pytest.raises(StageError, match="it failed"):
        read()
