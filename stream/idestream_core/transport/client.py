"""How to reach a cluster, and with which client library."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from threading import Thread
from typing import Literal, TypeVar

from idestream_core.errors import SettingError
from idestream_core.extras import needs_extra
from idestream_core.transport.clients import aws
from idestream_core.transport.clients.failures import KafkaFailure, Retriable, Unreachable
from idestream_core.transport.clients.interface import (
    CONNECT_SECONDS,
    Admin,
    Client,
    Clients,
    Producer,
    Reader,
)
from idestream_core.transport.properties import REGISTRY_PREFIX

T = TypeVar("T")
C = TypeVar("C", bound=Client)
Library = Literal["kafka-python", "confluent"]

LARGEST_MESSAGE = 1 << 20  # the brokers' default limit
CLOSE_SECONDS = 2
RANGE_WAIT_MS = 5  # a reader of ranges goes from partition to partition, and each waits for the last fetch
_ADDRESS = re.compile(r"([\w.-]+|\[[\da-fA-F:.]+\])(:(?P<port>\d+))?")


@dataclass(frozen=True)
class Connection:
    """Without a `library`, confluent-kafka is used if it is installed."""

    bootstrap_servers: str
    properties: Mapping[str, str] = field(default_factory=dict, repr=False)  # from load_properties
    library: Library | None = None

    def __post_init__(self) -> None:
        for server in self._servers:
            if not (found := _ADDRESS.fullmatch(server)) or not 0 < int(found["port"] or 1) < 2**16:
                raise SettingError("--bootstrap-servers takes HOST:PORT, or several with commas between them")

    @cached_property
    def clients(self) -> Clients:
        servers, tokens = ",".join(self._servers), None
        own = {
            name: value
            for name, value in self.properties.items()
            if not name.startswith(("aws.", REGISTRY_PREFIX))
        }
        if own.get("sasl.mechanism") == aws.MECHANISM:
            own["sasl.mechanism"], tokens = "OAUTHBEARER", aws.iam_tokens(servers, self.properties)
            tokens()  # missing credentials are named here, and not as a failed connection
        if self.library == "confluent" or (self.library is None and find_spec("confluent_kafka")):
            with needs_extra("fast"):
                from idestream_core.transport.clients import confluent
            return confluent.Clients(servers, own, tokens)
        from idestream_core.transport.clients import kafka_python

        return kafka_python.Clients(servers, own, tokens)

    @contextmanager
    def admin(self) -> Iterator[Admin]:
        yield from _closing(self.clients.admin())

    @contextmanager
    def reader(self, topic: str) -> Iterator[Reader]:
        yield from _closing(self.clients.reader(topic, RANGE_WAIT_MS))

    @contextmanager
    def producer(self, largest_message: int = LARGEST_MESSAGE) -> Iterator[Producer]:
        yield from _closing(self.clients.producer(largest_message, None))

    @property
    def _servers(self) -> list[str]:
        return [server.strip() for server in self.bootstrap_servers.split(",")]


def _closing(client: C) -> Iterator[C]:
    try:
        yield client
    finally:
        close_clients(client)


def close_clients(*clients: Client | None) -> None:
    """Close clients, without waiting long for a broker that is away."""

    def close(client: Client) -> None:
        with suppress(KafkaFailure):
            client.close()

    threads = [Thread(target=close, args=[client], name="close", daemon=True) for client in clients if client]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + CLOSE_SECONDS
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))


def with_retries(request: Callable[[], T], between: Callable[[], None] = lambda: None) -> T:
    """A new topic or coordinator takes a moment to appear."""
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            return request()
        except Retriable as failure:
            if isinstance(failure, Unreachable) or time.monotonic() > deadline:
                raise
        between()
        time.sleep(0.1)
