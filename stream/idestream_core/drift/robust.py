"""Statistics of the rows of a table, which neither gaps (NaN) nor glitches upset.

They are compiled, because numpy's would cost more for each alarm than the loop does for 100,000 records.
"""

from __future__ import annotations

import math

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.jit.kernels import helper, hot_kernel

USUAL = 0.8  # the quantile of deviations that is called usual, so that up to a fifth may be junk
REACH = 2.5  # usual deviations at which a value is clipped: 3.2 standard deviations of a normal one
POLLED = 96  # values from which a quantile is taken, at most; a tenth of junk then stays under a fifth


def filled(values: Floats) -> Floats:
    """With 0 for NaN."""
    return np.where(values == values, values, 0.0)


def usual_deviations(values: Floats) -> Floats:
    """From 0. Deviations of 0 do not count, or a reading that seldom moves would have none."""
    return _clipped(values, REACH, False, math.nan)[1]


def clipped(values: Floats, reach: float = REACH, gap: float = math.nan) -> Floats:
    """At so many usual deviations from 0, with `gap` for NaN."""
    return _clipped(values, reach, False, gap)[0]


def centred(values: Floats, reach: float = REACH, gap: float = math.nan) -> Floats:
    """The same, of the deviations from the medians."""
    return _clipped(values, reach, True, gap)[0]


def _clipped(values: Floats, reach: float, is_centred: bool, gap: float) -> tuple[Floats, Floats]:
    out, usual = np.empty(values.shape), np.empty(len(values))
    _clip(np.ascontiguousarray(values), reach, is_centred, gap, out, usual)
    return out, usual


def moments(values: Floats) -> Floats:
    """The rows of the result are the means, the standard deviations, and the shares of gaps and of zeros."""
    out = np.empty((4, len(values)))
    _moments(np.ascontiguousarray(values), out)
    return out


def means(values: Floats) -> Floats:
    """NaN for a row with no values."""
    mean: Floats = moments(values)[0]
    return mean


@helper
def quantile(row: Floats, centre: float, share: float, is_signed: bool, room: Floats) -> float:
    """Of evenly spaced values, or else of their nonzero deviations from `centre`. 0 if there is none."""
    n, least = 0, -np.inf if is_signed else 0.0
    for i in range(len(row)):
        room[i] = row[i] if is_signed else abs(row[i] - centre)
        n += room[i] > least
    if n == 0:
        return 0.0
    if n < len(row):
        _keep_between(room, len(row), least, np.nan)
    count = min(n, POLLED)
    stride = n / count
    for k in range(count):
        room[k] = room[np.uint64(int(k * stride))]
    return _select(room, count, int(share * (count - 1) + 0.5))


@helper
def _keep_between(values: Floats, n: int, low: float, high: float) -> None:
    """Move those of the first `n` to the front, without branches. A `high` of NaN is no limit."""
    kept = 0
    for i in range(n):
        value = values[np.uint64(kept)] = values[i]
        kept += (value > low) & (not value >= high)


@helper
def _select(values: Floats, n: int, rank: int) -> float:
    """Quickselect among the first `n`, which it overwrites."""
    while True:
        a, b, c = values[0], values[n // 2], values[n - 1]
        pivot, below, above = max(min(a, b), min(max(a, b), c)), 0, 0
        for i in range(n):
            below += values[i] < pivot
            above += values[i] > pivot
        if rank < below:
            _keep_between(values, n, -np.inf, pivot)
            n = below
        elif rank >= n - above:
            _keep_between(values, n, pivot, np.nan)
            n, rank = above, rank - (n - above)
        else:
            return float(pivot)


@hot_kernel
def _clip(values: Floats, reach: float, is_centred: bool, gap: float, out: Floats, usual: Floats) -> None:
    for j in range(len(values)):
        row, own = values[j], out[j]
        centre = quantile(row, 0.0, 0.5, True, own) if is_centred else 0.0
        usual[j] = quantile(row, centre, USUAL, False, own)
        limit = reach * usual[j]
        for i in range(len(row)):
            deviation = row[i] - centre if row[i] == row[i] else gap
            own[i] = limit if deviation > limit else -limit if deviation < -limit else deviation


@helper
def _sums(row: Floats, anchor: float) -> tuple[float, float, float, float]:
    count = total = squares = zeros = 0.0
    for i in range(len(row)):
        deviation = row[i] - anchor if row[i] == row[i] else 0.0
        count += 1.0 if row[i] == row[i] else 0.0
        zeros += 1.0 if row[i] == 0 else 0.0
        total += deviation
        squares += deviation * deviation
    return count, total, squares, zeros


@helper
def moments_of(row: Floats) -> tuple[float, float, float, float]:
    n, last = len(row), len(row) - 1
    while last > 0 and math.isnan(row[last]):
        last -= 1
    anchor = row[last] if n else 0.0  # so that a far origin costs no digits
    count, total, squares, zeros = _sums(row, anchor)
    offset = total / count
    return anchor + offset, math.sqrt(abs(squares / count - offset * offset)), (n - count) / n, zeros / count


@helper
def usual_size(row: Floats, room: Floats) -> tuple[float, float]:
    """The mean of the clipped absolute values, and the share of zeros."""
    limit = REACH * quantile(row, 0.0, USUAL, False, room)
    for i in range(len(row)):
        room[i] = limit if abs(row[i]) > limit else abs(row[i])
    mean, _, _, zeros = moments_of(room[: len(row)])
    return mean, zeros


@hot_kernel
def _moments(values: Floats, out: Floats) -> None:
    for j in range(len(values)):
        out[0, j], out[1, j], out[2, j], out[3, j] = moments_of(values[j])
