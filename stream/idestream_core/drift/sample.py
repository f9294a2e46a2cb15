"""The held records, in order, for the rare work that is done in numpy."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.drift.series import BLOCK, CLUSTER, CLUSTER_SERIES, LARGEST, ROW
from idestream_core.jit.kernels import hot_kernel
from idestream_core.models.base import CODES

EVEN_BLOCKS = 24  # about as many as are held of any stretch that a slow change is told from


class Sample(NamedTuple):
    columns: Floats  # [column, record]; NaN where a value is missing
    ages: Ints  # how many records the monitor had seen before each
    width: int  # the first so many columns are numbers

    @classmethod
    def of(cls, held: Floats, serials: Ints, numbers: int, start: int = 0) -> Sample:
        """The records from the age `start` on."""
        places = serials.argsort()[np.count_nonzero(serials <= max(start, 0) // BLOCK) :]
        columns, ages = (
            np.empty((held.shape[2], len(places) * BLOCK)),
            np.empty(len(places) * BLOCK, np.int64),
        )
        _gather(held, serials, places, columns, ages)
        return cls(columns, ages, numbers).between(start)

    def between(self, start: int, stop: int = 2**62) -> Sample:
        part = slice(self.ages.searchsorted(start), self.ages.searchsorted(stop))
        return Sample(self.columns[:, part], self.ages[part], self.width)

    def evenly(self) -> Sample:
        """Without most of the latest blocks, which are held more densely than the older ones."""
        blocks = self.ages // BLOCK
        shares = (blocks - blocks[0]) * EVEN_BLOCKS // (blocks[-1] + 1 - blocks[0])
        kept = (blocks == blocks[shares.searchsorted(shares)]).nonzero()[0]
        return Sample(self.columns.take(kept, axis=1), self.ages[kept], self.width)

    @property
    def size(self) -> int:
        return len(self.ages)

    @property
    def span(self) -> int:
        """How many records came from its first to its last, held or not."""
        return int(self.ages[-1] + 1 - self.ages[0])

    @property
    def numbers(self) -> Floats:
        return self.columns[: self.width]

    @property
    def codes(self) -> Ints:
        """[category, record], with CODES for a gap."""
        codes = self.columns[self.width : CLUSTER]
        return np.where((codes >= 0) & (codes < CODES), codes, CODES).astype(np.int64)

    @property
    def clusters(self) -> Ints:
        """With -1 for an outlier."""
        return np.asarray(self.columns[CLUSTER], np.int64)

    @property
    def cluster_series(self) -> Ints:
        """Of each record, counted from the first of the clusters'."""
        return np.where(self.clusters < 0, 0, 1 + self.clusters % (CLUSTER_SERIES - 1))

    @property
    def rows(self) -> Ints:
        return np.asarray(self.columns[ROW], np.int64)

    def steps(self, values: Floats) -> Floats:
        """The change in each row of `values` since the record before; NaN if that is not held."""
        steps = np.array(values, order="C")
        _difference(steps, self.ages)
        return steps


@hot_kernel
def _gather(held: Floats, serials: Ints, places: Ints, columns: Floats, ages: Ints) -> None:
    for k in range(len(places)):
        block, first = held[places[k]], k * BLOCK
        for j in range(len(columns)):
            part = columns[j, first:]
            for i in range(BLOCK):
                part[i] = block[i, j] if abs(block[i, j]) < LARGEST else np.nan
        for i in range(BLOCK):
            ages[first + i] = (serials[places[k]] - 1) * BLOCK + i


@hot_kernel
def _difference(values: Floats, ages: Ints) -> None:
    for j in range(len(values)):
        row, last, age = values[j], np.nan, -1
        for i in range(len(ages)):
            value = row[i]
            row[i] = value - last if ages[i] == age + 1 else np.nan
            last, age = value, ages[i]
