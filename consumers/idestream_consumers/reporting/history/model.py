"""What is remembered of one model on one partition."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, deque
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from idestream_consumers.reporting.history.changes import Moment
from idestream_consumers.reporting.history.tally import Tally
from idestream_consumers.reporting.history.timeline import Timeline
from idestream_core.models.snapshot import Snapshot

if TYPE_CHECKING:
    from idestream_consumers.reporting.history.scorecard import Scorecard
    from idestream_core.models.events import Event

KEPT_LIFE_EVENTS = 100  # the latest births, splits, merges and so on
KEPT_OUTLIERS = 50  # the latest
KEPT_DEVICE_OUTLIERS = 2000  # with --by, of all devices together
LEVELS = ("entropy", "entropy_warning", "entropy_alarm")


class Outlier(NamedTuple):
    moment: Moment
    device: str | None
    cluster: int
    score: float
    reason: str | None


class ModelHistory:
    def __init__(self, name: str, by_device: bool, scorecard: Scorecard | None) -> None:
        self.name = name
        self.scorecard = scorecard  # of a classifier
        self.tally = Tally(by_device)
        self.timeline = Timeline()
        self.snapshot = Snapshot()
        self.event_counts: Counter[str] = Counter()
        self.life_events: deque[Event] = deque(maxlen=KEPT_LIFE_EVENTS)
        self.ends: dict[int, Event] = {}  # by a group's key: the event that ended it
        self.outliers: deque[Outlier] = deque(maxlen=KEPT_DEVICE_OUTLIERS if by_device else KEPT_OUTLIERS)
        self._traced_rows = 0

    @property
    def is_map(self) -> bool:
        """Whether its groups are the nodes of a map, which move, and are too many to tell by colour."""
        return bool(self.snapshot.grids) and not self.scorecard

    def note(self, event: Event, device: int | None) -> None:
        """Take in a life event. `device` is its slot, if that is still known."""
        if event.device is None:  # those of devices would crowd out the rest
            self.life_events.append(event)
        if event.cluster is None or device is None:
            return
        key = self.tally.key(event.cluster, device)
        self.ends.pop(key, None)
        if event.type in ("merged", "retired"):
            self.ends[key] = event
            if len(self.ends) > 2 * self.tally.slots.capacity:
                self.ends = {key: end for key, end in self.ends.items() if key in self.tally.slots.of}

    def update(self, snapshot: Snapshot, rows: int) -> None:
        """Take in the model as it is after `rows` records."""
        self.snapshot = snapshot
        if all(level in snapshot.gauges for level in LEVELS):
            unseen = snapshot.trace[bisect_left(snapshot.trace, (self._traced_rows,)) :]
            now = (rows - 1, *(snapshot.gauges[level] for level in LEVELS))
            self.timeline.trace(np.array([*unseen, now], np.float64))
            self._traced_rows = rows
        ids = [cluster.id for cluster in snapshot.clusters if cluster.id not in self.tally.slots.of]
        if ids:  # they get their colours
            self.timeline.forget(self.tally.admit(np.array(ids), rows)[1])

    def colours(self, ids: list[int], device: int = 0) -> list[int | str]:
        """The groups' names in the style sheet; -1 for those that have none."""
        if self.scorecard and "sentiment" in self.snapshot.grids:  # as on the map
            return [f"-{self.scorecard.name(id_)}" if id_ >= 0 else -1 for id_ in ids]
        slots, colours = self.tally.slots.of, self.tally.groups["colour"]
        keys = (self.tally.key(id_, device) for id_ in ids)
        return [int(colours[slots[key]]) if key in slots else -1 for key in keys]

    def group_name(self, id_: int) -> str:
        return self.scorecard.name(id_) if self.scorecard else str(id_)
