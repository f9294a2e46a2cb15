"""Watches pipelines on behalf of the summary, the metrics, the live page and the report.

Only the thread that drives the pipelines ever touches a model. It leaves snapshots here, and the
server's threads read those.
"""

from __future__ import annotations

import threading
import time
from bisect import bisect_left
from collections import Counter, deque
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, get_args

from idestream_consumers.reporting.history.partition import PartitionHistory
from idestream_core.models.registry import model_class

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping, Sequence

    from idestream_core.models.base import Model
    from idestream_core.models.events import Event
    from idestream_core.models.snapshot import Snapshot
    from idestream_core.pipeline.pipeline import Pipeline
    from idestream_core.pipeline.result import Result

Timing = Literal["commit", "checkpoint", "restore", "latency"]
Incident = Literal["rebalances", "aborts", "replay_mismatches"]

BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)  # seconds
SNAPSHOT_SECONDS = 0.5  # twice as often as the page asks
SNAPSHOT_RECORDS = 32_768  # sooner after this many, so that a fast run's entropy trace has no holes
SNAPSHOT_SHARE = 0.01  # of all time, at most, however many partitions and clusters there are
LONGEST_PAUSE = 5.0  # seconds; a first snapshot may be slow only because it compiles
PACE_SECONDS = 0.5
KEPT_PACES = 600  # five minutes


@dataclass
class Durations:
    counts: list[int] = field(default_factory=lambda: [0] * (len(BUCKETS) + 1))
    total: float = 0.0


@dataclass
class _Driven:
    """A pipeline, and when its models were last looked at."""

    pipeline: Pipeline
    rows: int = -1
    moment: float = 0.0
    pause: float = 0.0


class Monitor:
    """`source` is the topic, file or data set. Without `views`, only what the summary needs is kept."""

    def __init__(self, source: str, *, views: bool = False, ready: bool = True) -> None:
        self.source = source.encode(errors="replace").decode()  # a file's name need not be valid text
        self.views = views
        self.ready = ready
        self.records = 0
        self.partitions: dict[int, PartitionHistory] = {}  # also those that moved away, and may return
        self.owned: set[int] = set()
        self.lag: dict[int, int] = {}
        self.durations: dict[str, Durations] = {what: Durations() for what in get_args(Timing)}
        self.incidents: Counter[str] = Counter(dict.fromkeys(get_args(Incident), 0))
        self.started = self.last_record = self.last_tick = time.monotonic()
        self.paces = deque([(self.started, 0)], maxlen=KEPT_PACES)  # (moment, records until then)
        self._driven: dict[int, _Driven] = {}
        self._lock = threading.RLock()

    def watch(self, pipeline: Pipeline, partition: int = 0, open_drifts: Sequence[Event] = ()) -> None:
        """Show a restored pipeline from now on, though no record may come for a while."""
        with self._lock:
            self._drive(pipeline, partition).take_over(pipeline.rows, open_drifts)

    def observe(
        self,
        pipeline: Pipeline,
        result: Result,
        partition: int = 0,
        written: Callable[[int], float] | None = None,
    ) -> None:
        """Take in a result. A worker calls this only once the result is committed.

        `written` gives the time, in seconds since 1970, of the message that held a row.
        """
        with self._lock:
            if partition not in self._driven or self._driven[partition].pipeline is not pipeline:
                self._drive(pipeline, partition)
            self.partitions[partition].add(result, len(self.owned), written)
            self.records += result.size
        now = time.monotonic()
        if result.size:
            self.last_record = now
        if self.views:
            self._note_progress(now)
            self._snapshot_if_due(partition, self._driven[partition], now)

    def show(self, model: str, snapshot: Snapshot, partition: int = 0) -> None:
        """Publish a model that runs in no pipeline."""
        with self._lock:
            self._own(partition, {model: None}, 0).models[model].update(snapshot, 0)

    def tick(self) -> None:
        """Say that the loop is alive, and let the views catch up. Call it on every turn, even an idle one."""
        if self.views:
            now = time.monotonic()
            self._note_progress(now)
            for partition, driven in self._driven.items():
                self._snapshot_if_due(partition, driven, now)

    def forget(self, partition: int) -> None:
        """Drop a partition that has moved away, and all its series."""
        if driven := self._driven.pop(partition, None):
            self._snapshot(partition, driven)  # for the summary
        with self._lock:
            self.owned.discard(partition)
            self.lag.pop(partition, None)

    def rewind(self) -> None:
        """The same records are about to come again, with their final answers. Those are what counts."""
        with self._lock:
            self.records = 0
            self.paces = deque([(time.monotonic(), 0)], maxlen=KEPT_PACES)
            for history in self.partitions.values():
                history.rewind()

    def set_lag(self, partition: int, messages: int) -> None:
        with self._lock:
            self.lag[partition] = messages

    def time(self, what: Timing, seconds: float) -> None:
        seconds = max(seconds, 0.0)  # a producer's clock may be ahead of ours
        with self._lock:
            self.durations[what].counts[bisect_left(BUCKETS, seconds)] += 1
            self.durations[what].total += seconds

    def count(self, what: Incident) -> None:
        with self._lock:
            self.incidents[what] += 1

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Hold the histories still and up to date, from any thread."""
        with self._lock:
            for history in self.partitions.values():
                history.digest()
            yield

    def catch_up(self) -> None:
        """Look at every model now. Only for the thread that drives them."""
        for partition, driven in self._driven.items():
            self._snapshot(partition, driven)

    def _drive(self, pipeline: Pipeline, partition: int) -> PartitionHistory:
        self._driven[partition], settings = _Driven(pipeline), pipeline.settings
        models = {name: model_class(name) for name in settings.models}
        return self._own(partition, models, settings.max_devices if settings.by else 0)

    def _own(
        self, partition: int, models: Mapping[str, type[Model] | None], devices: int
    ) -> PartitionHistory:
        if partition not in self.partitions:
            self.partitions[partition] = PartitionHistory(models, devices, self.views)
        self.owned.add(partition)
        return self.partitions[partition]

    def _note_progress(self, now: float) -> None:
        self.last_tick = now
        if now - self.paces[-1][0] >= PACE_SECONDS:
            with self._lock:
                self.paces.append((now, self.records))

    def _snapshot_if_due(self, partition: int, driven: _Driven, now: float) -> None:
        waited, unseen = now - driven.moment, driven.pipeline.rows - driven.rows
        if unseen and waited >= driven.pause and (waited >= SNAPSHOT_SECONDS or unseen >= SNAPSHOT_RECORDS):
            self._snapshot(partition, driven)

    def _snapshot(self, partition: int, driven: _Driven) -> None:
        began = time.thread_time()
        snapshots = driven.pipeline.snapshots()  # outside the lock: no reader waits for a model
        left_out = driven.pipeline.left_out()
        cost = time.thread_time() - began
        driven.rows, driven.moment = driven.pipeline.rows, time.monotonic()
        driven.pause = min(cost * len(self._driven) / SNAPSHOT_SHARE, LONGEST_PAUSE)
        with self._lock:
            history = self.partitions[partition]
            history.digest()
            history.left_out = left_out
            for name, snapshot in snapshots.items():
                history.models[name].update(snapshot, driven.rows)
