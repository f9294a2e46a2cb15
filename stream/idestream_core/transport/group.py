"""A group's topics and offsets on the cluster: check them, create them, and read a partition's state."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Self, TypeVar

from idestream_core.errors import UserError
from idestream_core.transport.checkpoints import CheckpointLog, CommitMetadata, Progress
from idestream_core.transport.client import (
    LARGEST_MESSAGE,
    RANGE_WAIT_MS,
    Connection,
    close_clients,
    with_retries,
)
from idestream_core.transport.clients.failures import Denied, MissingAcl, OffsetsGone, Retriable
from idestream_core.transport.clients.interface import Admin, GroupMember, Offset, Place, Reader, Topic
from idestream_core.transport.positions import Start, find_offsets
from idestream_core.transport.reading import read_range
from idestream_core.transport.topics import (
    COMPACTED,
    POLICY,
    ensure_topic,
    find_topic,
    grow_topic,
    require_topic,
)
from idestream_core.transport.transaction import Writer

if TYPE_CHECKING:
    from idestream_core.transport.layout import Layout
    from idestream_core.transport.wire import Messages

T = TypeVar("T")

MESSAGE_OVERHEAD = 0.1  # the share of a message's limit that is left for its key and framing
_LOG = {POLICY: "delete"}


class Committed(NamedTuple):
    offset: int
    metadata: CommitMetadata | None  # None: not committed by a worker


class PartitionOffsets(NamedTuple):
    """One partition's committed offset, and the offsets that its topics hold."""

    partition: int
    committed: Committed | None
    checkpoints: range  # the offsets that its checkpoint topic holds, open transactions included
    input: range

    @property
    def writer(self) -> str | None:
        """Of its last transaction. Release 0.1.0 had one for each partition."""
        metadata = self.committed and self.committed.metadata
        return (metadata.writer or str(self.partition)) if metadata and metadata.saved else None


class Group:
    """Holds the clients that are not a member of the group, and makes them when they are needed."""

    def __init__(self, connection: Connection, layout: Layout) -> None:
        self.connection = connection
        self.layout = layout
        self.input = Topic(layout.topic, "", 0, 0)
        self._checkpoints_id = ""
        self.retention_seconds: float | None = None  # of the input
        self._largest = dict[str, int]()
        self._open_admin: Admin | None = None
        self._readers: dict[str, Reader] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.disconnect()

    def disconnect(self) -> None:
        clients = [self._open_admin, *self._readers.values()]
        self._open_admin, self._readers = None, {}
        close_clients(*clients)

    def with_retries(self, request: Callable[[], T]) -> T:
        return with_retries(request, self.disconnect)

    def prepare(self) -> None:
        """Refuse what would lose data or disturb another application, and create what is missing."""
        layout = self.layout
        self.input = self._same_input("Read", "DescribeConfigs")
        settings = self._admin.topic_settings(layout.topic)
        if "compact" in settings.get(POLICY, ""):
            raise UserError(
                f"{layout.topic} is compacted, so its records cannot be replayed after a crash; "
                "read a topic with cleanup.policy=delete"
            )
        retention_ms = int(settings.get("retention.ms") or -1)
        self.retention_seconds = retention_ms / 1000 if retention_ms >= 0 else None
        if not self._checkpoints_id:
            self._refuse_other_applications()
        for name in (layout.assignments, layout.events, layout.rejects):
            self._provide(name, _LOG, "Write")
        known = self._checkpoints_id
        self._checkpoints_id = self._provide(layout.checkpoints, COMPACTED, "Write", "Read").id
        if known not in ("", self._checkpoints_id):
            raise OffsetsGone(f"the topic {layout.checkpoints} was replaced")

    def check_topics(self) -> None:
        """Call it between reading and committing: offsets mean nothing in another topic of the same name."""
        self._same_input()
        checkpoints = find_topic(self._admin, self.layout.checkpoints, "Read")
        if checkpoints is None or checkpoints.id != self._checkpoints_id:
            raise Retriable(f"the topic {self.layout.checkpoints} was deleted")

    def begin(self, start: Start) -> None:
        """Fix where a new group begins. Partitions added later have no offset, and are read whole."""
        if start == "earliest" or self.exists():
            return
        metadata = CommitMetadata(read_from=0, saved=False).encode()
        offsets = {
            number: Offset(at, metadata) for number, at in self.offsets_at(start, self.partitions).items()
        }
        try:
            self._admin.commit(self.layout.group, self.layout.topic, offsets)
        except Retriable:
            if not self.members():  # else a member has been quicker
                raise

    @property
    def partitions(self) -> range:
        return range(self.input.partitions)

    def exists(self) -> bool:
        self.input = self._same_input("Read")
        return bool(self._offsets()) or self._has_checkpoints()

    def members(self) -> list[GroupMember]:
        with suppress(Denied):
            found = self._admin.group(self.layout.group, self.layout.topic)
            if not found.granted or "READ" in found.granted:
                return found.members
        raise MissingAcl("Read", "group", self.layout.group)

    def offsets_at(self, start: Start, partitions: Collection[int]) -> dict[int, int]:
        return find_offsets(self._admin, self.layout.topic, partitions, start)

    def checkpoint_ends(self, partitions: Collection[int]) -> dict[int, int]:
        return self._admin.offsets(self.layout.checkpoints, partitions, "written")

    def partition_offsets(self, partitions: Collection[int]) -> list[PartitionOffsets]:
        """Asked in this order, each answer covers all that the one before it refers to."""
        committed = self._offsets()
        checkpoints, input = (
            self._held(topic, partitions) for topic in (self.layout.checkpoints, self.layout.topic)
        )
        return [
            PartitionOffsets(number, committed.get(number), checkpoints[number], input[number])
            for number in sorted(partitions)
        ]

    def positions(self) -> dict[int, int]:
        """Where each partition goes on, by the group's offsets."""
        first = self.offsets_at("earliest", self.partitions)
        return first | {number: at.offset for number, at in self._offsets().items()}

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

    def writer(self, name: str) -> Writer:
        return Writer(self.connection, self.layout, name, min(self._largest.values()))

    def read_input(self, partition: int, start: int, end: int) -> Iterator[Messages]:
        return self._read(self.layout.topic, partition, start, end)

    def read_checkpoints(self, offsets: PartitionOffsets, start: int = 0) -> CheckpointLog:
        """It waits for the outcome of an open transaction, so fence the writers that have gone first."""
        topic, held = self.layout.checkpoints, offsets.checkpoints
        found = CheckpointLog(int(self._largest[topic] * (1 - MESSAGE_OVERHEAD)))
        found.end = held.stop
        for messages in self._read(topic, offsets.partition, max(start, held.start), held.stop):
            for key, value, offset in zip(messages.keys, messages.values, messages.offsets, strict=True):
                found.add(key or b"", value, offset)
        return found

    @property
    def _admin(self) -> Admin:
        self._open_admin = self._open_admin or self.connection.clients.admin()
        return self._open_admin

    def _read(self, topic: str, partition: int, start: int, end: int) -> Iterator[Messages]:
        if start < end:
            if topic not in self._readers:
                self._readers[topic] = self.connection.clients.reader(topic, RANGE_WAIT_MS)
            yield from read_range(self._readers[topic], partition, start, end)

    def _held(self, topic: str, partitions: Collection[int]) -> dict[int, range]:
        places: tuple[Place, Place] = ("earliest", "written")
        first, end = (self._admin.offsets(topic, partitions, place) for place in places)
        return {number: range(first[number], end[number]) for number in partitions}

    def _same_input(self, *operations: str) -> Topic:
        found = require_topic(self._admin, self.layout.topic, *operations)
        if self.input.id not in ("", found.id):
            raise UserError(f"the topic {found.name} was replaced; go on with `idestream reset --keep-model`")
        return found

    def _provide(self, name: str, wanted: dict[str, str], *operations: str) -> Topic:
        partitions, replicas = self.input.partitions, self.input.replicas
        topic = ensure_topic(
            self._admin, name, partitions, wanted, *operations, "DescribeConfigs", replicas=replicas
        )
        settings = self._admin.topic_settings(name)
        if (policy := settings.get(POLICY, "delete")) != (right := wanted[POLICY]):
            raise UserError(
                f"{name} has cleanup.policy={policy}, under which Kafka would discard what we still need; "
                f"set it to {right}, or name another topic"
            )
        grow_topic(self._admin, topic, partitions)
        self._largest[name] = min(int(settings.get("max.message.bytes") or LARGEST_MESSAGE), LARGEST_MESSAGE)
        return topic

    def _refuse_other_applications(self) -> None:
        """A worker makes the checkpoint topic before it joins, so any member without it is no worker."""
        members, offsets = self.members(), self._offsets()
        topics = self._admin.committed_topics(self.layout.group, self.layout.topic)
        topics.update(*(member.topics for member in members))
        if members and not find_topic(self._admin, self.layout.checkpoints, "Read"):
            sign = f"has a member called {members[0].client_id}"
        elif others := topics - {self.layout.topic}:
            sign = f"reads the topic {min(others)}"
        elif any(metadata is None for _, metadata in offsets.values()) and not self._has_checkpoints():
            sign = "has offsets that no idestream worker committed"
        else:
            return
        raise UserError(
            f"another application uses the group {self.layout.group}: it {sign}; choose another --group"
        )

    def _offsets(self) -> dict[int, Committed]:
        try:
            found = self._admin.committed(self.layout.group, self.layout.topic, self.partitions)
        except Denied:
            raise MissingAcl("Read", "group", self.layout.group) from None
        return {
            number: Committed(at.offset, CommitMetadata.decode(at.metadata)) for number, at in found.items()
        }

    def _has_checkpoints(self) -> bool:
        if (topic := find_topic(self._admin, self.layout.checkpoints, "Read")) is None:
            return False
        return any(self._admin.offsets(topic.name, range(topic.partitions), "latest").values())
