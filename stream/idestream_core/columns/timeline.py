"""Recalls the time of an earlier row in fixed memory, to date the start of a drift."""

import numpy as np

from idestream_core.columns.times import LOCAL, NO_TIME, Times


class Timeline:
    """The times of earlier rows: each of the last 1,024, and ever sparser ones before them."""

    _SLOTS = 1024
    _STRIDES = (1, 16, 256, 4096, 65536)

    def __init__(self) -> None:
        self.rings = np.full((len(self._STRIDES), self._SLOTS, 2), NO_TIME)

    def recall(self, row: int, now: int, times: Times, first_row: int) -> str | None:
        """The time at or shortly after `row`, as known at row `now` of the batch that is not yet noted."""
        for ring, stride in zip(self.rings, self._STRIDES, strict=True):
            if now - row < stride * self._SLOTS:
                slot = -(-row // stride)
                index = slot * stride - first_row
                pair = ring[slot % self._SLOTS] if index < 0 else np.array([part[index] for part in times])
                text: str | None = Times(pair[:1], pair[1:]).text()[0].as_py()
                return text
        return None

    def note(self, times: Times, first_row: int) -> None:
        for ring, stride in zip(self.rings, self._STRIDES, strict=True):
            index = np.arange(-first_row % stride, len(times.micros), stride)[-self._SLOTS :]
            micros, styles = times.take(index)
            slots = (first_row + index) // stride % self._SLOTS
            ring[slots, 0], ring[slots, 1] = micros, np.where(micros == NO_TIME, LOCAL, styles)
