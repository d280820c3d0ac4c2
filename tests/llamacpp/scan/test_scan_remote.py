import hashlib
import json
import threading

import pytest
from scan_files import SMALL_BYTES, write_gguf

from lab import Lab
from llama_assay.errors import InputError
from llama_assay.llamacpp.scan import remote
from llama_assay.llamacpp.scan.audit import audit
from llama_assay.llamacpp.scan.model import scan_model
from llama_assay.llamacpp.scan.references import parse_reference
from llama_assay.stages.model import download

MIB = 1 << 20


def model_with(tmp_path, header_kib, weights_mib=2):
    tensors = [("w", "F32", (256, 1024 * weights_mib))]
    return write_gguf(tmp_path / "m.gguf", tensors, tokens=["x" * 1016] * header_kib).read_bytes()


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("header_kib", [1, 257, 1025, 4100, 24_000])
def test_transfers_little_more_than_the_header(serve, tmp_path, header_kib, ranges):
    server = serve({"/m.gguf": model_with(tmp_path, header_kib, 8)}, ranges=ranges)
    scanned = scan_model(f"{server.url}/m.gguf")
    header = scanned.header_bytes
    assert scanned.bytes_by_type == {"F32": 8 * MIB}
    assert header <= scanned.transferred <= max(header + MIB, header * 1.25)
    assert server.sent == scanned.transferred if ranges else len(server.requests) == 1


@pytest.mark.parametrize("ranges", [True, False])
def test_recovers_from_errors_and_broken_connections(serve, tmp_path, ranges):
    script = [lambda h: h.answer(503), lambda h: h.serve(), lambda h: h.serve(cut=70_000)]
    if not ranges:
        del script[1]
    server = serve({"/m.gguf": model_with(tmp_path, 400)}, ranges=ranges, script=script)
    assert scan_model(f"{server.url}/m.gguf").tensors == scan_model(tmp_path / "m.gguf").tensors
    assert not server.script


def test_retries_are_bounded(serve, monkeypatch):
    pauses = []
    monkeypatch.setattr(remote.time, "sleep", pauses.append)
    server = serve({}, script=[lambda h: h.answer(429, **{"Retry-After": "3600"})] * 9)
    with pytest.raises(InputError, match=r"HTTP 429.*4 attempts"):
        scan_model(f"{server.url}/m.gguf")
    assert len(server.requests) == 4
    assert pauses == [remote.LONGEST_PAUSE_SECONDS] * 3


def test_a_silent_server_is_given_up(serve, monkeypatch):
    monkeypatch.setattr(remote, "TIMEOUT_SECONDS", 0.02)
    server = serve({}, script=[lambda _: None] * 4)
    with pytest.raises(InputError, match="no answer"):
        scan_model(f"{server.url}/m.gguf")


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ([lambda h: h.answer(404)], "HTTP 404"),
        ([lambda h: h.answer(401)], "private, gated or missing"),
        ([lambda h: h.answer(200, b"<html>Sign in</html>")], "HTML"),
        ([lambda h: h.answer(416)], "empty"),
        ([lambda h: h.answer(302, Location="/m.gguf")] * 11, "redirects"),
        ([lambda h: h.answer(302, Location="file:///m.gguf")], "not a valid URL"),
        ([lambda h: h.answer(206, b"GGUF", **{"Content-Range": "bytes 4-7/9"})], "another range"),
        ([lambda h: h.answer(200, b"x", **{"Content-Encoding": "gzip"})], "compressed"),
        ([lambda h: h.serve(etag='"0"')], "changed on the server"),
    ],
)
def test_a_bad_answer_is_named_and_secrets_are_not(serve, tmp_path, script, cause):
    server = serve({"/m.gguf": model_with(tmp_path, 100)}, script=script)
    with pytest.raises(InputError, match=cause) as caught:
        scan_model(server.url.replace("://", "://me:secret@") + "/m.gguf?token=secret")
    assert "secret" not in str(caught.value)
    assert len(server.requests) <= len(script) + 1


def test_the_token_goes_to_its_own_host_alone(hub, serve, tmp_path):
    store = serve({"/blob": model_with(tmp_path, 300)})
    hub.files["/o/r/resolve/v1/m.gguf"] = "/moved"
    hub.files["/moved"] = f"{store.url}/blob?signature=1"
    scanned = scan_model("hf:o/r@v1/m.gguf")
    scan_model(f"{store.url}/blob")
    assert [headers["Authorization"] for _, headers in hub.requests] == ["Bearer hf_secret"] * 2
    assert {headers["Authorization"] for _, headers in store.requests} == {None}
    assert "hf_secret" not in scanned.model_dump_json()


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("hf:o/r", ("main", "", False)),
        ("hf://o/r@v1/sub/", ("v1", "sub/", False)),
        ("hf:o/r@refs/pr/7/a/m.gguf", ("refs/pr/7", "a/m.gguf", True)),
        ("https://huggingface.co/o/r/", ("main", "", False)),
        ("https://huggingface.co/o/r/tree/dev/sub", ("dev", "sub", False)),
        ("https://huggingface.co/o/r/blob/main/a%20b.gguf", ("main", "a b.gguf", True)),
        ("https://hf.co/o/r/resolve/a%2Fb/m.gguf?download=true", ("a/b", "m.gguf", True)),
    ],
)
def test_hugging_face_references(text, meant):
    reference = parse_reference(text)
    assert (reference.repo, reference.revision, reference.path, reference.is_file) == (
        "o/r",
        *meant,
    )
    assert parse_reference(str(reference)).revision == reference.revision


@pytest.mark.parametrize(
    ("text", "cause"), [("hf:r", "hf:owner/repo"), ("s3://b/m", "not supported"), (" ", "empty")]
)
def test_bad_references(text, cause):
    with pytest.raises(InputError, match=cause):
        scan_model(text)


def test_a_repository_gives_a_row_for_each_model(hub, small, tmp_path):
    write_gguf(tmp_path / "big.gguf", split_max_tensors=2)
    (tmp_path / "broken.gguf").write_bytes(b"<html>")
    (tmp_path / "README.md").write_text("")
    files = list(tmp_path.iterdir())
    hub.files |= {f"/o/r/resolve/main/{file.name}": file.read_bytes() for file in files}
    listing = {"siblings": [{"rfilename": file.name} for file in files]}
    hub.files["/api/models/o/r/revision/main"] = json.dumps(listing).encode()

    big, broken, whole, gone = audit(["hf:o/r", "hf:o/gone"])
    assert big.model == "hf:o/r/big-00001-of-00002.gguf"
    assert big.scanned.bytes_by_type == whole.scanned.bytes_by_type == SMALL_BYTES
    assert ("HTML" in broken.error, broken.transferred) == (True, 6)
    assert (gone.model, "404" in gone.error) == ("hf:o/gone", True)
    with pytest.raises(InputError, match="holds 3 models"):
        scan_model("hf:o/r")


def test_an_audit_reads_models_at_the_same_time(serve, small):
    together = threading.Barrier(3, timeout=10)
    script = [lambda h: (together.wait(), h.serve())] * 3
    server = serve({"/m.gguf": small.read_bytes()}, script=script)
    rows = audit([f"{server.url}/m.gguf"] * 3, jobs=3)
    assert not together.broken
    assert [row.error for row in rows] == [None] * 3


def test_the_hubs_limit_on_requests_is_waited_out(serve, monkeypatch, small):
    pauses = []
    monkeypatch.setattr(remote.time, "sleep", pauses.append)
    limit = {"RateLimit": '"resolvers";r=0;t=55'}
    script = [lambda h: h.answer(503, **limit), lambda h: h.answer(429, **limit)]
    assert scan_model(f"{serve({'/m.gguf': small.read_bytes()}, script=script).url}/m.gguf")
    assert pauses == [0, 55]


# huggingface_hub writes in pieces of this size.
PIECE = 10 << 20
CONTENT = bytes(range(256)) * 50_000
SHA256 = hashlib.sha256(CONTENT).hexdigest()
ON_THE_HUB = f"/o/r/resolve/{'a' * 40}/m.gguf"


def study_download(lab, hub, kind):
    listed = {"rfilename": "m.gguf", "size": len(CONTENT), "lfs": {"sha256": SHA256}}
    hub.files = {
        ON_THE_HUB: CONTENT,
        f"/api/models/o/r/revision/{'a' * 40}": json.dumps({"siblings": [listed]}).encode(),
    }
    models = {
        "hf": {"hf": "o/r", "revision": "a" * 40, "file": "m.gguf"},
        "url": {"url": f"{hub.url}{ON_THE_HUB}?token=hush", "sha256": SHA256},
    }
    lab.env |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": "hf_secret", "no_proxy": "127.0.0.1"}
    lab.study(models={"m": models[kind]})


def break_off(lab, hub, kind):
    study_download(lab, hub, kind)
    hub.script = [lambda h: h.serve()] * (kind == "hf") + [lambda h: h.serve(cut=PIECE + 9)]
    hub.script += [lambda h: h.answer(403)]
    return lab.run(code=4)


@pytest.mark.parametrize("kind", ["hf", "url"])
def test_a_download_resumes_in_the_next_run(lab, hub, kind):
    assert "HTTP 403" in break_off(lab, hub, kind)
    lab.run()
    assert hub.requests[-1][1]["Range"] == f"bytes={PIECE}-"
    assert lab.row("artifacts")["sha256"] == SHA256


@pytest.mark.parametrize("kept", [CONTENT, b"wrong", CONTENT + b"more"], ids=len)
def test_a_download_ends_right_whatever_was_kept(lab, hub, kept):
    break_off(lab, hub, "url")
    next(lab.results.rglob("*.partial")).write_bytes(kept)
    lab.run()
    assert lab.row("artifacts")["sha256"] == SHA256


def test_a_download_starts_again_where_the_server_has_no_ranges(lab, hub):
    break_off(lab, hub, "hf")
    hub.ranges = False
    assert "resuming" in lab.run()
    assert lab.row("artifacts")["sha256"] == SHA256


def test_a_huge_file_is_downloaded_in_ranges(lab, hub, monkeypatch):
    monkeypatch.setattr(download, "_LARGEST_RANGE", 5_000_000)
    study_download(lab, hub, "hf")
    lab.run()
    ranges = [headers["Range"] for path, headers in hub.requests if path == ON_THE_HUB]
    assert ranges == ["bytes=0-4999999", "bytes=5000000-9999999", "bytes=10000000-"]


def test_a_downloads_token_follows_no_redirect_to_another_server(lab, hub, serve):
    study_download(lab, hub, "hf")
    other = serve({"/m": CONTENT})
    hub.files[ON_THE_HUB] = f"{other.url}/m"
    lab.run()
    sent = [server.requests[-1][1]["Authorization"] for server in (hub, other)]
    assert sent == ["Bearer hf_secret", None]


def test_a_broken_download_shows_no_token(lab, hub):
    """In a process of its own, where the library's warnings reach the terminal."""
    assert "hush" not in break_off(Lab(lab.folder), hub, "url")
