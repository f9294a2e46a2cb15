"""HTTP servers on loopback, which stand in for those that the product talks to."""

import json
import threading
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def answer(self, status, content, headers=None):
        body = json.dumps(content).encode()
        self.send_response(status)
        own = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        for name, value in (own | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Tests look for addresses in what the product logs."""


@contextmanager
def running(handler, path="", **attributes):
    """The server, with these attributes and a `url` that ends in `path`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        vars(server).update(attributes, url=f"http://127.0.0.1:{server.server_port}{path}")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Files(Handler, SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.asked.append(self.path)


@contextmanager
def serving(folder):
    """Gives the folder's address, and the list of paths that have been asked for."""
    with running(partial(_Files, directory=folder), asked=[]) as server:
        yield server.url, server.asked
