"""Write records to a topic, and know of each that the broker has it."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from idestream_core.data.names import find_column
from idestream_core.data.records import MAX_RECORD_BYTES
from idestream_core.errors import SettingError, UserError
from idestream_core.transport.clients.failures import KafkaFailure, TooLarge
from idestream_core.transport.encoding import encode_records
from idestream_core.transport.topics import ensure_topic
from idestream_core.transport.wire import Format, Outgoing

if TYPE_CHECKING:
    import pyarrow as pa

    from idestream_core.transport.client import Connection
    from idestream_core.transport.clients.interface import Producer, Topic

PATIENCE_SECONDS = 25  # a broker restarts within this; a longer silence ends the run
QUEUE_BYTES = 16 << 20  # sent but not acknowledged; the client's own queue has no bound
QUEUE_SECONDS = 1  # so that a slow replay also learns of a refusal soon
_MESSAGE_OVERHEAD = 500  # bytes that the client holds for each message beside its value
_CHUNK_RECORDS = {"json": 2_000, "arrow": 50_000}  # encoded at once; an Arrow chunk is shared among its keys
_CHUNK_BYTES = 8 << 20
LARGEST_MESSAGE = MAX_RECORD_BYTES + (1 << 20)


class Destination(NamedTuple):
    topic: str
    partitions: int | None = None  # None: as many as it has, or one if it is new
    format: Format = "json"
    key: str | None = None  # a column


class Publisher:
    """Records with a key go to the partition that Kafka's Java client would choose; the rest take turns."""

    def __init__(self, producer: Producer, topic: Topic, format: Format, key: str | None) -> None:
        self.topic = topic
        self.acknowledged = 0
        self._producer = producer
        self._format = format
        self._key = key
        self._turn = 0
        self._partition_of = lru_cache(2**16)(self._hashed)
        self._queued_records = self._queued_bytes = 0
        self._flush_at = time.monotonic() + QUEUE_SECONDS

    def send(self, table: pa.Table) -> None:
        """Queue the records, waiting while the queue is full."""
        fitting = table.num_rows * _CHUNK_BYTES // max(table.nbytes, 1)
        step = max(1, min(_CHUNK_RECORDS[self._format], fitting))
        for start in range(0, table.num_rows, step):
            self._send_chunk(table.slice(start, step))
            self.check()

    def check(self) -> None:
        """Raise if the broker has refused a record, or has been silent for too long."""
        if self._queued_bytes > QUEUE_BYTES or time.monotonic() > self._flush_at:
            self.finish()

    def finish(self) -> None:
        """Wait until the broker has every record."""
        self._producer.flush(PATIENCE_SECONDS)
        self.acknowledged += self._queued_records
        self._queued_records = self._queued_bytes = 0
        self._flush_at = time.monotonic() + QUEUE_SECONDS

    def _send_chunk(self, table: pa.Table) -> None:
        column = self._key and find_column(table.column_names, self._key)
        messages = encode_records(table, self._format, table[column] if column else None)
        for partition, own in self._by_partition(messages, keyed=bool(column)).items():
            self._producer.send(self.topic.name, partition, own)
        self._queued_records += table.num_rows
        self._queued_bytes += sum(map(len, map(itemgetter(1), messages))) + _MESSAGE_OVERHEAD * len(messages)

    def _by_partition(self, messages: list[Outgoing], keyed: bool) -> dict[int, list[Outgoing]]:
        count, by_partition = self.topic.partitions, defaultdict[int, list[Outgoing]](list)
        if keyed and count > 1:
            for message in messages:
                self._turn += message.key is None
                partition = self._turn % count if message.key is None else self._partition_of(message.key)
                by_partition[partition].append(message)
        else:
            for step in range(min(count, len(messages))):
                by_partition[(self._turn + step) % count] = messages[step::count]
            self._turn += len(messages)
        return by_partition

    def _hashed(self, key: bytes) -> int:
        from kafka.partitioner import murmur2

        return int(murmur2(key) & 0x7FFFFFFF) % self.topic.partitions


@contextmanager
def open_publisher(connection: Connection, destination: Destination) -> Iterator[Publisher]:
    """A publisher for a topic, which is created if need be. A failure says how far the topic is complete."""
    name, partitions, format, key = destination
    with connection.admin() as admin:
        topic = ensure_topic(
            admin, name, partitions or 1, {"max.message.bytes": str(LARGEST_MESSAGE)}, "Write"
        )
    if partitions not in (None, topic.partitions):
        raise SettingError(
            f"topic {name} exists with {topic.partitions} partitions, not {partitions}; "
            "leave out --partitions, or name a new topic"
        )
    with connection.producer(LARGEST_MESSAGE) as producer:
        publisher = Publisher(producer, topic, format, key)
        try:
            try:
                yield publisher
            except (UserError, OSError) as error:
                if not isinstance(error, KafkaFailure):
                    publisher.finish()  # the source broke off; what it gave until then still counts
                raise
            publisher.finish()
        except KafkaFailure as error:
            too_large = f"a record is too large for topic {name}; see its max.message.bytes"
            raise UserError(
                f"{too_large if isinstance(error, TooLarge) else error}. "
                f"The first {publisher.acknowledged:,} records are written, and later ones may be"
            ) from error
