"""The whole stream as a few hundred equal stretches of rows, which double in length as it grows."""

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.columns.times import NO_TIME

STRETCHES = 384  # about two pixels each on a laptop's screen
SHORTEST = 5  # as a power of two: shares of fewer than 32 records are mostly noise


class Timeline:
    def __init__(self) -> None:
        self.origin = -1  # the first row seen; a worker may join a stream at any row
        self.shift = SHORTEST
        self.used = 0
        self.counts = np.zeros((0, STRETCHES), np.int64)  # by a group's slot
        self.outliers = np.zeros(STRETCHES, np.int64)
        self.times = np.full(STRETCHES, NO_TIME)  # of each stretch's first record
        self.entropy = np.full((STRETCHES, 3), np.nan)  # its peak, and the warning and alarm levels then

    def starts(self) -> Ints:
        """The first row of each stretch in use."""
        return self.origin + (np.arange(self.used) << self.shift)

    def cover(self, first: int, last: int) -> None:
        """Make room for these rows."""
        if self.origin < 0:
            self.origin = first
        while (last - self.origin) >> self.shift >= STRETCHES:
            self._halve()
        self.used = max(self.used, ((last - self.origin) >> self.shift) + 1)

    def date(self, rows: Ints, times: Ints) -> None:
        starts = self.starts()
        undated = np.flatnonzero((self.times[: self.used] == NO_TIME) & (starts <= rows[-1]))
        first = np.searchsorted(rows, starts[undated])
        inside = (rows[first] - starts[undated]) >> self.shift == 0
        self.times[undated[inside]] = times[first[inside]]

    def trace(self, points: Floats) -> None:
        """Take in rows of (row, entropy, warning level, alarm level). Repeats do no harm."""
        if self.origin < 0:
            return
        points = points[(points[:, 0] >= self.origin) & np.isfinite(points[:, 1])]
        if not len(points):
            return
        self.cover(self.origin, int(points[:, 0].max()))
        points = points[np.argsort(points[:, 1])]  # of several writes to one stretch, the last stays
        stretch = (points[:, 0].astype(np.int64) - self.origin) >> self.shift
        higher = ~(self.entropy[stretch, 0] >= points[:, 1])
        self.entropy[stretch[higher]] = points[higher, 1:]

    def _halve(self) -> None:
        half = STRETCHES // 2
        for counts in (self.counts, self.outliers):
            counts[..., :half] = counts[..., ::2] + counts[..., 1::2]
            counts[..., half:] = 0
        self.times[:half] = np.where(self.times[::2] == NO_TIME, self.times[1::2], self.times[::2])
        self.times[half:] = NO_TIME
        early, late = self.entropy[::2], self.entropy[1::2]
        self.entropy[:half] = np.where(np.isnan(early[:, :1]) | (late[:, :1] > early[:, :1]), late, early)
        self.entropy[half:] = np.nan
        self.shift += 1
        self.used = (self.used + 1) // 2
