"""The records' own time: its span, its gaps, and where it steps backwards."""

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Ints
from idestream_core.columns.times import NO_TIME

KEPT_STEPS = 1000  # of each direction, the longest
CADENCE_STEPS = 1000  # the first forward steps set what is usual
STEADY = 1.15  # a cadence is steady if nine steps in ten are within this of the median; months are
STEADY_GAP = 1.5  # then one missed reading is a gap
RANDOM_GAP = 10  # else this many times the ninth decile, which random arrivals pass once in 10^10


class Step(NamedTuple):
    """From one record's time to that of the next, which is at `row`. Times are microseconds."""

    row: int
    before: int
    after: int
    skipped: int = 0  # records between the two, which were rejected or had no time


class Clock:
    def __init__(self) -> None:
        self.earliest = self.latest = self.last = NO_TIME
        self.backward_count = 0
        self._last_row = 0
        self._cadence = np.empty(0, np.int64)
        self._forward = np.empty((0, 4), np.int64)  # Steps, longest first
        self._backward = np.empty((0, 4), np.int64)

    def add(self, rows: Ints, times: Ints) -> None:
        if (times == NO_TIME).any():
            rows, times = rows[times != NO_TIME], times[times != NO_TIME]
        if not len(times):
            return
        if self.last == NO_TIME:
            self.earliest = self.latest = self.last = int(times[0])
        self.earliest, self.latest = min(self.earliest, int(times.min())), max(self.latest, int(times.max()))
        steps = np.diff(times, prepend=self.last)
        row_before = self._last_row
        self.last, self._last_row = int(times[-1]), int(rows[-1])
        if room := CADENCE_STEPS - len(self._cadence):
            self._cadence = np.concatenate([self._cadence, steps[steps > 0][:room]])

        def longest(kept: Ints, lengths: Ints) -> Ints:
            floor = abs(kept[-1, 2] - kept[-1, 1]) if len(kept) == KEPT_STEPS else 0
            at = np.flatnonzero(lengths > floor)
            if not len(at):
                return kept
            skipped = rows[at] - np.where(at > 0, rows[at - 1], row_before) - 1
            new = np.column_stack([rows[at], times[at] - steps[at], times[at], skipped])
            both = np.concatenate([kept, new])
            return both[np.argsort(-abs(both[:, 2] - both[:, 1]), kind="stable")[:KEPT_STEPS]]

        self._forward = longest(self._forward, steps)
        if backward := int(np.count_nonzero(steps < 0)):
            self.backward_count += backward
            self._backward = longest(self._backward, -steps)

    def gaps(self) -> list[Step]:
        """Unusually long steps, longest first. There may be more if there are KEPT_STEPS of them."""
        if not len(self._cadence):
            return []
        ordered = np.sort(self._cadence)
        median, decile = ordered[(len(ordered) - 1) // 2], ordered[(len(ordered) - 1) * 9 // 10]
        usual = decile * (STEADY_GAP if decile <= median * STEADY else RANDOM_GAP)
        long = self._forward[:, 2] - self._forward[:, 1] > usual
        return [Step(*step) for step in self._forward[long].tolist()]

    def backward_steps(self) -> list[Step]:
        return [Step(*step) for step in self._backward.tolist()]
