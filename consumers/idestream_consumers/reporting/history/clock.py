"""The records' own time: its span, its gaps, and where it steps backwards."""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Ints
from idestream_core.columns.times import LOCAL, NO_TIME

KEPT_STEPS = 1000  # of each direction, the longest
CADENCE_STEPS = 1000  # the first forward steps set what is usual
STEADY = 1.15  # a cadence is steady if nine steps in ten are within this of the median; months are
STEADY_GAP = 1.5  # then one missed reading is a gap
RANDOM_GAP = 10  # else this many times the ninth decile, which random arrivals pass once in 10^10
# A logger that is a little slow, and writes whole seconds or other ticks, skips one now and then.
ROUNDINGS = 5  # a step of two ticks that comes more often than this is taken for that
LONGEST_TICK = 60_000_000  # a minute


class Step(NamedTuple):
    """From one record's time to that of the next, which is at `row`. Times are microseconds."""

    row: int
    before: int
    after: int
    skipped: int = 0  # records between the two, which were rejected or had no time


class Clock:
    def __init__(self) -> None:
        self.earliest = self.latest = self.last = NO_TIME
        self.style = LOCAL
        self.backward_count = 0
        self._last_row = self._tick = self._double_steps = 0
        self._usual = math.inf
        self._cadence = np.empty(0, np.int64)
        self._forward = np.empty((0, 4), np.int64)  # Steps, longest first
        self._backward = np.empty((0, 4), np.int64)

    @property
    def usual(self) -> float:
        """The longest step that is no gap."""
        is_rounded = self._double_steps > ROUNDINGS and self._tick <= LONGEST_TICK
        return max(self._usual, 2 * self._tick) if is_rounded else self._usual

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
            self._usual, self._tick = _longest_usual(self._cadence), int(np.gcd.reduce(self._cadence))
        doubles = np.flatnonzero(steps == 2 * self._tick) if self._tick else steps[:0]

        def skipped(at: Ints) -> Ints:
            return rows[at] - np.where(at > 0, rows[at - 1], row_before) - 1

        self._double_steps += int(np.count_nonzero(skipped(doubles) == 0))

        def longest(kept: Ints, lengths: Ints) -> Ints:
            floor = abs(kept[-1, 2] - kept[-1, 1]) if len(kept) == KEPT_STEPS else 0
            at = np.flatnonzero(lengths > floor)
            if not len(at):
                return kept
            new = np.column_stack([rows[at], times[at] - steps[at], times[at], skipped(at)])
            both = np.concatenate([kept, new])
            return both[np.argsort(-abs(both[:, 2] - both[:, 1]), kind="stable")[:KEPT_STEPS]]

        self._forward = longest(self._forward, steps)
        if backward := int(np.count_nonzero(steps < 0)):
            self.backward_count += backward
            self._backward = longest(self._backward, -steps)

    def gaps(self) -> list[Step]:
        """Unusually long steps, longest first. There may be more if there are KEPT_STEPS of them."""
        rows, before, after, _ = self._forward.T
        long = after - before > self.usual
        long &= ~np.isin(rows, [self._backward[:, 0] - 1, self._backward[:, 0] + 1])  # one record out of turn
        return [Step(*step) for step in self._forward[long].tolist()]

    def backward_steps(self) -> list[Step]:
        return [Step(*step) for step in self._backward.tolist()]


def _longest_usual(steps: Ints) -> float:
    if not len(steps):
        return math.inf
    median, decile = np.sort(steps)[[(len(steps) - 1) // 2, (len(steps) - 1) * 9 // 10]].tolist()
    return float(decile * (STEADY_GAP if decile <= median * STEADY else RANDOM_GAP))
