"""Posts each drift and recovery to a webhook, from a thread of its own, so that the stream never waits."""

from __future__ import annotations

import base64
import hashlib
import logging
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from ssl import SSLError
from typing import TYPE_CHECKING, NamedTuple, Self
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

import msgspec

from idestream_consumers.reporting.recency import NEWS_SECONDS, age
from idestream_consumers.reporting.words import counted, describe_event, duration, name
from idestream_core.errors import SettingError

if TYPE_CHECKING:
    from idestream_core.models.events import Event

log = logging.getLogger(__name__)

HEADINGS = {"drift": "Drift", "recovered": "Recovery"}  # of the events that are posted
WAITING = 1000  # posts; more than Slack takes in the time for which they are news
TIMEOUT = 10  # seconds of silence after which an attempt has failed
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0  # seconds between attempts
CLOSING_SECONDS = 5  # the most that unsent posts delay the end of a command
_TEMPORARY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)  # as are all from 500 on
# These would end a code span, or mention someone from within it. Their wide forms read the same.
_INERT = str.maketrans({"`": "\uff40", "<": "\uff1c", ">": "\uff1e", "@": "\uff20"})


def payload(event: Event, source: str, partition: int | None = None) -> bytes:
    """Chat servers show `text`. The event is nested, since Mattermost would take its `type` for its own."""
    place = source if partition is None else f"{source} partition {partition}"
    identity = msgspec.json.encode([source, partition, event])
    return msgspec.json.encode(
        {
            "text": f"{HEADINGS[event.type]} in {_as_code(name(place))}: {_as_code(describe_event(event))}",
            "id": hashlib.sha256(identity).hexdigest()[:32],
            "source": source,
            "partition": partition,
            "device": event.device,
            "event": event,
        }
    )


def _as_code(text: str) -> str:
    """Names come from the data, and must be neither Markdown nor mentions."""
    return f"`{text.translate(_INERT)}`"


class _Post(NamedTuple):
    body: bytes
    deadline: float  # on the monotonic clock; after it the post is no longer news


class _NoRedirects(HTTPRedirectHandler):
    """urllib would follow one with a GET, and so drop the post unnoticed."""

    def redirect_request(self, *_: object) -> None:
        return None


class Webhook:
    """A context manager. The address is a secret, so no message shows any of it."""

    def __init__(self, url: str, source: str) -> None:
        self._url, self._headers = _read_address(url.strip())
        self._source = source
        self._opener = build_opener(_NoRedirects)
        self._waiting: deque[_Post] = deque()  # the first is being sent
        self._wake, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._send_all, name="webhook", daemon=True)
        self._told: set[str] = set()  # warnings of the stream's thread
        self._told_by_sender: set[str] = set()  # since a post last went through

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._wake.set()
        self._thread.join(CLOSING_SECONDS)
        if unsent := len(self._waiting):
            log.warning(f"--notify: {counted(unsent, 'change')} could not be posted")

    def notify(
        self,
        events: Iterable[Event],
        partition: int | None = None,
        written: Callable[[int], float] | None = None,
    ) -> None:
        """Returns at once. `written(row)` is the time of the row's message, in seconds since 1970."""
        for event in events:
            if event.type not in HEADINGS:
                continue
            if age(event, written(event.row) if written else None) > NEWS_SECONDS:
                _warn_once(self._told, f"changes over {duration(NEWS_SECONDS)} old are not posted")
            elif len(self._waiting) >= WAITING:
                _warn_once(self._told, f"{WAITING:,} posts are waiting, so further ones are dropped")
            else:
                body = payload(event, self._source, partition)
                self._waiting.append(_Post(body, time.monotonic() + NEWS_SECONDS))
                self._wake.set()

    def _send_all(self) -> None:
        pause = FIRST_PAUSE
        while self._waiting or not self._closing.is_set():
            if not self._waiting:
                self._wake.wait()
                self._wake.clear()
            elif time.monotonic() > self._waiting[0].deadline:
                self._waiting.popleft()
                _warn_once(self._told_by_sender, f"posts are dropped after {duration(NEWS_SECONDS)}")
            elif (asked := self._send(self._waiting[0].body)) is None:
                self._waiting.popleft()
                pause = FIRST_PAUSE
            elif self._closing.is_set() and not asked and pause > FIRST_PAUSE:
                return
            else:
                # The end of the command cuts our own pause short, but not one that the server asked for.
                (time.sleep if asked else self._closing.wait)(min(asked or pause, LONGEST_PAUSE))
                pause = min(2 * pause, LONGEST_PAUSE)

    def _send(self, body: bytes) -> float | None:
        """None if there is no point in trying again; else the seconds that the server asks for, or 0."""
        try:
            self._opener.open(Request(self._url, body, self._headers), timeout=TIMEOUT).close()
        except HTTPError as error:
            error.close()
            if error.code < HTTPStatus.INTERNAL_SERVER_ERROR and error.code not in _TEMPORARY:
                log.warning(f"--notify: a post was refused with status {error.code}: check the address")
                return None
            _warn_once(self._told_by_sender, f"the webhook answered with status {error.code}; trying again")
            asked = error.headers.get("Retry-After", "")
            return float(asked) if asked.isdecimal() else 0
        except (OSError, HTTPException) as error:
            _warn_once(self._told_by_sender, f"the webhook cannot be reached ({_cause(error)}); trying again")
            return 0
        self._told_by_sender.clear()
        return None


def _warn_once(told: set[str], message: str) -> None:
    if message not in told:
        told.add(message)
        log.warning(f"--notify: {message}")


def _read_address(url: str) -> tuple[str, dict[str, str]]:
    """The address without its login, and the headers of a post."""
    with suppress(ValueError):
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        if parts.scheme in ("http", "https") and host and parts.port != 0 and re.fullmatch("[!-~]+", url):
            login, _, place = parts.netloc.rpartition("@")
            headers = {"Content-Type": "application/json", "User-Agent": "idestream"}
            if login:
                headers["Authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
            return parts._replace(netloc=place).geturl(), headers
    raise SettingError("--notify must be one address, such as https://chat.example/hooks/KEY")


def _cause(error: Exception) -> str:
    """Without the error's own text, which may quote the address."""
    cause = error.reason if isinstance(error, URLError) else error
    if isinstance(cause, SSLError):
        return f"TLS: {cause.reason}"
    return getattr(cause, "strerror", None) or type(cause).__name__
