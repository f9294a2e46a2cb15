"""Serves the live page, its data, the metrics and the health checks from background threads."""

from __future__ import annotations

import logging
import socket
import sys
import threading
import time
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from socketserver import ThreadingTCPServer
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from idestream_consumers.monitoring.metrics import registry_of
from idestream_consumers.monitoring.open_pages import Ending, OpenPages
from idestream_consumers.reporting import answers
from idestream_consumers.reporting.page.render import ASSETS, Page
from idestream_consumers.reporting.page.sheet import Asked
from idestream_core.errors import UserError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from idestream_consumers.reporting.monitor import Monitor

log = logging.getLogger(__name__)
HTML = "text/html; charset=utf-8"
STOP_SECONDS = 0.05  # how long the end of a run may wait for the server


class Reply(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


def _json(value: object) -> Reply:
    return Reply(msgspec.json.encode(value), "application/json")


@contextmanager
def serve(monitor: Monitor, host: str, port: int, *, page: bool = True) -> Iterator[str]:
    """Serve while the block runs, and give the page's address. Port 0 takes any free one.

    Without `page`, only the metrics and the health checks are served. Leave the block on the thread that
    drives the models.
    """
    try:
        server = _Server(monitor, host, port, page)
    except (OSError, OverflowError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"cannot serve on {host}:{port}: {reason}. Choose another --port or --host") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[STOP_SECONDS], daemon=True).start()
        ending: Ending = "stopped"
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_address[1]}/"
            monitor.catch_up()
            ending = "finished"
        finally:
            server.open_pages.end(ending)
            server.shutdown()


class _Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, monitor: Monitor, host: str, port: int, page: bool) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self._monitor, self._host = monitor, host
        self._registry = registry_of(monitor)
        self._page = Page(monitor) if page else None
        self.open_pages = OpenPages()

    def reply(self, target: str, host: str) -> Reply:
        url = urlsplit(target)
        if not self._answers_to(host):
            return Reply(b"Use localhost, or serve other names with --host.\n", status=HTTPStatus.FORBIDDEN)
        match url.path:
            case "/metrics":
                return Reply(generate_latest(self._registry), CONTENT_TYPE_LATEST)
            case "/readyz" if not self._monitor.ready:
                return Reply(b"not ready\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
            case "/healthz" | "/readyz":
                return Reply(b"ok\n")
        reply = self._page and self._of_data(self._page, url.path, dict(parse_qsl(url.query)))
        return reply or Reply(b"not found\n", status=HTTPStatus.NOT_FOUND)

    def _of_data(self, page: Page, path: str, query: dict[str, str]) -> Reply | None:
        match path:
            case "/":
                return Reply(page.live(self.open_pages.run).encode(), HTML)
            case "/sheet":
                feature = query.get("feature", "")[:9]
                asked = Asked(
                    frozenset(query.get("open", "").split(",")), int(feature) if feature.isdecimal() else None
                )
                return Reply(page.sheet(query.get("of"), asked).encode(), HTML)
            case "/sheets":
                return Reply(page.final(query.get("of")).encode(), HTML)
            case "/status":
                return _json(self._status(query.get("page", ""), "leaving" in query))
            case "/api/clusters":
                return _json(answers.clusters(self._monitor, query.get("device")))
            case "/api/changes":
                return _json(answers.changes(self._monitor, query.get("device")))
        asset = ASSETS.get(path.removeprefix("/"))
        return asset and Reply(asset.file.read_bytes(), asset.content_type)

    def _status(self, page: str, leaving: bool) -> dict[str, object]:
        if leaving:
            self.open_pages.leave(page)
            return {}
        state = self.open_pages.wait(page) or ("live" if self._monitor.ready else "not ready")
        return {
            "run": self.open_pages.run,
            "state": state,
            "quiet": time.monotonic() - self._monitor.last_record,
        }

    def _answers_to(self, host: str) -> bool:
        """A web site can point its own name at loopback, and would then read the page in a user's browser."""
        if not ip_address(self.socket.getsockname()[0]).is_loopback:
            return True
        name = host.lower().rpartition(":")[0] if host.rfind(":") > host.rfind("]") else host.lower()
        return name.strip("[]") in ("", "localhost", "127.0.0.1", "::1", self._host.lower())

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a closed tab is nobody's fault
            log.exception("a request failed")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30  # seconds that a silent client may hold a thread

    def do_GET(self) -> None:
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self) -> bytes:
        began = time.thread_time()
        reply = self.server.reply(self.path, self.headers.get("Host", ""))
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Idestream-Run", self.server.open_pages.run)
        self.send_header("Server-Timing", f"cpu;dur={(time.thread_time() - began) * 1000:.1f}")
        self.end_headers()
        return reply.body

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: there is one every second."""
