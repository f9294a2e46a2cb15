"""The held records, in order, for the rare work that is done in numpy."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.drift.series import BLOCK, CLUSTER, LARGEST, ROW

EVEN_BLOCKS = 24
USUAL = 0.8  # the quantile of deviations that is called usual, so that up to a fifth may be junk
REACH = 2.5  # usual deviations at which a value is clipped: 3.2 standard deviations of a normal one


class Sample(NamedTuple):
    columns: Floats  # [column, record]; NaN where a value is missing
    ages: Ints  # how many records the monitor had seen before each
    width: int  # the first so many columns are numbers

    @classmethod
    def of(cls, held: Floats, serials: Ints, numbers: int, start: int = 0) -> Sample:
        """The records from the age `start` on."""
        order = serials.argsort()[np.count_nonzero(serials <= start // BLOCK) :]
        columns = held[order].reshape(len(order) * BLOCK, -1).T.copy()
        columns[~(np.abs(columns) < LARGEST)] = np.nan
        ages = ((serials[order, None] - 1) * BLOCK + np.arange(BLOCK)).ravel()
        return cls(columns, ages, numbers).between(start)

    def between(self, start: float, stop: float = np.inf) -> Sample:
        part = slice(*self.ages.searchsorted([start, stop]))
        return Sample(self.columns[:, part], self.ages[part], self.width)

    def evenly(self) -> Sample:
        """Without most of the latest blocks, which are held more densely than the older ones."""
        blocks = self.ages // BLOCK
        picks = blocks[blocks.searchsorted(np.linspace(blocks[0], blocks[-1], EVEN_BLOCKS))]
        kept = (blocks == picks[:, None]).any(axis=0)
        return Sample(self.columns[:, kept], self.ages[kept], self.width)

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
    def codes(self) -> Floats:
        return self.columns[self.width : CLUSTER]

    @property
    def clusters(self) -> Floats:
        return self.columns[CLUSTER]  # type: ignore[no-any-return]

    @property
    def rows(self) -> Floats:
        return self.columns[ROW]  # type: ignore[no-any-return]

    def steps(self, values: Floats) -> Floats:
        """The change in per-record `values` since the record before; NaN if that is not held."""
        steps = np.empty(values.shape)
        np.subtract(values[..., 1:], values[..., :-1], out=steps[..., 1:])
        steps[..., 1:][..., self.ages[1:] - self.ages[:-1] > 1] = steps[..., :1] = np.nan
        return steps


def means(values: Floats) -> Floats:
    """Of each row, without its NaNs. It is NaN if there is nothing else."""
    absent = np.isnan(values)
    counts = values.shape[-1] - absent.sum(axis=-1)
    mean: Floats = np.where(absent, 0.0, values).sum(axis=-1) / np.where(counts, counts, np.nan)
    return mean


def quantiles(values: Floats, share: float) -> Floats:
    """Of each row, as a column, without its NaNs; 0 if there is nothing else. Far faster than numpy's."""
    ordered = np.sort(values, axis=1)
    counts = (ordered == ordered).sum(axis=1)
    found = ordered[np.arange(len(counts)), (share * (counts - 1) + 0.5).astype(int)]
    return np.where(counts, found, 0.0)[:, None]


def clipped(deviations: Floats, reach: float = REACH) -> Floats:
    """Each row, clipped. Zeros do not count as usual, or a reading that seldom moves would have no room."""
    sizes = np.abs(deviations)
    limit = reach * quantiles(np.where(sizes > 0, sizes, np.nan), USUAL)
    result: Floats = np.maximum(np.minimum(deviations, limit), -limit)
    return result


def filled(values: Floats) -> Floats:
    """With 0 for NaN."""
    return np.where(values == values, values, 0.0)
