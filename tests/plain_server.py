"""A web server on loopback that hands out a folder's files, as a plain host of git does."""

import base64
import contextlib
import functools
import http.server
import threading

MOST_REQUESTS = 40


class _Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        wanted = f"Basic {base64.b64encode(self.server.login.encode()).decode()}"
        # Or a client that asks without end would fill the host with processes.
        if len(self.server.requests) > MOST_REQUESTS:
            self.send_error(410)
        elif self.server.login and self.headers["Authorization"] != wanted:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder, login=""):
    handler = functools.partial(_Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.requests, server.login = [], login
        server.url = f"http://{login}{'@' if login else ''}127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
