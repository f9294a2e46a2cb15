"""A worker's clients from one failure to the next: its place in the group, its reader and its writer."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from idestream_core.transport.client import close_clients
from idestream_core.transport.clients.failures import Retriable, Stalled
from idestream_core.transport.clients.interface import SESSION_MS
from idestream_core.transport.reading import STALL_SECONDS, Gatherer
from idestream_core.transport.transaction import Writer, writer_name

if TYPE_CHECKING:
    from idestream_core.transport.clients.interface import Assignment
    from idestream_core.transport.group import Group
    from idestream_core.transport.wire import Messages

FETCH_WAIT_MS = 100
JOIN_SECONDS = 20  # beyond the session timeout, for which a group may wait for a dead member


class Session:
    """A client that stalls silently is a retriable failure too."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self._membership = group.connection.clients.membership(group.layout.group, group.layout.topic)
        self._gatherer: Gatherer | None = None
        self.writer: Writer | None = None
        self.assignment: Assignment | None = None
        self._partitions = group.input.partitions  # as the reader and the writer know them
        self._positions: dict[int, int] = {}  # of the reader
        self._caught_up: dict[int, float] = {}  # when each partition last moved, or had nothing to give
        session_seconds = int(group.connection.properties.get("session.timeout.ms", SESSION_MS)) / 1000
        self._join_seconds = session_seconds + JOIN_SECONDS
        self._joined = time.monotonic()

    def poll(self) -> Assignment | None:
        """The current assignment, which is new if it is not `self.assignment`. None during a rebalance."""
        assignment = self._membership.poll()
        if assignment is not None:
            self._joined = time.monotonic()
        elif self.assignment is not None:
            self.assignment, self._joined = None, time.monotonic()
        elif time.monotonic() - self._joined > self._join_seconds:
            raise Retriable(f"the group {self._group.layout.group} takes too long to admit this worker")
        return assignment

    def adopt(self, assignment: Assignment) -> None:
        name, partitions = writer_name(assignment.member_id), self._group.input.partitions
        if self.writer is None or self.writer.name != name or partitions != self._partitions:
            close_clients(self.writer)
            self.writer = self._group.writer(name)
        self.assignment, self._partitions = assignment, partitions
        self.rewind()

    def rewind(self) -> None:
        """Forget what was fetched. The next `gather` starts anew at its offsets."""
        close_clients(self._gatherer.reader if self._gatherer else None)
        self._gatherer, self._positions, self._caught_up = None, {}, {}

    def gather(self, offsets: Mapping[int, int], most: int) -> dict[int, Messages]:
        """What has come in these partitions, from these offsets on."""
        if self._gatherer is None:
            self._gatherer = Gatherer(
                self._group.connection.clients.reader(self._group.layout.topic, FETCH_WAIT_MS)
            )
        for partition, offset in offsets.items():
            if self._positions.get(partition) != offset:
                self._gatherer.reader.read_from(partition, offset)
                self._positions[partition], self._caught_up[partition] = offset, time.monotonic()
        gathered = self._gatherer.gather(most)
        self._positions |= {partition: messages.end for partition, messages in gathered.items()}
        self._caught_up |= dict.fromkeys(gathered if self._gatherer.is_drained else offsets, time.monotonic())
        return gathered

    def check_progress(self, ends: Mapping[int, int]) -> None:
        now = time.monotonic()
        for partition, position in self._positions.items():
            if position >= ends[partition]:
                self._caught_up[partition] = now
            elif now - self._caught_up[partition] > STALL_SECONDS:
                raise Stalled(partition, position)

    def close(self) -> None:
        close_clients(self._membership, self.writer, self._gatherer.reader if self._gatherer else None)
