"""kafka-python's clients, with settings that lose nothing and errors that a user can act on."""

from __future__ import annotations

import logging
import re
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from threading import Thread
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors

from idestream_core.errors import SettingError, UserError

T = TypeVar("T")


def _network_client(**settings: Any) -> Any:
    """`allow_auto_create_topics=False` never reaches the part that asks for metadata, so it is set there."""
    client = KafkaConsumer.DEFAULT_CONFIG["kafka_client"](**settings)
    client.cluster.config["allow_auto_create_topics"] = False
    return client


CONNECT_SECONDS = 10  # long enough for a slow handshake, short enough to wait for
CLOSE_SECONDS = 600  # how long a dropped producer may wait for a broker, in the background
_COMMON = {
    "client_id": "idestream",
    "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
    "request_timeout_ms": 15_000,
    "reconnect_backoff_max_ms": 1000,  # notice within a second that a broker is back
    "kafka_client": _network_client,
    "metrics_enabled": False,  # the client's own metrics cost more than a message does
}
_CONSUMER = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",  # deleted records must raise, not be skipped
    "isolation_level": "read_committed",
    "fetch_max_wait_ms": 100,  # other requests to a broker queue behind a waiting fetch
    "max_partition_fetch_bytes": 4 << 20,
    "fetch_max_bytes": 8 << 20,  # with one fetch in flight per broker, this bounds the backlog in memory
    "max_poll_records": 10_000,
}
_PRODUCER = {
    "batch_size": 512 << 10,  # half of a broker's default limit
    "compression_type": "lz4",  # costs less than it saves the reader, which receives 4 kB at a time
    "linger_ms": 10,
    "max_block_ms": 20_000,
    "retry_backoff_ms": 5,  # slept whenever a transaction follows closely on the last
}
_ADDRESS = re.compile(r"([\w.-]+|\[[\da-fA-F:.]+\])(:(?P<port>\d+))?")

_UNANSWERED = (errors.KafkaTimeoutError, errors.KafkaConnectionError, errors.NodeNotReadyError)
KafkaError = errors.KafkaError
OFFSETS_GONE = (errors.OffsetOutOfRangeError, errors.LogTruncationError)
TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
HOPELESS = (  # trying again cannot help
    errors.AuthorizationError,
    errors.SaslAuthenticationFailedError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidRecordError,
    errors.KafkaConfigurationError,
    errors.UnsupportedVersionError,
)


class Unreachable(UserError):
    """No broker answers. A worker that is already running waits for one."""


class _LastComplaint(logging.Handler):
    """kafka-python logs why a connection failed, and then raises a bare timeout."""

    cause: Exception | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "kafka.net.manager":
            for argument in record.args or ():
                if not isinstance(argument, Exception) or isinstance(argument, errors.KafkaTimeoutError):
                    continue
                # The deadline cuts the last attempt short, which says less than the attempts before it.
                if self.cause is None or not re.search("timed out|timeout", str(argument), re.IGNORECASE):
                    self.cause = argument


_complaint = _LastComplaint()
_log = logging.getLogger("kafka")
_log.addHandler(_complaint)
_log.setLevel(logging.WARNING)  # at DEBUG it prints its settings, passwords included
_log.propagate = False


@dataclass(frozen=True)
class Connection:
    """How to reach a cluster. The caller closes each client; all three are context managers."""

    bootstrap_servers: str
    properties: Mapping[str, Any] = field(default_factory=dict, repr=False)  # from load_properties

    def __post_init__(self) -> None:
        for server in self._servers:
            if not (found := _ADDRESS.fullmatch(server)) or not 0 < int(found["port"] or 1) < 2**16:
                raise SettingError("--bootstrap-servers takes HOST:PORT, or several with commas between them")

    def consumer(self, **settings: Any) -> KafkaConsumer:
        return self._open(KafkaConsumer, _CONSUMER | settings)

    def producer(self, **settings: Any) -> KafkaProducer:
        """An idempotent producer. Its queue has no bound, so flush it, and check what `send` returns."""
        return self._open(KafkaProducer, _PRODUCER | settings)

    def admin(self) -> KafkaAdminClient:
        return self._open(KafkaAdminClient, {})

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the client's errors into one line."""
        try:
            yield
        except errors.KafkaError as error:
            raise self.explain(error) from error

    def explain(self, error: Exception) -> Exception:
        """An error of the client as one that a user can act on, and any other as it is."""
        if not isinstance(error, errors.KafkaError):
            return error
        where = f"Kafka at {self.bootstrap_servers}"
        unanswered = isinstance(error, _UNANSWERED)
        cause = _complaint.cause if unanswered else error
        check_login = "check sasl.mechanism, the user and the password"
        if isinstance(cause, errors.SaslAuthenticationFailedError):
            return UserError(f"{where} refused the login; {check_login}")
        if "SASL" in self.properties.get("security_protocol", "") and "socket disconnected" in str(cause):
            # The client often drops a refusal that arrives together with the end of the connection.
            return Unreachable(f"{where} hung up, as it does when it has refused the login; {check_login}")
        if unanswered:
            detail = f" ({str(cause).replace('KafkaConnectionError: ', '')})" if cause else ""
            return Unreachable(
                f"cannot reach {where}{detail}; check the address, client properties and advertised.listeners"
            )
        is_fenced = "ProducerFencedError" in str(error)  # it is often wrapped
        if is_fenced or isinstance(error, errors.CommitFailedError):
            return UserError("another process has taken over, or the transaction timed out")
        if isinstance(error, errors.InvalidSessionTimeoutError):
            return UserError(
                f"{where} refused the session timeout; set the client property session.timeout.ms"
            )
        return UserError(f"{where}: {error}")

    @property
    def _servers(self) -> list[str]:
        return [server.strip() for server in self.bootstrap_servers.split(",")]

    @cached_property
    def _tls(self) -> ssl.SSLContext | None:
        """Built here so that a bad file is named at once, instead of timing out as a connection."""
        get = self.properties.get
        if "SSL" not in get("security_protocol", ""):
            return None
        path = get("ssl_cafile")
        try:
            context = ssl.create_default_context(cafile=path)
            if path := get("ssl_certfile"):
                context.load_cert_chain(path, get("ssl_keyfile"), get("ssl_password", ""))
        except OSError as error:
            raise SettingError(
                f"cannot load the PEM file {path} ({error.strerror}); check it, its key and its password"
            ) from None
        context.check_hostname = get("ssl_check_hostname", True)
        return context

    def _open(self, client: Any, settings: Mapping[str, Any]) -> Any:
        chosen = {**_COMMON, **settings, **self.properties, "ssl_context": self._tls}
        if chosen.get("compression_type") == "none":
            chosen["compression_type"] = None
        known = {name: value for name, value in chosen.items() if name in client.DEFAULT_CONFIG}
        _complaint.cause = None
        with self.explained():
            return client(bootstrap_servers=self._servers, **known)


def drop(producer: KafkaProducer) -> None:
    """Close without waiting. With a short timeout the client would raise, and leave its thread running."""

    def close() -> None:
        with suppress(errors.KafkaError):
            producer.close(CLOSE_SECONDS)

    Thread(target=close, name="close", daemon=True).start()


def patiently(request: Callable[[], T]) -> T:
    """The admin client retries nothing, though a new topic or coordinator takes a moment to appear."""
    deadline = time.monotonic() + CONNECT_SECONDS
    while time.monotonic() < deadline:
        with suppress(errors.RetriableError):
            return request()
        time.sleep(0.2)
    return request()
