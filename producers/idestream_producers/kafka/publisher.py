"""Write records to a topic, and know of each that the broker has it."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple

from kafka import KafkaProducer, errors
from kafka.partitioner import murmur2

from idestream_core.data.names import find_column
from idestream_core.data.records import MAX_RECORD_BYTES
from idestream_core.errors import SettingError, UserError
from idestream_core.transport.client import TOO_LARGE, drop
from idestream_core.transport.encoding import encode_records
from idestream_core.transport.sending import send_all
from idestream_core.transport.topics import Topic, ensure_topic
from idestream_core.transport.wire import Format

if TYPE_CHECKING:
    import pyarrow as pa

    from idestream_core.transport.client import Connection

PATIENCE_SECONDS = 25  # a broker restarts within this; a longer silence ends the run
QUEUE_BYTES = 16 << 20  # sent but not acknowledged; the client's own queue has no bound
_MESSAGE_OVERHEAD = 500  # bytes that the client holds for each message beside its value
_CHUNK_RECORDS = {"json": 2_000, "arrow": 50_000}  # encoded at once; an Arrow chunk is shared among its keys
_CHUNK_BYTES = 8 << 20
_LARGEST_MESSAGE = MAX_RECORD_BYTES + (1 << 20)
CLIENT_SETTINGS = {"max_request_size": _LARGEST_MESSAGE}


class Destination(NamedTuple):
    topic: str
    partitions: int | None = None  # None: as many as it has, or one if it is new
    format: Format = "json"
    key: str | None = None  # a column


class _Chunk(NamedTuple):
    receipts: list[Any]
    records: int
    size: int
    deadline: float


class Publisher:
    """Records with a key go to the partition that Kafka's Java client would choose; the rest take turns."""

    def __init__(self, producer: KafkaProducer, topic: Topic, format: Format, key: str | None) -> None:
        self.topic = topic
        self.acknowledged = 0
        self._producer = producer
        self._format = format
        self._key = key
        self._turns = cycle(range(topic.partitions))
        self._partition_of = lru_cache(2**16)(lambda key: (murmur2(key) & 0x7FFFFFFF) % topic.partitions)
        self._queue: deque[_Chunk] = deque()

    def send(self, table: pa.Table) -> None:
        """Queue the records, waiting while the queue is full."""
        fitting = table.num_rows * _CHUNK_BYTES // max(table.nbytes, 1)
        step = max(1, min(_CHUNK_RECORDS[self._format], fitting))
        for start in range(0, table.num_rows, step):
            self._send_chunk(table.slice(start, step))
            self.check()

    def check(self) -> None:
        """Raise if the broker has refused a record, or has been silent for too long."""
        self._collect(QUEUE_BYTES)

    def finish(self) -> None:
        """Wait until the broker has every record."""
        self._collect(0)

    def _send_chunk(self, table: pa.Table) -> None:
        column = self._key and find_column(table.column_names, self._key)
        messages = encode_records(table, self._format, table[column] if column else None)
        partitions = (next(self._turns) if key is None else self._partition_of(key) for key, _, _ in messages)
        receipts = send_all(self._producer, self.topic.name, partitions, messages)
        size = sum(len(message.value) for message in messages) + _MESSAGE_OVERHEAD * len(messages)
        self._queue.append(_Chunk(receipts, table.num_rows, size, time.monotonic() + PATIENCE_SECONDS))

    def _collect(self, allowed_bytes: int) -> None:
        """Check the receipts that are in, and wait for those that are overdue or take too much room."""
        while self._queue:
            chunk = self._queue[0]
            room = sum(queued.size for queued in self._queue) <= allowed_bytes
            if room and not chunk.receipts[-1].is_done and time.monotonic() < chunk.deadline:
                return
            for receipt in chunk.receipts:
                if not receipt.succeeded():
                    receipt.get(max(chunk.deadline - time.monotonic(), 1))
            self.acknowledged += self._queue.popleft().records


@contextmanager
def open_publisher(connection: Connection, destination: Destination) -> Iterator[Publisher]:
    """A publisher for a topic, which is created if need be. A failure says how far the topic is complete."""
    name, partitions, format, key = destination
    with connection.explained(), connection.admin() as admin:
        topic = ensure_topic(
            admin, name, partitions or 1, {"max.message.bytes": str(_LARGEST_MESSAGE)}, "Write"
        )
    if partitions not in (None, topic.partitions):
        raise SettingError(
            f"topic {name} exists with {topic.partitions} partitions, not {partitions}; "
            "leave out --partitions, or name a new topic"
        )
    producer = connection.producer(**CLIENT_SETTINGS)
    publisher = Publisher(producer, topic, format, key)
    try:
        try:
            yield publisher
        except (UserError, OSError):  # the source broke off; what it gave until then still counts
            publisher.finish()
            raise
        publisher.finish()
    except errors.KafkaError as error:
        cause = (
            f"a record is too large for topic {name}; see its max.message.bytes"
            if isinstance(error, TOO_LARGE)
            else connection.explain(error)
        )
        raise UserError(
            f"{cause}. The first {publisher.acknowledged:,} records are written, and later ones may be"
        ) from error
    finally:
        drop(producer)
