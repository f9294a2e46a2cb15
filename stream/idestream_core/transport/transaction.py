"""Write partitions' results, their state and their next offsets in one transaction."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from queue import SimpleQueue
from threading import Thread
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec.structs import replace

from idestream_core.errors import UserError
from idestream_core.transport.client import Connection, close_clients
from idestream_core.transport.clients.failures import Denied, MissingAcl, Retriable, TooLarge
from idestream_core.transport.clients.interface import TRANSACTION_SECONDS, Offset, Producer

if TYPE_CHECKING:
    from idestream_core.transport.checkpoints import CommitMetadata, Entry
    from idestream_core.transport.layout import Layout
    from idestream_core.transport.wire import Message

T = TypeVar("T")

FLUSH_BYTES = 8 << 20  # the client's queue has no bound, and would hold a second copy of a large state


class PartitionWrites(NamedTuple):
    """What one partition puts into a transaction."""

    messages: Mapping[str, list[Message]]  # by topic
    state: list[Entry]  # for the checkpoint topic; it is emptied as it is sent
    offset: int
    metadata: CommitMetadata


def writer_name(member_id: str) -> str:
    """Every member can tell every other's, and so fence one that has left a transaction open."""
    return hashlib.sha256(member_id.encode()).hexdigest()[:16]


class Writer:
    """A transactional producer. Its first call fences the last one of its name, and settles what that left.

    The clients can wait for ever when a broker is away, so the calls run in a thread that can be left.
    Close it after any failure: kafka-python would send refused offsets again with the next transaction.
    """

    def __init__(self, connection: Connection, layout: Layout, name: str, largest_message: int) -> None:
        self.name = name
        self.last_progress = time.monotonic()  # when a call last got ahead
        self._connection, self._layout, self._largest_message = connection, layout, largest_message
        self._producer: Producer | None = None
        self._closed = False
        # With a new thread for each call, each of malloc's arenas would come to keep a transaction's memory.
        self._calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        Thread(target=self._make_calls, name="transaction", daemon=True).start()

    def fence(self) -> Future[Producer]:
        return self._start(self._open)

    def commit(
        self,
        writes: Mapping[int, PartitionWrites],
        group_metadata: object | None,
        check: Callable[[], None] = lambda: None,
    ) -> Future[dict[int, int]]:
        """The result is each partition's last offset in the checkpoint topic. `check` may still refuse."""
        return self._start(lambda: self._commit(writes, group_metadata, check))

    def _commit(
        self, writes: Mapping[int, PartitionWrites], group_metadata: object | None, check: Callable[[], None]
    ) -> dict[int, int]:
        """The state is in its topic before Kafka checks `group_metadata`. So a new owner, who reads that
        topic to its end, waits for the outcome of any transaction that can still commit."""
        producer, layout = self._open(), self._layout
        written: dict[int, int] = {}
        with self._naming_sizes():
            producer.begin()
            for partition, own in writes.items():
                for topic, messages in own.messages.items():
                    if messages:
                        producer.send(topic, partition, messages)
            queued = 0
            for partition, own in writes.items():
                own.state.reverse()
                while own.state:
                    key, value = own.state.pop()
                    producer.send(layout.checkpoints, partition, [(key, value, [])], track=not own.state)
                    if (queued := queued + len(value or b"")) > FLUSH_BYTES:
                        written, queued = written | self._flush(producer), 0
            written |= self._flush(producer)
            check()
            offsets = {
                partition: Offset(own.offset, replace(own.metadata, writer=self.name).encode())
                for partition, own in writes.items()
            }
            producer.commit(layout.group, layout.topic, offsets, group_metadata)
        return written

    def _flush(self, producer: Producer) -> dict[int, int]:
        written = producer.flush(TRANSACTION_SECONDS)
        self.last_progress = time.monotonic()
        return written

    def _open(self) -> Producer:
        if self._producer is None and not self._closed:
            transactional_id = self._layout.transactional_id(self.name)
            try:
                self._producer = self._connection.clients.producer(self._largest_message, transactional_id)
            except Denied:
                prefix = self._layout.transactional_id("")
                raise MissingAcl("Write", "transactional ids with the prefix", prefix) from None
            self.last_progress = time.monotonic()
        if self._closed or self._producer is None:
            self.close()
            raise Retriable("the transaction was given up")
        return self._producer

    @contextmanager
    def _naming_sizes(self) -> Iterator[None]:
        try:
            yield
        except TooLarge:
            raise UserError(
                f"a message is too large for {self._layout.assignments} or another topic of the group, "
                "so nothing was committed; raise the topic's max.message.bytes and the client property "
                "max.request.size"
            ) from None

    def _start(self, call: Callable[[], T]) -> Future[T]:
        outcome: Future[T] = Future()
        self.last_progress = time.monotonic()

        def finish() -> None:
            try:
                outcome.set_result(call())
            except Exception as error:
                outcome.set_exception(error)

        if self._closed:
            finish()
        else:
            self._calls.put(finish)
        return outcome

    def _make_calls(self) -> None:
        while call := self._calls.get():
            call()
            del call  # which holds the transaction's messages

    def close(self) -> None:
        producer, self._producer, self._closed = self._producer, None, True
        self._calls.put(None)
        close_clients(producer)
