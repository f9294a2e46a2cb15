"""The devices of a run with --by: how many records each has sent, and when."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from idestream_consumers.reporting.history.slots import Slots, padded
from idestream_consumers.reporting.history.vocabulary import distinct

if TYPE_CHECKING:
    from idestream_core.arrays import Ints
    from idestream_core.data.columnar import Column

DEVICE = np.dtype([(name, np.int64) for name in ("records", "first_row", "last_row", "last_time")])


class Devices:
    """When there is no room, the longest silent make way. A stream without --by is one device, in slot 0."""

    def __init__(self, capacity: int) -> None:
        self.slots = Slots[str](capacity)
        self.table = np.zeros(1, DEVICE)

    def find(self, names: Column) -> tuple[Ints, Ints]:
        """Each record's slot, and the slots of the devices that made way."""
        keys, index = distinct(names)
        given = self.slots.give(keys, lambda: self.table["last_row"].astype(np.float64))
        self.table = padded(self.table, len(self.slots.keys))
        self.table[given.freed] = 0
        return given.slots.take(index), given.freed

    def ordinals(self, slots: Ints) -> Ints:
        """For records that are yet to be added, how many of the same device come before each."""
        places = np.arange(len(slots))
        if len(self.table) > 1:
            order, counts = np.argsort(slots, kind="stable"), np.bincount(slots)
            places[order] = places - np.repeat(counts.cumsum() - counts, counts)
        ordinals: Ints = places + self.table["records"].take(slots)
        return ordinals

    def add(self, slots: Ints, rows: Ints, times: Ints) -> None:
        table, counts = self.table, np.array([len(slots)])
        if len(table) > 1:
            counts = np.bincount(slots, minlength=len(table))
        else:
            slots, rows, times = slots[[0, -1]], rows[[0, -1]], times[[0, -1]]
        # Of several writes to one slot, the last stays.
        new = np.flatnonzero(table["records"].take(slots) == 0)[::-1]
        table["first_row"][slots[new]] = rows[new]
        table["last_row"][slots], table["last_time"][slots] = rows, times
        table["records"] += counts

    def slot(self, name: str | None) -> int | None:
        """None if the device has been forgotten."""
        return 0 if name is None else self.slots.of.get(name)
