"""The held records, in order, for the rare work that is done in numpy."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.drift.series import BLOCK, CLUSTER, CLUSTER_SERIES, LARGEST, ROW
from idestream_core.jit.kernels import helper, hot_kernel
from idestream_core.models.base import CODES

EVEN_BLOCKS = 24  # about as many as are held of any stretch that a slow change is told from


class Sample(NamedTuple):
    columns: Floats  # [column, record]; NaN where a value is missing
    ages: Ints  # how many records the monitor had seen before each
    width: int  # the first so many columns are numbers

    @classmethod
    def of(cls, held: Floats, serials: Ints, numbers: int, start: int = 0) -> Sample:
        """The records from the age `start` on."""
        places = serials.argsort()
        places = places[serials[places].searchsorted(max(start, 0) // BLOCK, "right") :]
        skipped = max(start - (int(serials[places[0]]) - 1) * BLOCK, 0) if len(places) else 0
        size = len(places) * BLOCK - skipped
        columns, ages = np.empty((held.shape[2], size)), np.empty(size, np.int64)
        _gather(held, serials, places, skipped, columns, ages)
        return cls(columns, ages, numbers)

    def between(self, start: int, stop: int | None = None) -> Sample:
        part = slice(self.ages.searchsorted(start), None if stop is None else self.ages.searchsorted(stop))
        return Sample(self.columns[:, part], self.ages[part], self.width)

    def latest(self, size: int) -> Sample:
        return Sample(self.columns[:, -size:], self.ages[-size:], self.width)

    def evenly(self) -> Sample:
        """Without most of the latest blocks, which are held more densely than the older ones."""
        if not self.size:
            return self
        kept = np.empty(len(self.ages), np.int64)
        kept = kept[_spread_evenly(self.ages, kept) :]
        if len(kept) == len(self.ages):
            return self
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
        clusters = self.clusters
        series: Ints = (1 + clusters % (CLUSTER_SERIES - 1)) * (clusters >= 0)
        return series

    @property
    def rows(self) -> Ints:
        return np.asarray(self.columns[ROW], np.int64)

    def steps(self, values: Floats) -> Floats:
        """The change in each row of `values` since the record before; NaN if that is not held."""
        steps = np.empty(values.shape)
        _difference(np.ascontiguousarray(values), self.ages, steps)
        return steps


@hot_kernel
def _spread_evenly(ages: Ints, kept: Ints) -> int:
    """Keep the last block of each equal share of the span. Return where its indices start in `kept`."""
    last, blocks = ages[-1] // BLOCK, ages[-1] // BLOCK + 1 - ages[0] // BLOCK
    start, block, share, is_kept = len(ages), -1, -1, False
    for i in range(len(ages) - 1, -1, -1):
        if ages[i] // BLOCK != block:
            block, later = ages[i] // BLOCK, share
            share = (last - block) * EVEN_BLOCKS // blocks
            is_kept = share != later
        if is_kept:
            start -= 1
            kept[start] = i
    return start


@hot_kernel
def _gather(held: Floats, serials: Ints, places: Ints, skipped: int, columns: Floats, ages: Ints) -> None:
    at = 0
    for k in range(len(places)):
        first = 0 if k else skipped
        block = held[places[k], first:]
        for j in range(len(columns)):
            part = columns[j, at:]
            for i in range(len(block)):
                part[i] = block[i, j] if abs(block[i, j]) < LARGEST else np.nan
        for i in range(len(block)):
            ages[at + i] = (serials[places[k]] - 1) * BLOCK + first + i
        at += len(block)


@helper
def steps_of(row: Floats, ages: Ints, steps: Floats) -> None:
    for i in range(min(len(ages), 1)):
        steps[i] = np.nan
    for i in range(len(ages) - 1):
        steps[i + 1] = row[i + 1] - row[i] if ages[i + 1] == ages[i] + 1 else np.nan


@hot_kernel
def _difference(values: Floats, ages: Ints, steps: Floats) -> None:
    for j in range(len(values)):
        steps_of(values[j], ages, steps[j])
