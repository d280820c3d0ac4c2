import contextlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from scan_files import write_gguf

from llama_assay.llamacpp.scan import remote


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        if self.server.script:
            self.server.script.pop(0)(self)
        else:
            self.serve()

    def serve(self, *, cut=None, etag='"1"'):
        body = self.server.files.get(self.path.partition("?")[0])
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if body is None:
            self.answer(404)
        elif isinstance(body, str):
            self.answer(302, Location=body)
        elif wanted and self.server.ranges:
            first, last = int(wanted[1]), min(int(wanted[2] or len(body)), len(body) - 1)
            span = {"Content-Range": f"bytes {first}-{last}/{len(body)}"}
            self.answer(
                206 if first < len(body) else 416, body[first : last + 1], cut, ETag=etag, **span
            )
        else:
            self.answer(200, body, cut)

    def answer(self, status, body=b"", cut=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection = cut is not None
        view = memoryview(body)[:cut]
        for start in range(0, len(view), 1 << 16):
            piece = view[start : start + (1 << 16)]
            self.server.sent += len(piece)
            self.wfile.write(piece)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch):
    """Starts servers. A file that is a string redirects; `script` answers the first requests."""
    monkeypatch.setattr(remote, "FIRST_PAUSE_SECONDS", 0.0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    servers = []

    def start(files, *, ranges=True, script=()):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.files, server.ranges, server.script = files, ranges, list(script)
        server.requests, server.sent = [], 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def hub(serve, monkeypatch):
    server = serve({})
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    return server


@pytest.fixture
def small(tmp_path):
    return write_gguf(tmp_path / "small.gguf")
