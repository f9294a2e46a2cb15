"""What is remembered of one model on one partition."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import Counter, deque
from typing import TYPE_CHECKING

import numpy as np

from idestream_consumers.reporting.history.tally import MAX_GROUPS, Tally
from idestream_consumers.reporting.history.vocabulary import Vocabulary
from idestream_core.models.snapshot import Snapshot

if TYPE_CHECKING:
    from idestream_core.models.events import Event

KEPT_CHANGES = 500  # the largest drifts, which are more than anyone reads
KEPT_NEWS = 25  # the latest drifts, and apart from them the latest turns in clusters' lives
LEVELS = ("entropy", "entropy_warning", "entropy_alarm")


class ModelHistory:
    def __init__(self, name: str) -> None:
        self.name = name
        self.tally = Tally()
        self.classes = Vocabulary(MAX_GROUPS - 1)  # of a classifier; a class's code is its group's id
        self.classifies = False
        self.snapshot = Snapshot()
        self.event_counts: Counter[str] = Counter()
        self.alerts: deque[Event] = deque(maxlen=KEPT_NEWS)  # drift and schema
        self.turns: deque[Event] = deque(maxlen=KEPT_NEWS)
        self.changes: list[Event] = []  # largest first
        self.last_drift: tuple[Event, float, float] | None = None  # with the time of its arrival, and its age
        self.merged_into: dict[int, int] = {}
        self._traced_rows = 0

    def note(self, event: Event) -> None:
        self.event_counts[event.type] += 1
        if event.type in ("drift", "schema"):
            self.alerts.append(event)
        elif event.type != "warning" and event.device is None:  # those would crowd out the rest
            self.turns.append(event)
        if event.type == "drift":
            insort(self.changes, event, key=lambda change: -(change.size or 0))
            del self.changes[KEPT_CHANGES:]
        elif event.type == "merged" and event.related and event.cluster is not None and event.device is None:
            self.merged_into[event.cluster] = event.related[0]
            if len(self.merged_into) > MAX_GROUPS:
                del self.merged_into[next(iter(self.merged_into))]

    def update(self, snapshot: Snapshot, rows: int) -> None:
        """Take in the model as it is after `rows` records."""
        self.snapshot = snapshot
        if all(level in snapshot.gauges for level in LEVELS):
            unseen = snapshot.trace[bisect_left(snapshot.trace, (self._traced_rows,)) :]
            now = (rows - 1, *(snapshot.gauges[level] for level in LEVELS))
            self.tally.timeline.trace(np.array([*unseen, now], np.float64))
            self._traced_rows = rows

    def colour(self, id_: int) -> int:
        timeline = self.tally.timeline
        slot = self.tally.slot(id_, timeline.origin + (timeline.used << timeline.shift))
        return int(self.tally.groups["colour"][slot])
