"""`idestream produce` beside loops over kafka-python, in CPU time of the producing process."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial

import msgspec

from benchmarks.frame import Table, cpu_seconds, rate, ratio
from producers.publisher import Destination
from producers.replay import replay
from producers.sources import SourceOptions, open_source
from stream.batch import Batch
from stream.transport.client import Connection
from stream.transport.topics import ensure_topic
from tests.broker.node import Broker

ONE_CORE = False
SIZES = {"json": 50_000, "arrow": 400_000}


def read(size: int) -> Iterator[Batch]:
    return open_source("kdd99", SourceOptions(limit=size)).batches()


def send_all(connection: Connection, topic: str, values: Callable[[], Iterable[bytes]]) -> None:
    with connection.producer() as producer:  # with the same client settings as ours
        for value in values():
            producer.send(topic, value, partition=0)


def tables() -> Iterator[Table]:
    with ExitStack() as stack:
        connection = Connection(os.environ.get("KAFKA_TEST_BROKER") or stack.enter_context(Broker()).address)
        topic = f"bench-{uuid.uuid4().hex[:8]}"
        with connection.admin() as admin:
            ensure_topic(admin, topic, 1, {})
        records = [record for batch in read(SIZES["json"]) for record in batch.table.to_pylist()]
        encoded = list(map(msgspec.json.encode, records))

        def pace(size: int, job: Callable[[], object]) -> float:
            return size / cpu_seconds(job, repeats=2)

        dumps, bare = (
            pace(len(records), partial(send_all, connection, topic, values))
            for values in (lambda: (json.dumps(record).encode() for record in records), lambda: encoded)
        )
        rates = {"A loop of `json.dumps` and `send`": dumps, "Bare `send` of ready bytes": bare}
        for format, size in SIZES.items():
            job = partial(replay, connection=connection, destination=Destination(topic, format=format))
            rates[f"`produce`, {format}"] = pace(size, partial(job, list(read(size))))
            rates[f"`produce`, {format}, reading the gzipped file too"] = pace(size, lambda: job(read(size)))  # noqa: B023
        with connection.admin() as admin:
            admin.delete_topics([topic])
    yield Table(
        "publishing",
        ["KDD'99 to one partition", "Records per CPU-second", "Against the loop", "Against bare `send`"],
        [[name, rate(found), ratio(found, dumps), ratio(found, bare)] for name, found in rates.items()],
    )
