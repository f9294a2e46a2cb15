"""Read a stretch of one partition to its end, outside any group."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from kafka import KafkaConsumer, TopicPartition, errors

if TYPE_CHECKING:
    from kafka.consumer.fetcher import ConsumerRecord

    from idestream_core.transport.client import Connection

STALL_SECONDS = 15  # without progress for this long, the broker counts as lost
POLL_MS = 100
POLL_MESSAGES = 256  # they arrive compressed, so only their number bounds the memory of a poll


def read_range(
    connection: Connection, consumer: KafkaConsumer, partition: TopicPartition, start: int, end: int
) -> Iterator[list[ConsumerRecord]]:
    """The committed messages with offsets from `start` up to `end`. It reassigns `consumer`.

    An empty poll is not the end, and the last offsets may hold no message, so the position decides.
    """
    consumer.assign([partition])
    consumer.seek(partition, start)
    position, moved = start, time.monotonic()
    try:
        while position < end:
            try:
                polled = consumer.poll(POLL_MS, POLL_MESSAGES).get(partition, [])
            except RuntimeError:
                consumer.seek(partition, _past_empty_marker(connection, partition, position, end))
                polled = []
            if messages := [message for message in polled if message.offset < end]:
                yield messages
            if (reached := consumer.position(partition, POLL_MS) or position) > position:
                position, moved = reached, time.monotonic()
            elif time.monotonic() - moved > STALL_SECONDS:
                raise errors.KafkaTimeoutError(f"{partition.topic} stalled at offset {position}")
    finally:
        consumer.unsubscribe()


def _past_empty_marker(connection: Connection, partition: TopicPartition, position: int, end: int) -> int:
    """Compaction leaves empty transaction markers, on which a read_committed poll raises.

    No committed message lies between `position` and that marker, so it is safe to skip to the next
    message of any kind, which a read_uncommitted consumer finds without raising.
    """
    with connection.consumer(isolation_level="read_uncommitted") as scout:
        for messages in read_range(connection, scout, partition, position + 1, end):
            return int(messages[0].offset)
    return end
