"""Speaks like llama-server, with delays that are known. FAULT names a way to go wrong."""

import itertools
import json
import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULT = os.environ.get("FAULT")
WORD = "a"
NUMBERS = itertools.count(1)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    first_token, next_token = 0.0, float(os.environ.get("TOKEN_SECONDS", "0.001"))
    slots = threading.Semaphore(64)

    def do_GET(self):
        self.answer(503 if FAULT == "loading" else 200)

    def answer(self, status):
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        # The third request after the warm-up's one.
        fault = FAULT if next(NUMBERS) == 4 else None
        if "--api-key" in sys.argv and self.headers["Authorization"] != "Bearer first-of-two":
            return self.answer(401)
        if fault == "busy":
            return self.answer(503)
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        with self.slots:
            return self.stream(asked, fault)

    def stream(self, asked, fault):
        self.send(f"data: {json.dumps({'tokens_predicted': 0})}")
        time.sleep(self.first_token)
        room = int(os.environ.get("ROOM", "9999"))
        count = min(asked["n_predict"] - (fault == "short"), room)
        for number in range(1, count + 1):
            time.sleep(self.next_token * (number > 1))
            self.send(f"data: {json.dumps({'content': WORD, 'tokens_predicted': number})}")
            if fault == "dies":
                os.abort()
            while fault == "stalls":
                self.send(":")
                time.sleep(0.05)
        cached = 5 if asked["cache_prompt"] or FAULT == "caches" else 0
        last = {"stop": True, "tokens_predicted": count, "timings": {"cache_n": cached}}
        self.send(f"data: {json.dumps(last | {'truncated': count == room})}")
        self.wfile.write(b"0\r\n\r\n")

    def send(self, line):
        self.wfile.write(f"{len(line) + 2:x}\r\n{line}\n\n\r\n".encode())

    def log_message(self, *args):
        pass


if __name__ == "__main__" and "--help" not in sys.argv:
    host, port = (sys.argv[sys.argv.index(flag) + 1] for flag in ("--host", "--port"))
    ThreadingHTTPServer((host, int(port)), Handler).serve_forever()
