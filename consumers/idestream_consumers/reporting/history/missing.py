"""Missing values, by column."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np

from idestream_consumers.reporting.history.slots import padded

if TYPE_CHECKING:
    from idestream_consumers.reporting.history.columns import Columns
    from idestream_consumers.reporting.history.records import Records
    from idestream_core.arrays import Flags, Ints


class MissingValues:
    """Devices may have different columns, and one that has never had a column does not miss it."""

    def __init__(self, by_device: bool) -> None:
        self.counts: Counter[str] = Counter()
        self._by_device = by_device
        self._has: dict[str, Flags] = {}  # by column and device's slot

    def add(self, columns: Columns, records: Records) -> None:
        places = {columns.features[at]: at for at in columns.singles()}
        places |= {vector.name: vector.start for vector in columns.vectors}
        for name, at in places.items():
            blank = np.isnan(records.values[:, at])
            if self._by_device:
                has = padded(self._has.get(name, blank[:0]), records.devices.max() + 1)
                has[records.devices[~blank]] = True
                self._has[name], blank = has, blank & has[records.devices]
            if count := int(np.count_nonzero(blank)):
                self.counts[name] += count

    def drop(self, devices: Ints) -> None:
        for has in self._has.values():
            has[devices[devices < len(has)]] = False
