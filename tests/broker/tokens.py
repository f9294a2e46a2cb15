"""An OAuth token endpoint on loopback. Its tokens are unsigned, as Kafka's own validator expects."""

import base64
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CLIENT_ID, CLIENT_SECRET = "oauth", "t0ken-s3cret"


def _encoded(claims):
    return base64.urlsafe_b64encode(json.dumps(claims).encode()).rstrip(b"=").decode()


def unsigned_token(lifetime):
    claims = {"sub": CLIENT_ID, "iat": int(time.time()) - 1, "exp": int(time.time()) + lifetime}
    return f"{_encoded({'alg': 'none'})}.{_encoded(claims)}."


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        login = base64.b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        is_known = self.headers["Authorization"] == f"Basic {login}"
        token = unsigned_token(self.server.lifetime)
        body = json.dumps({"access_token": token} if is_known else {"error": "invalid_client"}).encode()
        self.server.issued += is_known
        self.send_response(200 if is_known else 401)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def token_endpoint(lifetime=3600):
    """The server, with its `url` and the count of tokens `issued`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.issued, server.lifetime = 0, lifetime
        server.url = f"http://127.0.0.1:{server.server_port}/token"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
