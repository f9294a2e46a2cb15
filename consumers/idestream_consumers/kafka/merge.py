"""Follow the workers' cluster summaries, and publish one clustering over all their partitions."""

from __future__ import annotations

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from idestream_consumers.reporting import words
from idestream_core.errors import UserError
from idestream_core.models.clustering.merger import MODEL, Merger, Summary
from idestream_core.transport.clients.failures import Retriable, Unreachable
from idestream_core.transport.cluster_map import ClusterMap
from idestream_core.transport.reading import read_range
from idestream_core.transport.summaries import read_summaries
from idestream_core.transport.topics import find_topic

if TYPE_CHECKING:
    from idestream_consumers.reporting.monitor import Monitor
    from idestream_core.transport.client import Connection
    from idestream_core.transport.clients.interface import Admin, Reader

log = logging.getLogger(__name__)

TURN_SECONDS = 0.5  # how far the map may trail the assignments
WORKERS_SECONDS = 15  # how long workers that were started at the same time may take to create their topics
LISTED = 30  # global clusters in the summary


@dataclass
class Merge:
    connection: Connection
    checkpoints_topic: str
    clusters_topic: str
    monitor: Monitor
    stop_asked: Callable[[], bool]
    until_idle: float | None = None

    def __post_init__(self) -> None:
        self._merger = Merger()
        self._started = False
        self._busy = time.monotonic()  # when a worker last wrote

    def run(self) -> str:
        """Work until stopped or idle, and return a summary. After any failure, start over from the topics."""
        last_reason = None
        while not self.stop_asked():
            try:
                with (
                    self.connection.admin() as admin,
                    self.connection.reader(self.checkpoints_topic) as reader,
                ):
                    if self._follow(admin, reader):
                        break
            except Retriable as error:
                if not self._started and isinstance(error, Unreachable):
                    raise
                reason = str(error)
                if self.monitor.ready or reason != last_reason:
                    log.warning("waiting to try again: %s", last_reason := reason)
            self.monitor.ready = False
            self._pause()
        return "\n".join(self._summary())

    def _follow(self, admin: Admin, reader: Reader) -> bool:
        """True when finished; False when the map must be read again."""
        self._count_partitions(admin)  # a wrong --group must not leave a topic behind
        cluster_map = ClusterMap(self.connection, admin, self.clusters_topic)
        self._merger = Merger(*cluster_map.read())
        self._started = True
        positions: dict[int, int] = {}
        while not self.stop_asked():
            summaries = list(self._read(admin, reader, positions))
            if not cluster_map.is_current():
                return False
            if summaries:
                changes, events = self._merger.update(summaries)
                if changes:
                    cluster_map.write(changes, self._merger.next_id)
                for event in events:
                    log.info("%s", words.describe_event(event))
            self.monitor.show(MODEL, self._merger.snapshot())
            self.monitor.ready = True
            if self.until_idle is not None and time.monotonic() - self._busy > self.until_idle:
                break
            self._pause()
        return True

    def _count_partitions(self, admin: Admin) -> int:
        deadline = time.monotonic() + WORKERS_SECONDS
        while (topic := find_topic(admin, self.checkpoints_topic, "Read")) is None:
            if time.monotonic() > deadline or self.stop_asked():
                raise UserError(
                    f"there is no topic {self.checkpoints_topic}; check --group, and start its workers"
                )
            self._pause()
        return topic.partitions

    def _read(self, admin: Admin, reader: Reader, positions: dict[int, int]) -> Iterator[tuple[int, Summary]]:
        """The last summary of each cluster since `positions`, which are moved on."""
        partitions = range(self._count_partitions(admin))
        if added := [partition for partition in partitions if partition not in positions]:
            positions |= admin.offsets(self.checkpoints_topic, added, "earliest")
        for partition, end in sorted(admin.offsets(self.checkpoints_topic, partitions, "latest").items()):
            if end <= positions[partition]:
                continue
            latest: dict[int, Summary] = {}
            for messages in read_range(reader, partition, positions[partition], end):
                self.monitor.tick()
                for summary in read_summaries(messages, partition):
                    latest.pop(summary.cluster, None)  # so that the order is that of their last summaries
                    latest[summary.cluster] = summary
            positions[partition], self._busy = end, time.monotonic()
            yield from ((partition, summary) for summary in latest.values())

    def _pause(self) -> None:
        self.monitor.tick()
        time.sleep(TURN_SECONDS)

    def _summary(self) -> Iterator[str]:
        if not self._merger.ids:
            yield "No cluster has been reported. Workers report their first model's, and none with --by."
            return
        members = defaultdict(list)
        for local, cluster in sorted(self._merger.ids.items()):
            members[cluster].append(f"{local.partition}/{local.cluster}")
        shares = {view.id: view.share for view in self._merger.snapshot().clusters}
        yield (
            f"{words.counted(len(self._merger.ids), 'local cluster')} make {len(members):,} global, "
            f"{len(shares):,} of them live. The map is in {self.clusters_topic}."
        )
        for cluster in sorted(members, key=lambda cluster: (-shares.get(cluster, 0), cluster))[:LISTED]:
            share = words.percent(shares[cluster]) if cluster in shares else "retired"
            yield f"{cluster:>6}  {share:>7}  partition/cluster {' '.join(members[cluster][:LISTED])}"
