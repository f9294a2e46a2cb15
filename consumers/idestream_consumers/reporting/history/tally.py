"""Counts, dates and typical values for each group of records: a cluster, or a predicted class."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_consumers.reporting.history.timeline import Timeline
from idestream_core.arrays import Flags, Floats, Ints
from idestream_core.jit.kernels import hot_kernel

MAX_GROUPS = 1024  # ids never end on a noisy stream; beyond this, small and long-idle groups make way
MAX_LABELS = 64  # enough to name a group's commonest label; further ones are counted together
LABEL_HALF_LIFE = 2000  # records: about ten for each node of a map
COLOURS = 24  # as many as an eye can tell apart
ACTIVE_ROWS = 20_000  # a group seen so lately is likely to be drawn beside a new one
# Counts are exact. Typical values use a group's first 1,024 records, and then ever fewer, down to
# one in 31: that keeps the cost per record small, and a prime stride falls in step with no usual cycle.
FULLY_SAMPLED = 1024
LONGEST_STRIDE = 31

GROUP_FIELDS = "id colour records outliers first_row last_row first_time last_time sampled"
GROUP = np.dtype((np.record, [(name, np.int64) for name in GROUP_FIELDS.split()]))
MOMENTS = np.dtype((np.record, [("weight", np.float64), ("mean", np.float64), ("squares", np.float64)]))


class Records(NamedTuple):
    """Consecutive accepted records, as one model grouped them. All are C-ordered and writable."""

    ids: Ints  # negative where the model gave no answer
    outliers: Flags
    rows: Ints
    times: Ints
    values: Floats  # may have no columns


class Counters(NamedTuple):
    groups: NDArray[Any]  # GROUP, by slot
    hints: Ints  # by the low bits of an id, the slot in which it was last found
    moments: NDArray[Any]  # MOMENTS, by slot and feature
    stretches: Ints  # by slot and stretch of the timeline
    stretch_outliers: Ints


class Picks(NamedTuple):
    """The records that were sampled, and for how many each stands."""

    record: Ints
    slot: Ints
    weight: Ints


@hot_kernel
def count(
    records: Records, start: int, to: Counters, origin: int, shift: int, picks: Picks, picked: int
) -> tuple[int, int]:
    """Count from `start` up to the first id that has no slot. Returns that index, and the picks so far."""
    for i in range(start, len(records.ids)):
        id_, row = records.ids[i], records.rows[i]
        if id_ < 0:
            continue
        slot = to.hints[id_ & (MAX_GROUPS - 1)]
        if to.groups[slot].id != id_:
            slot = 0
            while to.groups[slot].id != id_:
                slot += 1
                if slot == len(to.groups):
                    return i, picked
            to.hints[id_ & (MAX_GROUPS - 1)] = slot
        group = to.groups[slot]
        if group.records == 0:
            group.first_row, group.first_time = row, records.times[i]
        group.records += 1
        group.last_row, group.last_time = row, records.times[i]
        stretch = max(row - origin, 0) >> shift
        to.stretches[slot, stretch] += 1
        if records.outliers[i]:  # one glitch would swamp a mean
            group.outliers += 1
            to.stretch_outliers[stretch] += 1
            continue
        weight = group.records - group.outliers - group.sampled
        if weight < LONGEST_STRIDE and weight * FULLY_SAMPLED <= group.sampled:
            continue
        group.sampled += weight
        picks.record[picked], picks.slot[picked], picks.weight[picked] = i, slot, weight
        picked += 1
        for j in range(records.values.shape[1]):
            value, moments = records.values[i, j], to.moments[slot, j]
            if np.isfinite(value):
                moments.weight += weight
                step = value - moments.mean
                moments.mean += step * weight / moments.weight
                moments.squares += weight * step * (value - moments.mean)
    return len(records.ids), picked


class Tally:
    """Each group has a slot: its index in every array here, and in the timeline's counts."""

    def __init__(self) -> None:
        self.slots: dict[int, int] = {}
        self.groups = np.zeros(0, GROUP)
        self.moments = np.zeros((0, 0), MOMENTS)
        self.labels = np.zeros((0, MAX_LABELS + 1))
        self.recent_labels = self.labels.copy()  # faded, for a map, whose nodes move
        self.timeline = Timeline()
        self.records = 0  # with an answer
        self.outliers = 0
        self.dropped = 0  # groups that made way
        self._hints = np.zeros(MAX_GROUPS, np.int64)
        self._grow()

    def use_features(self, width: int) -> None:
        """Start the typical values afresh, because the columns have been chosen."""
        self.moments = np.zeros((len(self.groups), width), MOMENTS)

    def clear(self) -> None:
        """Count from nothing again. Groups keep their slots and colours."""
        for field in ("records", "outliers", "sampled"):
            self.groups[field] = 0
        for array in (
            self.moments,
            self.labels,
            self.recent_labels,
            self.timeline.counts,
            self.timeline.outliers,
        ):
            array[...] = 0
        self.records = self.outliers = 0

    def add(self, records: Records) -> Picks:
        timeline, size = self.timeline, len(records.ids)
        timeline.cover(int(records.rows[0]), int(records.rows[-1]))
        picks = Picks(*np.empty((3, size), np.int64))
        done = picked = 0
        while True:
            to = Counters(self.groups, self._hints, self.moments, timeline.counts, timeline.outliers)
            done, picked = count(records, done, to, timeline.origin, timeline.shift, picks, picked)
            if done == size:
                break
            self.slot(int(records.ids[done]), int(records.rows[done]))
        self.records += int(np.count_nonzero(records.ids >= 0))
        self.outliers = int(timeline.outliers.sum())
        return Picks(*(column[:picked] for column in picks))

    def add_labels(self, picks: Picks, codes: Ints, size: int) -> None:
        """Take in the labels of the picks among the `size` records last added."""
        known = codes >= 0
        cells, weights = picks.slot[known] * self.labels.shape[1] + codes[known], picks.weight[known]
        np.add.at(self.labels.ravel(), cells, weights.astype(np.float64))
        self.recent_labels *= 0.5 ** (size / LABEL_HALF_LIFE)
        np.add.at(
            self.recent_labels.ravel(),
            cells,
            weights * np.exp2((picks.record[known] - size) / LABEL_HALF_LIFE),
        )

    def slot(self, id_: int, row: int) -> int:
        """The slot of a group, which gets one now if it is new."""
        if id_ in self.slots:
            return self.slots[id_]
        slot = self._free_slot(row)
        self.slots[id_] = slot
        # A group keeps its colour for good. It takes one that no large or active group has, if it can.
        others = self.groups[self.groups["id"] >= 0]
        claims = (np.sqrt(others["records"]) + 10) * np.where(row - others["last_row"] < ACTIVE_ROWS, 4, 1)
        colour = np.bincount(others["colour"], claims, COLOURS).argmin()
        self.groups[slot] = 0
        group = self.groups[slot]
        group["id"], group["colour"], group["last_row"] = id_, colour, row
        return slot

    def _free_slot(self, row: int) -> int:
        if len(self.slots) < MAX_GROUPS:
            if len(self.slots) == len(self.groups):
                self._grow()
            return len(self.slots)
        idle = np.maximum(row - self.groups["last_row"], 0)
        slot = int(np.argmin((self.groups["records"] + 1) / (idle + 1)))
        del self.slots[int(self.groups["id"][slot])]
        self.groups["id"][slot] = -1
        self.moments[slot] = self.labels[slot] = self.recent_labels[slot] = self.timeline.counts[slot] = 0
        self.dropped += 1
        return slot

    def _grow(self) -> None:
        more = min(max(len(self.groups), COLOURS), MAX_GROUPS - len(self.groups))

        def grown(array: NDArray[Any]) -> NDArray[Any]:
            return np.concatenate([array, np.zeros((more, *array.shape[1:]), array.dtype)])

        self.groups, self.moments, self.labels = grown(self.groups), grown(self.moments), grown(self.labels)
        self.recent_labels, self.timeline.counts = grown(self.recent_labels), grown(self.timeline.counts)
        self.groups["id"][-more:] = -1
