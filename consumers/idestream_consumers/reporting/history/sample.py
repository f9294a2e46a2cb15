"""Records to draw: all of the latest, and ever fewer of the older ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from idestream_consumers.reporting.history.records import Records, joined, priorities, shared

if TYPE_CHECKING:
    from collections.abc import Sequence

    from idestream_core.arrays import Ints

# A record that `age` others have followed is kept with the chance LATEST / age, or EVEN / all if that is
# more. A million records leave 3,000, which a browser redraws smoothly.
LATEST, EVEN = 256, 1500
ROOM = 1 << 22  # values: 32 megabytes, shared among a worker's partitions and their devices


class Sample:
    """Each device's records are thinned by their own count. Kept in pieces until somebody looks."""

    def __init__(self) -> None:
        self._pieces: list[Records] = []
        self._size = self._thinned_size = 0
        self._scale = 1.0  # of both chances; it falls when there are many devices

    def add(self, records: Records, counts: Ints, partitions: int) -> None:
        """`counts` are each device's records, with these."""
        self._pieces.append(self._thinned(records, counts))
        self._size += len(self._pieces[-1].rows)
        if self._size > 2 * self._thinned_size or len(self._pieces) > LATEST:
            room = max(ROOM // partitions // (records.values.shape[1] + len(records)), 2 * len(counts))
            while len(self._compact(counts).rows) > room:
                self._scale *= 0.7

    def of(self, device: int | None, counts: Ints) -> Records | None:
        """The records of one device, or of all."""
        if not self._pieces:
            return None
        records = self._compact(counts) if len(self._pieces) > 1 else self._pieces[0]
        return records if device is None else records.take(np.flatnonzero(records.devices == device))

    def drop(self, devices: Ints) -> None:
        self._pieces = [each.take(np.flatnonzero(~np.isin(each.devices, devices))) for each in self._pieces]

    def rename(self, old: Sequence[str], new: Sequence[str]) -> None:
        """Go on with other features."""
        source, target = shared(old, new)
        for at, piece in enumerate(self._pieces):
            values = np.full((len(piece.rows), len(new)), np.nan)
            values[:, target] = piece.values[:, source]
            self._pieces[at] = piece._replace(values=values)

    def _compact(self, counts: Ints) -> Records:
        kept = joined(self._thinned(piece, counts) for piece in self._pieces)
        self._pieces, self._size, self._thinned_size = [kept], len(kept.rows), len(kept.rows)
        return kept

    def _thinned(self, records: Records, counts: Ints) -> Records:
        totals = counts.take(records.devices) if len(counts) > 1 else counts[0]
        rarity = np.minimum((totals - 1 - records.ordinals) / LATEST, totals / EVEN)
        return records.take(np.flatnonzero(priorities(records.ordinals) * rarity < self._scale))
