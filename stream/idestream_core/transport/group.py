"""A group's topics and offsets on the cluster: check them, create them, and read a partition's state."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from kafka import OffsetAndMetadata, OffsetSpec, TopicPartition, errors

from idestream_core.errors import UserError
from idestream_core.transport.checkpoints import CheckpointLog, Note, Progress
from idestream_core.transport.client import Connection, patiently
from idestream_core.transport.positions import Start, find_offsets
from idestream_core.transport.reading import read_range
from idestream_core.transport.topics import (
    COMPACTED,
    MissingAcl,
    Topic,
    ensure_topic,
    find_topic,
    grow_topic,
    require_topic,
    topic_settings,
)
from idestream_core.transport.transaction import Writer

if TYPE_CHECKING:
    from kafka.consumer.fetcher import ConsumerRecord

    from idestream_core.transport.layout import Layout


PROTOCOL = "idestream"  # what workers call their assignor; the broker admits no member without it
LARGEST_MESSAGE = 1 << 20  # the client's default limit
MESSAGE_OVERHEAD = 0.1  # the share of a message's limit that is left for its key and framing
PROBE_MS = 3000
_LOG = {"cleanup.policy": "delete"}


class Committed(NamedTuple):
    offset: int
    note: Note | None  # None: not committed by a worker


class Group:
    """Holds the clients that are not a member of the group."""

    def __init__(self, connection: Connection, layout: Layout) -> None:
        self.connection = connection
        self.layout = layout
        self.input = Topic(layout.topic, "", 0, 0)
        self._largest = dict[str, int]()
        with ExitStack() as clients:
            self._admin = clients.enter_context(connection.admin())
            self._reader = clients.enter_context(connection.consumer())
            self._clients = clients.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._clients.close()

    def prepare(self) -> None:
        """Refuse what would lose data or disturb another application, and create what is missing."""
        patiently(self.prepare_once)

    def prepare_once(self) -> None:
        """As `prepare`, for a caller who tries again by itself."""
        layout = self.layout
        known, self.input = self.input, require_topic(self._admin, layout.topic, "Read", "DescribeConfigs")
        if known.id not in ("", self.input.id):
            raise UserError(
                f"the topic {layout.topic} was replaced; go on with `idestream reset --keep-model`"
            )
        if "compact" in topic_settings(self._admin, layout.topic)["cleanup.policy"]:
            raise UserError(
                f"{layout.topic} is compacted, so its records cannot be replayed after a crash; "
                "read a topic with cleanup.policy=delete"
            )
        self._refuse_strangers()
        for name in (layout.assignments, layout.events, layout.rejects):
            self._provide(name, self.input.partitions, _LOG, "Write")
        self._provide(layout.checkpoints, self.input.partitions, COMPACTED, "Write", "Read")

    def begin(self, start: Start) -> None:
        """Fix where a new group begins. Partitions added later have no offset, and are read whole."""
        if start == "earliest" or self.exists():
            return
        note = Note(read_from=0, saved=False).encode()
        found = find_offsets(self._reader, self._sources(), start)
        offsets = {source: OffsetAndMetadata(offset, note) for source, offset in found.items()}
        for error in self._admin.alter_group_offsets(self.layout.group, offsets).values():
            if error is not errors.NoError and not self.members():  # a member has been quicker
                raise error(self.layout.group)

    def exists(self) -> bool:
        return bool(self._offsets()) or self._has_checkpoints()

    def members(self) -> int:
        return len(self._describe()["members"])

    def source(self, partition: int) -> TopicPartition:
        return TopicPartition(self.layout.topic, partition)

    def offset_at(self, start: Start, partition: int) -> int:
        return find_offsets(self._reader, [self.source(partition)], start)[self.source(partition)]

    def high_watermark(self, partition: int) -> int:
        return self._offset(self.source(partition), OffsetSpec.LATEST)

    def progress_at(self, offset: int) -> Progress:
        """Of a partition that begins here."""
        return Progress(
            group=self.layout.group, topic_id=self.input.id, offset=offset, checkpoint_offset=offset
        )

    def refuse_other_owner(self, progress: Progress) -> None:
        if progress.group != self.layout.group:
            raise UserError(
                f"{self.layout.checkpoints} holds the checkpoints of the group {progress.group}; "
                "give each group its own --checkpoints-topic"
            )

    def ends(self, partitions: list[int]) -> dict[int, int]:
        """Where the committed input ends. It raises within seconds if the brokers are away."""
        found = self._reader.end_offsets([self.source(partition) for partition in partitions], PROBE_MS)
        return {source.partition: offset for source, offset in found.items()}

    def committed(self, partition: int) -> Committed | None:
        return self._offsets().get(self.source(partition))

    def positions(self) -> dict[int, int]:
        """Where each partition goes on, by the group's offsets."""
        first = find_offsets(self._reader, self._sources(), "earliest")
        committed = {source: found.offset for source, found in self._offsets().items() if source in first}
        return {source.partition: offset for source, offset in (first | committed).items()}

    def writer(self, partition: int) -> Writer:
        largest = min(self._largest.values())
        return Writer(self.connection, self.layout.transactional_id(partition), largest)

    def read_input(self, partition: int, start: int, end: int) -> Iterator[list[ConsumerRecord]]:
        return read_range(self.connection, self._reader, self.source(partition), start, end)

    def read_checkpoints(self, partition: int, start: int = 0) -> CheckpointLog:
        """Call it with the partition's writer in hand, so that the last owner's transaction is settled."""
        where = TopicPartition(self.layout.checkpoints, partition)
        found = CheckpointLog(int(self._largest[where.topic] * (1 - MESSAGE_OVERHEAD)))
        found.end = self._offset(where, OffsetSpec.LATEST)
        start = max(start, self._offset(where, OffsetSpec.EARLIEST))
        for messages in read_range(self.connection, self._reader, where, start, found.end):
            for message in messages:
                found.add(message)
        if self._offset(where, OffsetSpec.LATEST) != found.end:
            raise errors.ProducerFencedError(f"another worker has written to {where.topic}")
        return found

    def _provide(self, name: str, partitions: int, wanted: dict[str, str], *operations: str) -> None:
        topic = ensure_topic(
            self._admin,
            name,
            partitions,
            wanted,
            *operations,
            "DescribeConfigs",
            replicas=self.input.replicas,
        )
        settings = topic_settings(self._admin, name)
        if (policy := settings["cleanup.policy"]) != (right := wanted["cleanup.policy"]):
            raise UserError(
                f"{name} has cleanup.policy={policy}, under which Kafka would discard what we still need; "
                f"set it to {right}, or name another topic"
            )
        grow_topic(self._admin, topic, partitions)
        self._largest[name] = min(int(settings["max.message.bytes"]), LARGEST_MESSAGE)

    def _refuse_strangers(self) -> None:
        found, offsets = self._describe(), self._offsets()
        topics = {source.topic for source in offsets}
        for member in found["members"]:
            if isinstance(subscription := member["member_metadata"], dict):
                topics.update(subscription["topics"])
        if found["members"] and found["protocol_data"] not in ("", PROTOCOL):
            sign = f"has a member called {found['members'][0]['client_id']}"
        elif others := topics - {self.layout.topic}:
            sign = f"reads the topic {min(others)}"
        elif any(note is None for _, note in offsets.values()) and not self._has_checkpoints():
            sign = "has offsets that no idestream worker committed"
        else:
            return
        raise UserError(
            f"another application uses the group {self.layout.group}: it {sign}; choose another --group"
        )

    def _sources(self) -> list[TopicPartition]:
        return [self.source(partition) for partition in range(self.input.partitions)]

    def _describe(self) -> dict[str, Any]:
        group = self.layout.group
        found: dict[str, Any] = self._about_group(lambda: self._admin.describe_groups([group]))
        if (granted := found.get("authorized_operations")) and "READ" not in granted:
            raise MissingAcl("Read", "group", group)
        return found

    def _offsets(self) -> dict[TopicPartition, Committed]:
        group = self.layout.group
        found = self._about_group(lambda: self._admin.list_group_offsets(group))
        return {source: Committed(at.offset, Note.decode(at.metadata)) for source, at in found.items()}

    def _about_group(self, request: Callable[[], Any]) -> Any:
        try:
            return patiently(request)[self.layout.group]
        except errors.GroupAuthorizationFailedError:
            raise MissingAcl("Read", "group", self.layout.group) from None

    def _has_checkpoints(self) -> bool:
        if (topic := find_topic(self._admin, self.layout.checkpoints, "Read")) is None:
            return False
        ends = self._reader.end_offsets([TopicPartition(topic.name, p) for p in range(topic.partitions)])
        return any(ends.values())

    def _offset(self, where: TopicPartition, which: OffsetSpec) -> int:
        """Asked of the admin client, for which the latest is the high watermark, open transactions or not."""
        return int(patiently(lambda: self._admin.list_partition_offsets({where: which}))[where].offset)
