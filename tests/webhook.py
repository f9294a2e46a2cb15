"""A webhook on loopback, which keeps what is posted to it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "T00/B00/s3cret"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        receiver.answering.wait()
        status, headers = receiver.answers.pop(0) if receiver.answers else (200, {})
        receiver.attempts.append((self.path, self.headers, body))
        if status == 200:
            receiver.posts.append(body)
        self.send_response(status)
        for name, value in {"Content-Length": "0", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        """Tests look for the address in what the product logs."""


class Receiver(ThreadingHTTPServer):
    """A context manager. It gives `answers`, each a status and headers, and after them 200."""

    def __init__(self, *answers):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/{KEY}"
        self.answers, self.attempts, self.posts = list(answers), [], []
        self.answering = threading.Event()  # clear it, and the server hangs
        self.answering.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()
