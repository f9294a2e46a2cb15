"""`idestream produce` beside loops over confluent-kafka, in CPU time of the producing process."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
from confluent_kafka import Producer

from benchmarks._cluster import cluster
from benchmarks.frame import Table, cpu_seconds, rate, ratio
from idestream_core.data.batch import Batch
from idestream_core.transport.client import Connection
from idestream_core.transport.topics import ensure_topic
from idestream_producers.kafka.publisher import Destination
from idestream_producers.kafka.replay import replay
from idestream_producers.sources import SourceOptions, open_source

ONE_CORE = False
SIZE, SLOW_SIZE = 200_000, 30_000


def read(size: int) -> list[Batch]:
    return list(open_source("kdd99", SourceOptions(limit=size)).batches())


def as_dicts(batches: list[Batch]) -> list[dict[str, object]]:
    return [record for batch in batches for record in batch.table.to_pylist()]


def measure(connection: Connection, topic: str) -> Table:
    def send_all(values: Iterable[bytes]) -> None:
        settings = {"enable.idempotence": True, "compression.type": "lz4", "queue.buffering.max.messages": 0}
        producer = Producer({"bootstrap.servers": connection.bootstrap_servers, **settings})
        for value in values:
            producer.produce(topic, value, None, 0)
        producer.flush()

    def loop(records: list[dict[str, object]]) -> None:
        send_all(json.dumps(record).encode() for record in records)

    def paces(size: int, prepare: Callable[[int], Any], send: Callable[[Any], object]) -> tuple[float, float]:
        ready = prepare(size)
        sending = cpu_seconds(lambda: send(ready), repeats=2)
        return size / sending, size / (sending + cpu_seconds(lambda: prepare(size), repeats=1))

    theirs = paces(SLOW_SIZE, lambda size: as_dicts(read(size)), loop)
    encoded = list(map(msgspec.json.encode, as_dicts(read(SLOW_SIZE)))) * (SIZE // SLOW_SIZE)
    bare = len(encoded) / cpu_seconds(lambda: send_all(encoded), repeats=2)
    rows = [["A loop of `json.dumps` and `produce`", *map(rate, theirs), ratio(theirs[0], bare)]]
    for options, size, library, format in (
        ("--format json", SIZE, "confluent", "json"),
        ("--format arrow", SIZE, "confluent", "arrow"),
        ("--client kafka-python", SLOW_SIZE, "kafka-python", "json"),
    ):
        where = {
            "connection": replace(connection, library=library),
            "destination": Destination(topic, None, format),
        }
        ours = paces(size, read, partial(replay, **where))
        cells = [f"{rate(one)} ({ratio(one, other)})" for one, other in zip(ours, theirs, strict=True)]
        rows.append([f"`produce {options}`", *cells, ratio(ours[0], bare)])
    header = ["KDD'99, records per CPU-second", "From memory", "From the file", "From memory, against bare"]
    return Table("publishing", header, [*rows, ["Bare `produce` of ready bytes", rate(bare), None, None]])


def tables() -> Iterator[Table]:
    with cluster() as kafka, kafka.connection.admin() as admin:
        yield measure(kafka.connection, ensure_topic(admin, kafka.name(), 1, {}).name)
