"""The compacted topic that maps each partition's clusters to global ones. It is all the state of `merge`."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from idestream_core.errors import StateError, UserError
from idestream_core.models.clustering.merger import Local
from idestream_core.transport.client import Connection, with_retries
from idestream_core.transport.clients.interface import REQUEST_SECONDS, Admin
from idestream_core.transport.reading import read_range
from idestream_core.transport.topics import COMPACTED, ensure_topic
from idestream_core.transport.wire import Message


class Entry(msgspec.Struct):
    """Its key is `PARTITION/CLUSTER`, and the last entry for a key holds."""

    partition: int
    cluster: int
    global_cluster: int
    next_id: int  # compaction may remove the last mention of an id, which must still not be issued again


class ClusterMap:
    def __init__(self, connection: Connection, admin: Admin, topic: str) -> None:
        ensure_topic(admin, topic, 1, COMPACTED, "Read", "Write", "DescribeConfigs")
        if (policy := with_retries(lambda: admin.topic_settings(topic))["cleanup.policy"]) != "compact":
            raise UserError(
                f"{topic} has cleanup.policy={policy}, which would lose the map; set it to compact"
            )
        self._connection, self._admin, self._topic = connection, admin, topic
        self._end = 0

    def read(self) -> tuple[dict[Local, int], int]:
        """The map, and the least global id never issued."""
        start = with_retries(lambda: self._admin.offsets(self._topic, [0], "earliest"))[0]
        self._end = self._find_end()
        ids, next_id = {}, 0
        with self._connection.reader(self._topic) as reader:
            for messages in read_range(reader, 0, start, self._end):
                for value, offset in zip(messages.values, messages.offsets, strict=True):
                    if value is not None:
                        entry = self._decode(value, offset)
                        ids[Local(entry.partition, entry.cluster)] = entry.global_cluster
                        next_id = max(next_id, entry.next_id)
        return ids, next_id

    def is_current(self) -> bool:
        """False if something else has written to the topic, such as a second `merge`."""
        return self._find_end() == self._end

    def write(self, changes: Mapping[Local, int], next_id: int) -> None:
        entries: list[Message] = [
            (b"%d/%d" % local, msgspec.json.encode(Entry(*local, cluster, next_id)), [])
            for local, cluster in sorted(changes.items())
        ]
        with self._connection.producer() as producer:  # changes are rare, so none is kept open
            producer.send(self._topic, 0, entries)
            producer.flush(REQUEST_SECONDS)
        self._end += len(changes)

    def _decode(self, value: bytes, offset: int) -> Entry:
        try:
            return msgspec.json.decode(value, type=Entry)
        except msgspec.DecodeError:
            raise StateError(
                f"{self._topic} holds something other than a map of clusters at offset {offset}; "
                "name another topic with --clusters-topic"
            ) from None

    def _find_end(self) -> int:
        return self._admin.offsets(self._topic, [0], "latest")[0]
