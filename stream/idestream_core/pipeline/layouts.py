"""Where each device's features lie among the stream's, and records held until a device's are chosen."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.columns.choice import Choice
from idestream_core.columns.subset import Subset
from idestream_core.models.base import Setup

_CELL = np.dtype([("id", np.int32), ("value", np.float64)])
_ROW = -1  # the id of the cell that begins a record, and holds its row


class Layout(NamedTuple):
    """What all devices with the same columns share."""

    subset: Subset
    choice: Choice
    setup: Setup
    places: Ints | None  # of its features among the stream's; None if it has them all


class Layouts:
    """For one choice of columns. `ids` lists the features of all so far, so held records outlast it."""

    def __init__(self, choice: Choice, base: Setup, ids: list[str]) -> None:
        self.choice, self._base = choice, base
        keys = [f"{name} (category)" if name in choice.categories else name for name in choice.features]
        self.ids = list(dict.fromkeys([*ids, *keys]))
        id_of = {key: number for number, key in enumerate(self.ids)}
        self._cell_ids = np.array([_ROW, *map(id_of.get, keys)], np.int32)
        self._places = np.full(len(self.ids) + 1, len(keys) + 1)  # past the end, for a feature that is gone
        self._places[self._cell_ids] = np.arange(len(keys) + 1)
        self._layouts: dict[Subset, Layout] = {}

    def whole(self) -> Layout:
        return self.of(Subset(self.choice.columns))

    def of(self, subset: Subset) -> Layout:
        if subset not in self._layouts:
            own = self.choice.only(set(subset.columns))
            if own.columns == self.choice.columns:
                places = None
            else:
                place = {name: at for at, name in enumerate(self.choice.features)}
                places = np.array([place[name] for name in own.features], np.int64)
            setup = own.setup(self._base) if own.columns else self._base
            self._layouts[subset] = Layout(subset._replace(columns=own.columns), own, setup, places)
        return self._layouts[subset]

    def pack(self, values: Floats, rows: Ints) -> tuple[bytes, list[int]]:
        """The filled cells alone, since a device may have few of many columns, and where each record ends."""
        cells = np.empty((len(rows), len(self._cell_ids)), _CELL)
        cells["id"], numbers = self._cell_ids, cells["value"]
        numbers[:, 0], numbers[:, 1:] = rows, values
        filled = ~np.isnan(numbers)
        return cells[filled].tobytes(), (np.cumsum(filled.sum(axis=1)) * _CELL.itemsize).tolist()

    def unpack(self, packed: bytes | bytearray) -> tuple[Floats, Ints]:
        cells = np.frombuffer(packed, _CELL)
        records = np.cumsum(cells["id"] == _ROW) - 1
        table = np.full((records[-1] + 1, len(self._cell_ids) + 1), np.nan)
        table[records, self._places[cells["id"]]] = cells["value"]
        return np.ascontiguousarray(table[:, 1:-1]), table[:, 0].astype(np.int64)
