"""A webhook on loopback, which keeps what is posted to it."""

import json
import threading
from contextlib import contextmanager

from tests.loopback import Handler, running

KEY = "T00/B00/s3cret"


class _Handler(Handler):
    def do_POST(self):
        server, body = self.server, json.loads(self.body())
        server.answering.wait()
        status, headers = server.answers.pop(0) if server.answers else (200, {})
        server.attempts.append((self.path, self.headers, body))
        if status == 200:
            server.posts.append(body)
        self.answer(status, {}, headers)


@contextmanager
def receiving(*answers):
    """It gives `answers`, each a status and headers, and after them 200. Clear `answering`, and it hangs."""
    kept = {"answers": list(answers), "attempts": [], "posts": [], "answering": threading.Event()}
    with running(_Handler, f"/{KEY}", **kept) as server:
        server.answering.set()
        try:
            yield server
        finally:
            server.answering.set()
