"""What the rest of the project asks of a client library. Every call raises only what `failures` defines."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from idestream_core.transport.wire import Message, Messages

CONNECT_SECONDS = 10  # long enough for a slow handshake, short enough to wait for
REQUEST_SECONDS = 10
SESSION_MS = 6000  # the least that brokers allow by default; a dead worker's partitions wait this long
HEARTBEAT_MS = 1000
METADATA_MS = 5000  # added partitions are noticed within this time
TRANSACTION_SECONDS = 60  # the longest that a dead worker holds up readers, if none takes over
UNPACKED_BYTES = 256 << 20  # of one compressed batch: room for the largest record that is read

# "written" is the high watermark; "latest" stops short of an open transaction; a time is in milliseconds.
Place = Literal["earliest", "latest", "written"] | int


class Topic(NamedTuple):
    name: str
    id: str  # changes when a topic is deleted and created again
    partitions: int
    replicas: int
    granted: frozenset[str] | None = None  # what the ACLs allow, such as "READ", if the cluster says


class GroupMember(NamedTuple):
    id: str
    client_id: str
    topics: frozenset[str]


class GroupState(NamedTuple):
    members: list[GroupMember]
    granted: frozenset[str] | None


class Offset(NamedTuple):
    offset: int
    metadata: str  # when it is read back, stray characters may follow


class Assignment(NamedTuple):
    """What one rebalance gave a member. Kafka refuses offsets sent with an earlier `group_metadata`."""

    partitions: frozenset[int]
    member_id: str
    group_metadata: object


class Client(Protocol):
    def close(self) -> None:
        """It may wait long for a broker that is away."""


class Admin(Client, Protocol):
    """Creating one waits until a broker has answered."""

    def topic(self, name: str) -> Topic | None: ...
    def topic_settings(self, name: str) -> dict[str, str]: ...
    def create_topic(self, name: str, partitions: int, replicas: int, wanted: Mapping[str, str]) -> None: ...
    def grow_topic(self, name: str, partitions: int) -> None: ...
    def offsets(self, topic: str, partitions: Collection[int], place: Place) -> dict[int, int]:
        """Negative where no message is as late as the time."""

    def group(self, name: str, topic: str) -> GroupState:
        """Of a group that is meant to read this topic."""

    def committed_topics(self, group: str, topic: str) -> set[str]: ...
    def committed(self, group: str, topic: str, partitions: Collection[int]) -> dict[int, Offset]: ...
    def commit(self, group: str, topic: str, offsets: Mapping[int, Offset]) -> None: ...


class Reader(Client, Protocol):
    """Fetches committed messages of one topic. It is in no group, and never skips an offset that is gone."""

    def read_from(self, partition: int, offset: int) -> None: ...
    def stop(self, partition: int) -> None: ...
    def poll(self, most: int, seconds: float) -> dict[int, Messages]:
        """By partition, for those that moved. It waits only while there is nothing."""


class Membership(Client, Protocol):
    """A place in a consumer group. It fetches nothing."""

    def poll(self) -> Assignment | None:
        """The same object until the next rebalance, and None while one lasts."""


class Producer(Client, Protocol):
    """Idempotent. Its queue has no bound, so flush it. After any failure, close it.

    Creating one with a transactional id fences the last one with that id, and settles what that one left.
    """

    def send(self, topic: str, partition: int, messages: Sequence[Message], track: bool = False) -> None: ...
    def flush(self, seconds: float) -> dict[int, int]:
        """Raise unless the broker has every message. By partition, the offset of the last tracked one."""

    def begin(self) -> None: ...
    def commit(
        self, group: str, topic: str, offsets: Mapping[int, Offset], group_metadata: object | None
    ) -> None:
        """Commit the transaction with these offsets. Without `group_metadata`, Kafka checks no membership."""


class Clients(Protocol):
    """Makes one library's clients."""

    def admin(self) -> Admin: ...
    def reader(self, topic: str, wait_ms: int) -> Reader: ...
    def membership(self, group: str, topic: str) -> Membership: ...
    def producer(self, largest_message: int, transactional_id: str | None) -> Producer: ...
