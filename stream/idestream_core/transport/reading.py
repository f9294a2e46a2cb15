"""Read a stretch of one partition to its end, or gather from many what has come."""

from __future__ import annotations

import time
from collections.abc import Iterator

from idestream_core.transport.clients.failures import KafkaFailure, Stalled
from idestream_core.transport.clients.interface import Reader
from idestream_core.transport.wire import Messages

STALL_SECONDS = 12  # without progress for this long, a client counts as lost; an election takes less
POLL_SECONDS = 0.1
LINGER_SECONDS = 0.02  # a trickle is gathered for this long, since a commit costs as much as 100 messages
GATHER_BYTES = 8 << 20  # as they arrive, however many are asked for
FIRST_POLL_MESSAGES = 16  # until their size is known
POLL_MESSAGES = 2000  # they arrive compressed, so only their number bounds the memory of a poll
RANGE_MESSAGES = 10_000


class Gatherer:
    """Polls until it has enough messages or bytes, or nothing more comes."""

    def __init__(self, reader: Reader, linger: float = LINGER_SECONDS) -> None:
        self.reader = reader
        self.is_drained = True  # the last gathering took all that had come
        self._linger = linger
        self._poll_messages = FIRST_POLL_MESSAGES
        self._failure: KafkaFailure | None = None  # raised once the messages before it are taken

    def gather(self, most: int) -> dict[int, Messages]:
        """Up to `most` messages in all, for each partition that has moved."""
        if self._failure:
            raise self._failure
        gathered: dict[int, Messages] = {}
        count = size = 0
        deadline, seconds = None, POLL_SECONDS
        self.is_drained = False
        while count < most and size < GATHER_BYTES:
            try:
                polled = self.reader.poll(min(self._poll_messages, most - count), seconds)
            except KafkaFailure as failure:
                self._failure = failure
                break
            if not polled:
                self.is_drained = True
                break
            arrived, arrived_size = sum(map(len, polled.values())), sum(one.size for one in polled.values())
            for partition, messages in polled.items():
                if (earlier := gathered.setdefault(partition, messages)) is not messages:
                    earlier.extend(messages)
            count, size = count + arrived, size + arrived_size
            if arrived:
                fitting = GATHER_BYTES // 4 * arrived // max(arrived_size, 1)
                self._poll_messages = max(1, min(fitting, POLL_MESSAGES))
            deadline = deadline or time.monotonic() + self._linger
            seconds = max(0, deadline - time.monotonic())
        return gathered


def read_range(reader: Reader, partition: int, start: int, end: int) -> Iterator[Messages]:
    """The committed messages with offsets from `start` up to `end`.

    An empty poll is not the end, and the last offsets may hold no message, so the position decides.
    """
    if start >= end:
        return
    reader.read_from(partition, start)
    gatherer, position, moved = Gatherer(reader, linger=0), start, time.monotonic()
    try:
        while position < end:
            if (found := gatherer.gather(RANGE_MESSAGES).get(partition)) is not None:
                if messages := found.before(end):
                    yield messages
                position, moved = found.end, time.monotonic()
            elif time.monotonic() - moved > STALL_SECONDS:
                raise Stalled(partition, position)
    finally:
        reader.stop(partition)
