"""Be a member of a consumer group, and gather the messages for one round of transactions."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping
from threading import Event
from typing import TYPE_CHECKING

from kafka import ConsumerGroupMetadata, ConsumerRebalanceListener, TopicPartition
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.structs import MemberState

from idestream_core.transport.group import PROTOCOL
from idestream_core.transport.reading import POLL_MESSAGES, POLL_MS

if TYPE_CHECKING:
    from kafka.consumer.fetcher import ConsumerRecord

    from idestream_core.transport.client import Connection
    from idestream_core.transport.layout import Layout

SESSION_MS = 6000  # the least that brokers allow by default; a dead worker's partitions wait this long
HEARTBEAT_MS = 1000
METADATA_MS = 5000  # added partitions are noticed within this time
JOIN_SECONDS = 3  # the client discards a join that ends between two polls, so it is polled without a break
LINGER_SECONDS = 0.02  # a trickle is gathered for this long, since a commit costs as much as 100 messages
GATHER_BYTES = 8 << 20  # as they arrive, however many are asked for
FIRST_POLL_MESSAGES = 16  # until their size is known
LEAVE_MS = 2000


class _Assignor(StickyPartitionAssignor):  # type: ignore[misc]
    name = PROTOCOL


class Member(ConsumerRebalanceListener):  # type: ignore[misc]
    """After each rebalance, all partitions stay paused until `read_from` says where they go on."""

    def __init__(self, connection: Connection, layout: Layout) -> None:
        self._topic = layout.topic
        self._rebalanced = Event()
        self._poll_messages = FIRST_POLL_MESSAGES
        self._consumer = connection.consumer(
            group_id=layout.group,
            session_timeout_ms=SESSION_MS,
            heartbeat_interval_ms=HEARTBEAT_MS,
            metadata_max_age_ms=METADATA_MS,
            partition_assignment_strategy=[_Assignor],
        )
        self._consumer.subscribe([layout.topic], listener=self)
        # This loads the topic's metadata, without which a leader would assign no partition at first.
        self._consumer.beginning_offsets([TopicPartition(layout.topic, 0)])

    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        """Nothing is left to commit: no transaction stays open across a poll."""

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        """This runs on the client's I/O thread, where anything slow would hold up the heartbeats."""
        self._consumer.pause(*assigned)
        for source in assigned:
            self._consumer.seek(source, 0)  # a partition without a position makes a poll raise
        self._rebalanced.set()

    @property
    def identity(self) -> ConsumerGroupMetadata:
        return self._consumer.group_metadata()

    @property
    def joined(self) -> bool:
        return bool(self.identity.state == MemberState.STABLE)

    @property
    def partitions(self) -> set[int]:
        return {source.partition for source in self._consumer.assignment()}

    def was_rebalanced(self) -> bool:
        """True once after each rebalance."""
        if rebalanced := self._rebalanced.is_set():
            self._rebalanced.clear()
        return rebalanced

    def read_from(self, offsets: Mapping[int, int | None]) -> None:
        """Go on at these offsets. None pauses a partition."""
        for partition in self.partitions & offsets.keys():
            source = TopicPartition(self._topic, partition)
            if (offset := offsets[partition]) is None:
                self._consumer.pause(source)
            else:
                self._consumer.seek(source, offset)
                self._consumer.resume(source)

    def position(self, partition: int) -> int | None:
        """The next offset. It moves past transaction markers too, which hold no message."""
        position: int | None = self._consumer.position(TopicPartition(self._topic, partition), 0)
        return position

    def high_watermark(self, partition: int) -> int | None:
        offset: int | None = self._consumer.highwater(TopicPartition(self._topic, partition))
        return offset

    def gather(self, most: int) -> dict[int, list[ConsumerRecord]] | None:
        """Up to `most` messages in all, by partition. None during a rebalance: then call `read_from`."""
        gathered: dict[int, list[ConsumerRecord]] = defaultdict(list)
        count = size = 0
        deadline = None
        wait_ms = POLL_MS
        while count < most and size < GATHER_BYTES:
            wanted = min(self._poll_messages, most - count)
            polled = self._consumer.poll(wait_ms, wanted)
            if self._rebalanced.is_set() or not self.joined:
                self._join()
                return None
            arrived = arrived_size = 0
            for source, messages in polled.items():
                gathered[source.partition] += messages
                arrived += len(messages)
                arrived_size += sum([m.serialized_value_size + m.serialized_key_size for m in messages])
            if not arrived:
                break
            count, size = count + arrived, size + arrived_size
            fitting = GATHER_BYTES // 4 * arrived // max(arrived_size, 1)
            self._poll_messages = max(1, min(fitting, POLL_MESSAGES))
            deadline = deadline or time.monotonic() + LINGER_SECONDS
            wait_ms = max(0, int(1000 * (deadline - time.monotonic())))
        return gathered

    def _join(self) -> None:
        deadline = time.monotonic() + JOIN_SECONDS
        while not self.joined and time.monotonic() < deadline:
            self._consumer.poll(POLL_MS)

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=LEAVE_MS)
