"""Records in many features, a row for each feature, and the products that find their main directions."""

import math

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.kernels import helper, inlined, routine
from idestream_core.jit.simd import (
    WIDE,
    WIDTH,
    Pack,
    larger,
    load_column,
    load_first,
    load_wide,
    smaller,
    store,
    to_double,
    to_single,
    total,
    where,
    wide_zeros,
    zeros,
)
from idestream_core.models.clustering.sampling import spread_index
from idestream_core.models.clustering.search.points import padded

PROBED = 256  # records from which a range is taken; the third from each end is near the 1% quantile
AXES = 4  # are worked on together, so there must be a multiple of this many


@inlined
def _three_lowest(so_far: tuple[Pack, Pack, Pack], values: Pack) -> tuple[Pack, Pack, Pack]:
    first, second, third = so_far
    return (
        smaller(values, first),
        smaller(larger(first, values), second),
        smaller(larger(second, values), third),
    )


@routine
def robust_range(values: Floats, members: Ints) -> Floats:
    """Each column's third lowest and third highest value, among evenly spread rows of the `members`.

    Gaps are passed over. The two rows of the result are filled up to whole packs.
    """
    width, none = values.shape[1], to_double(zeros()) + np.inf
    bounds = np.empty((2, (width + WIDTH - 1) // WIDTH * WIDTH))
    for j in range(0, width, WIDTH):
        low = negated_high = (none, none, none)
        for turn in range(min(len(members), PROBED)):
            row = load_first(values, (members[spread_index(turn, PROBED, len(members))], j), width - j)
            low, negated_high = _three_lowest(low, row), _three_lowest(negated_high, 0.0 - row)
        too_few = low[2] > 0.0 - negated_high[2]
        store(bounds, (0, j), where(too_few, low[0], low[2]))
        store(bounds, (1, j), 0.0 - where(too_few, negated_high[0], negated_high[2]))
    return bounds


@routine
def standardised(values: Floats, middles: Floats, gains: Floats) -> Singles:
    """The columns for which there are `gains`, with 0 for a gap, and filled up with zeros."""
    size = len(values)
    columns = np.empty((len(gains), padded(size)), np.float32)
    for start in range(0, size, WIDTH):
        for j in range(len(gains)):
            places = (load_column(values, (start, j), size - 1) - middles[j]) * gains[j]
            store(columns, (j, start), to_single(where(abs(places) > 0.0, places, 0.0)))
    for j in range(len(gains)):
        for i in range(size, columns.shape[1]):
            columns[j, i] = 0.0
    return columns


@helper
def project(columns: Singles, axes: Singles, first: int, places: Singles) -> None:
    """Each record's place along each axis, from record `first` on."""
    for start in range(first, columns.shape[1], WIDE):
        for k in range(0, len(axes), AXES):
            four = axes[k : k + AXES]
            p = q = r = s = wide_zeros()
            for j in range(len(columns)):
                values = load_wide(columns, (j, start))
                p, q = p + values * four[0, j], q + values * four[1, j]
                r, s = r + values * four[2, j], s + values * four[3, j]
            store(places, (k, start), p)
            store(places, (k + 1, start), q)
            store(places, (k + 2, start), r)
            store(places, (k + 3, start), s)


@helper
def pull(columns: Singles, axes: Singles, first: int, places: Singles, pulled: Singles) -> None:
    """Each axis times the scatter matrix of the centred records from `first` on. `places` is scratch."""
    project(columns, axes, first, places)
    for k in range(0, len(axes), AXES):
        for j in range(len(columns)):
            p = q = r = s = wide_zeros()
            for start in range(first, columns.shape[1], WIDE):
                values = load_wide(columns, (j, start))
                p, q = (
                    p + values * load_wide(places, (k, start)),
                    q + values * load_wide(places, (k + 1, start)),
                )
                r += values * load_wide(places, (k + 2, start))
                s += values * load_wide(places, (k + 3, start))
            pulled[k, j], pulled[k + 1, j] = total(p), total(q)
            pulled[k + 2, j], pulled[k + 3, j] = total(r), total(s)


@helper
def add_scaled(sums: Singles, values: Singles, factor: float) -> None:
    single = np.float32(factor)
    for i in range(len(sums)):
        sums[i] += single * values[i]


@helper
def scale(values: Singles, factor: float) -> None:
    single = np.float32(factor)
    for i in range(len(values)):
        values[i] *= single


@helper
def dot(first: Singles, second: Singles) -> float:
    product = np.float32(0.0)
    for i in range(len(first)):
        product += first[i] * second[i]
    return float(product)


@helper
def orthonormalise(basis: Singles) -> None:
    for k in range(len(basis)):
        for earlier in range(k):
            add_scaled(basis[k], basis[earlier], -dot(basis[k], basis[earlier]))
        length = math.sqrt(dot(basis[k], basis[k]))
        scale(basis[k], 1.0 / length if length > 1e-18 else 0.0)
