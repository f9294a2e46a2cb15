"""The series that are watched: six for each number, and the shares of categories and clusters."""

from __future__ import annotations

from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Ints
from idestream_core.jit.simd import WIDTH
from idestream_core.models.base import CODES

BLOCK = 16  # records that are measured together, and so the time from one test to the next

# The kinds of series that a number has. A step is its change since the record before, and a residual is what
# its partners, the features that predict it, leave unexplained.
STEP, STUCK, LEVEL, GAP, RESIDUAL, RESIDUAL_STEP = range(6)
PLAIN_KINDS, KINDS = 4, 6  # the plain ones need no partners
VALUES = CODES + 1  # series of a category; the last is for its gaps
CLUSTER_SERIES = 16  # the first is for outliers, and ids take the others in turn

# Series stand in groups: two kinds make one, and categories go with levels. A group can be muted, or start
# afresh, since new partners make earlier residuals meaningless, and new ids the shares of clusters.
STEPS, LEVELS, RESIDUALS, CLUSTERS = range(4)
GROUPS = 4

# A held record is its numbers, its categories, and then these.
CLUSTER, ROW = -2, -1
OUTLIER = -1.0  # in place of a cluster
LARGEST = 1e37  # a value beyond this is no measurement, and would not fit in single precision


def padded(size: int) -> int:
    return -(-size // WIDTH) * WIDTH


class Layout(NamedTuple):
    """Where each series stands in the monitor's tables."""

    numbers: Ints  # [kind, feature]
    values: Ints  # [category, code]
    clusters: Ints
    bounds: tuple[int, ...]  # of the groups
    kinds: Ints  # by series; -1 for those of no number
    of: tuple[slice, ...]  # by kind, the same as `numbers`, but quicker to index with

    @property
    def size(self) -> int:
        return self.numbers.size + self.values.size + self.clusters.size

    def number_of(self, series: int) -> tuple[int, int] | None:
        """The kind and the feature of a number's series."""
        kind = self.kinds.item(series)
        return None if kind < 0 else (kind, int(series) - self.numbers.item(kind, 0))

    def feature_of(self, series: int) -> int | None:
        """None for a cluster's series."""
        if found := self.number_of(series):
            return found[1]
        category = (series - self.bounds[LEVELS] - 2 * self.numbers.shape[1]) // VALUES
        return self.numbers.shape[1] + category if 0 <= category < len(self.values) else None


@cache
def layout(numbers: int, categories: int) -> Layout:
    sizes = 2 * numbers, 2 * numbers + VALUES * categories, 2 * numbers, CLUSTER_SERIES
    bounds = tuple(accumulate(map(padded, sizes), initial=0))
    by_kind = np.array(bounds[:CLUSTERS])[:, None] + np.arange(2 * numbers)
    by_kind, kinds = by_kind.reshape(KINDS, numbers), np.full(bounds[-1], -1)
    kinds[by_kind] = np.arange(KINDS)[:, None]
    return Layout(
        by_kind,
        bounds[LEVELS] + 2 * numbers + np.arange(VALUES * categories).reshape(categories, VALUES),
        bounds[CLUSTERS] + np.arange(CLUSTER_SERIES),
        bounds,
        kinds,
        tuple(
            slice(start, start + numbers) for first in bounds[:CLUSTERS] for start in (first, first + numbers)
        ),
    )
