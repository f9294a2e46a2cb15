"""Write a partition's results and its next offset in one transaction."""

from __future__ import annotations

import time
from collections.abc import Iterable
from concurrent.futures import Future
from itertools import accumulate, repeat, takewhile
from threading import Thread
from typing import TYPE_CHECKING, Any

from kafka import ConsumerGroupMetadata, OffsetAndMetadata, TopicPartition, errors

from idestream_core.errors import UserError
from idestream_core.transport.client import TOO_LARGE, drop
from idestream_core.transport.sending import Message, send_all
from idestream_core.transport.topics import MissingAcl

if TYPE_CHECKING:
    from idestream_core.transport.checkpoints import Entry
    from idestream_core.transport.client import Connection

FLUSH_BYTES = 8 << 20  # the client's queue has no bound, and would hold a second copy of a large state
TRANSACTION_SECONDS = 60  # the longest that a dead worker holds up readers, if none takes over


class Writer:
    """A transactional producer. Creating it fences the last one with its id, and settles what that one left.

    Close it after any error: kafka-python would send refused offsets again with the next transaction.
    """

    def __init__(self, connection: Connection, transactional_id: str, largest_message: int) -> None:
        self._producer = connection.producer(
            transactional_id=transactional_id,
            transaction_timeout_ms=TRANSACTION_SECONDS * 1000,
            batch_size=largest_message // 2,
            linger_ms=1000,  # a commit flushes
        )
        self.heard = time.monotonic()  # when a commit last got ahead
        self._sent: list[tuple[str, list[Any]]] = []
        try:
            self._producer.init_transactions()
        except BaseException as error:
            self.close()
            if isinstance(error, errors.TransactionalIdAuthorizationFailedError):
                raise MissingAcl("Write", "transactional id", transactional_id) from None
            raise

    def begin(self) -> None:
        self._producer.begin_transaction()

    def send(self, topic: str, partition: int, messages: Iterable[Message]) -> None:
        try:
            receipts = send_all(self._producer, topic, repeat(partition), messages)
        except TOO_LARGE:
            raise _too_large(topic) from None
        self._sent.append((topic, receipts))

    def commit(
        self,
        topic: str,
        state: list[Entry],
        source: TopicPartition,
        offset: int,
        note: str,
        member: ConsumerGroupMetadata | str,
    ) -> Future[int]:
        """Start to write `state`, which is emptied, and to commit. The result is its last message's offset.

        The client's calls wait for ever when the broker is away, so they run in a thread that can be left.
        """
        outcome: Future[int] = Future()
        self.heard = time.monotonic()

        def finish() -> None:
            try:
                while state:
                    self.send(topic, source.partition, _take_some(state))
                    last = self._flush()
                self._producer.send_offsets_to_transaction({source: OffsetAndMetadata(offset, note)}, member)
                self._producer.commit_transaction()
                outcome.set_result(last)
            except Exception as error:
                outcome.set_exception(error)

        Thread(target=finish, name="commit", daemon=True).start()
        return outcome

    def _flush(self) -> int:
        """The client can report success for a commit whose messages were refused, so look at each first."""
        self._producer.flush()
        sent, self._sent = self._sent, []
        for topic, receipts in sent:
            _check(topic, receipts)
        self.heard = time.monotonic()
        return int(sent[-1][1][-1].value.offset)

    def close(self) -> None:
        drop(self._producer)


def _take_some(state: list[Entry]) -> list[Message]:
    sizes = accumulate(len(value or b"") for _, value in state)
    count = 1 + sum(1 for _ in takewhile(lambda size: size < FLUSH_BYTES, sizes))
    taken, state[:count] = state[:count], []
    return [(key, value, []) for key, value in taken]


def _check(topic: str, receipts: list[Any]) -> None:
    for receipt in receipts:
        if receipt.value is None:
            if isinstance(receipt.exception, TOO_LARGE):
                raise _too_large(topic)
            raise receipt.exception or errors.KafkaError(f"a message to {topic} was not acknowledged")


def _too_large(topic: str) -> UserError:
    return UserError(
        f"a message is too large for {topic}, so nothing was committed; "
        "raise that topic's max.message.bytes and the client property max.request.size"
    )
