"""The compacted topic that maps each partition's clusters to global ones. It is all the state of `merge`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition

from idestream_core.errors import StateError, UserError
from idestream_core.models.clustering.merger import Local
from idestream_core.transport.client import CONNECT_SECONDS, drop
from idestream_core.transport.reading import read_range
from idestream_core.transport.topics import COMPACTED, ensure_topic, topic_settings

if TYPE_CHECKING:
    from idestream_core.transport.client import Connection


class Entry(msgspec.Struct):
    """Its key is `PARTITION/CLUSTER`, and the last entry for a key holds."""

    partition: int
    cluster: int
    global_cluster: int
    next_id: int  # compaction may remove the last mention of an id, which must still not be issued again


class ClusterMap:
    def __init__(
        self, connection: Connection, admin: KafkaAdminClient, consumer: KafkaConsumer, topic: str
    ) -> None:
        ensure_topic(admin, topic, 1, COMPACTED, "Read", "Write", "DescribeConfigs")
        if (policy := topic_settings(admin, topic)["cleanup.policy"]) != "compact":
            raise UserError(
                f"{topic} has cleanup.policy={policy}, which would lose the map; set it to compact"
            )
        self._connection, self._consumer = connection, consumer
        self._partition = TopicPartition(topic, 0)
        self._end = 0

    def read(self) -> tuple[dict[Local, int], int]:
        """The map, and the least global id never issued."""
        start = self._consumer.beginning_offsets([self._partition])[self._partition]
        self._end = self._find_end()
        ids, next_id = {}, 0
        for messages in read_range(self._connection, self._consumer, self._partition, start, self._end):
            for message in (message for message in messages if message.value is not None):
                try:
                    entry = msgspec.json.decode(message.value, type=Entry)
                except msgspec.DecodeError:
                    raise StateError(
                        f"{message.topic} holds something other than a map of clusters at offset "
                        f"{message.offset}; name another topic with --clusters-topic"
                    ) from None
                ids[Local(entry.partition, entry.cluster)] = entry.global_cluster
                next_id = max(next_id, entry.next_id)
        return ids, next_id

    def is_current(self) -> bool:
        """False if something else has written to the topic, such as a second `merge`."""
        return self._find_end() == self._end

    def write(self, changes: Mapping[Local, int], next_id: int) -> None:
        producer = self._connection.producer()  # changes are rare, so none is kept open
        try:
            receipts = [
                producer.send(
                    self._partition.topic,
                    msgspec.json.encode(Entry(*local, cluster, next_id)),
                    b"%d/%d" % local,
                    partition=0,
                )
                for local, cluster in sorted(changes.items())
            ]
            for receipt in receipts:
                receipt.get(CONNECT_SECONDS)
        finally:
            drop(producer)
        self._end += len(changes)

    def _find_end(self) -> int:
        return int(self._consumer.end_offsets([self._partition])[self._partition])
