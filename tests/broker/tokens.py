"""An OAuth token endpoint on loopback. Its tokens are unsigned, as Kafka's own validator expects."""

import base64
import json
import time

from tests.loopback import Handler, running

CLIENT_ID, CLIENT_SECRET = "oauth", "t0ken-s3cret"


def _encoded(claims):
    return base64.urlsafe_b64encode(json.dumps(claims).encode()).rstrip(b"=").decode()


def unsigned_token(lifetime):
    claims = {"sub": CLIENT_ID, "iat": int(time.time()) - 1, "exp": int(time.time()) + lifetime}
    return f"{_encoded({'alg': 'none'})}.{_encoded(claims)}."


class _Handler(Handler):
    def do_POST(self):
        self.body()
        login = base64.b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        is_known = self.headers["Authorization"] == f"Basic {login}"
        token = unsigned_token(self.server.lifetime)
        self.server.issued += is_known
        self.answer(*((200, {"access_token": token}) if is_known else (401, {"error": "invalid_client"})))


def token_endpoint(lifetime=3600):
    """A context manager for the server, with its `url` and the count of tokens `issued`."""
    return running(_Handler, "/token", issued=0, lifetime=lifetime)
