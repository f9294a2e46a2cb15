"""The whole stream as a few hundred stretches of rows: short ones lately, and longer ones further back."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from idestream_consumers.reporting.history.slots import padded
from idestream_core.columns.times import NO_TIME

if TYPE_CHECKING:
    from idestream_core.arrays import Flags, Floats, Ints

STRETCHES = 512  # the longest are one or two of so many parts of the stream: a few pixels each
DETAIL = 48  # a later stretch is no longer than one or two of so many parts of what came after it
SHORTEST = 16  # shares of fewer records are mostly noise
KEPT_GAPS = 256  # the longest; no stretch reaches across them
WAITING = 2048  # stretches, beyond which they are merged though nobody looks


class Stretches(NamedTuple):
    """A stretch begins at a row that a power of two divides, or after a gap in time."""

    first_rows: Ints
    last_rows: Ints
    first_times: Ints
    last_times: Ints
    ranks: Ints  # that power of two: it can part stretches of up to this length
    gaps: Ints  # microseconds without a record before it, if that was unusually long
    records: Ints  # with an answer
    outliers: Ints
    counts: Ints  # by stretch and group's slot


class Timeline:
    def __init__(self) -> None:
        self._origin = -1  # the first row seen; a worker may join a stream at any row
        self._pieces: list[Stretches] = []
        self._size = 0
        self._last_times = np.full(2, NO_TIME)
        self._peaks = np.empty((0, 4))

    def add(self, rows: Ints, times: Ints, slots: Ints, outliers: Flags, usual_step: float) -> None:
        """Take in consecutive records. A step in time of more than `usual_step` is a gap."""
        if self._origin < 0:
            self._origin = int(rows[0])
        marks = np.arange(rows[0] + (self._origin - rows[0]) % SHORTEST, rows[-1] + 1, SHORTEST)
        ranks = (marks - self._origin) & (self._origin - marks)
        wanted = ranks >= self._length(marks, int(rows[-1]))
        marked = np.searchsorted(rows, marks[wanted])
        times = _filled(np.concatenate([self._last_times, times, times[-1:]]))
        self._last_times = times[-3:-1].copy()

        # It takes two records to tell the time, since one may be late or far ahead.
        def before(at: Ints) -> Ints:
            return np.maximum(times[at], times[at + 1])

        def since(at: Ints) -> Ints:
            return np.minimum(times[at + 2], times[at + 3])

        leaps = np.flatnonzero(times[2:-1] - times[1:-2] > usual_step)
        leaps = leaps[np.argsort(before(leaps) - since(leaps))[:KEPT_GAPS]]
        starts = np.unique(np.concatenate([[0], marked, leaps]))
        ends, gaps = np.append(starts[1:], len(rows)), since(starts) - before(starts)
        highest = np.zeros(len(starts), np.int64)
        np.maximum.at(highest, np.searchsorted(starts, marked), ranks[wanted])
        width = max(int(slots.max()), 0) + 2  # the first column is for records without an answer
        cells = np.repeat(np.arange(len(starts)) * width + 1, ends - starts) + slots
        counts = np.bincount(cells, minlength=len(starts) * width).reshape(-1, width)[:, 1:]
        self._pieces.append(
            Stretches(
                rows[starts],
                rows[ends - 1],
                since(starts),
                before(ends),
                highest,
                np.where(gaps > usual_step, gaps, 0),
                counts.sum(axis=1),
                np.bincount(np.searchsorted(ends, np.flatnonzero(outliers), "right"), minlength=len(starts)),
                counts,
            )
        )
        self._size += len(starts)
        if self._size > WAITING:
            self.stretches()

    def stretches(self) -> Stretches | None:
        if not self._pieces:
            return None
        width = max(piece.counts.shape[1] for piece in self._pieces)
        pieces = [piece._replace(counts=padded(piece.counts, width, axis=1)) for piece in self._pieces]
        fine = Stretches._make(np.concatenate(columns) for columns in zip(*pieces, strict=True))
        kept = fine.ranks >= self._length(fine.first_rows, int(fine.last_rows[-1]))
        longest = np.argsort(-fine.gaps, kind="stable")[:KEPT_GAPS]
        kept[0] = kept[longest[fine.gaps[longest] > 0]] = True
        starts = np.flatnonzero(kept)
        ends = np.append(starts[1:], len(kept)) - 1
        merged = Stretches(
            fine.first_rows[starts],
            fine.last_rows[ends],
            fine.first_times[starts],
            fine.last_times[ends],
            fine.ranks[starts],
            fine.gaps[starts],
            *(np.add.reduceat(sums, starts) for sums in (fine.records, fine.outliers, fine.counts)),
        )
        self._pieces, self._size = [merged], len(starts)
        return merged

    def forget(self, slots: Ints) -> None:
        """These groups have made way. Their records still count among each stretch's."""
        for piece in self._pieces:
            piece.counts[:, slots[slots < piece.counts.shape[1]]] = 0

    def trace(self, points: Floats) -> None:
        """Take in rows of (row, entropy, warning level, alarm level). Repeats do no harm."""
        self._peaks = np.concatenate([self._peaks, points[np.isfinite(points[:, 1])]])
        if len(self._peaks) > 2 * WAITING:
            line = self.stretches()
            peaks = self._peaks[:0] if line is None else self.peaks(line)
            self._peaks = peaks[np.isfinite(peaks[:, 0])]

    def peaks(self, line: Stretches) -> Floats:
        """For each stretch, the traced point of the highest entropy, or NaN."""
        points = self._peaks[self._peaks[:, 0] >= self._origin]
        points = points[np.argsort(points[:, 1])]  # of several writes to one stretch, the last stays
        peaks = np.full((len(line.first_rows), 4), np.nan)
        peaks[np.searchsorted(line.first_rows, points[:, 0], "right") - 1] = points
        return peaks

    def _length(self, rows: Ints, last: int) -> Floats:
        """How long stretches should be at these rows."""
        return np.maximum(np.minimum((last - rows) / DETAIL, (last - self._origin) / STRETCHES), SHORTEST)


def _filled(times: Ints) -> Ints:
    """A blank time takes the one before it, or else the first there is."""
    known = times != NO_TIME
    if known.all() or not known.any():
        return times
    return times[np.maximum.accumulate(np.where(known, np.arange(len(times)), known.argmax()))]
