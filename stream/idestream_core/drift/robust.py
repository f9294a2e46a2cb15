"""Statistics of the rows of a table, which neither gaps (NaN) nor glitches upset.

They are compiled, because numpy's would cost more for each alarm than the loop does for 100,000 records.
"""

from __future__ import annotations

import math

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.jit.kernels import helper, hot_kernel

USUAL = 0.8  # the quantile of deviations that is called usual, so that up to a fifth may be junk
REACH = 2.5  # usual deviations at which a value is clipped: 3.2 standard deviations of a normal one
POLLED = 96  # values from which a quantile is taken, at most; a tenth of junk then stays under a fifth


def filled(values: Floats) -> Floats:
    """With 0 for NaN."""
    return np.where(values == values, values, 0.0)


def medians(values: Floats) -> Floats:
    """0 for a row with no values."""
    return _quantiles(values, np.zeros(len(values)), 0.5, is_signed=True)


def usual_deviations(values: Floats, centres: Floats, share: float = USUAL) -> Floats:
    """Deviations of 0 do not count, or a reading that seldom moves would have none."""
    return _quantiles(values, centres, share, is_signed=False)


def clipped(values: Floats, centres: Floats | None = None, reach: float = REACH) -> Floats:
    """The deviations from `centres`, or from 0, clipped at so many usual ones."""
    values = np.array(values, order="C")
    centres = np.zeros(len(values)) if centres is None else centres
    _clip(values, centres, reach * usual_deviations(values, centres))
    return values


def centred(values: Floats, reach: float = REACH) -> Floats:
    return clipped(values, medians(values), reach)


def moments(values: Floats) -> Floats:
    """The rows of the result are the means, the standard deviations, and the shares of gaps and of zeros."""
    out = np.empty((4, len(values)))
    _moments(np.ascontiguousarray(values), out)
    return out


def means(values: Floats) -> Floats:
    """NaN for a row with no values."""
    mean: Floats = moments(values)[0]
    return mean


def _quantiles(values: Floats, centres: Floats, share: float, is_signed: bool) -> Floats:
    polled, counts = np.empty((len(values), POLLED)), np.empty(len(values), np.int64)
    _poll(np.ascontiguousarray(values), centres, is_signed, np.empty(values.shape[1] + 1), polled, counts)
    polled.sort()
    found: Floats = polled[np.arange(len(values)), (share * (counts - 1) + 0.5).astype(int)]
    return found


@hot_kernel
def _poll(
    values: Floats, centres: Floats, is_signed: bool, room: Floats, polled: Floats, counts: Ints
) -> None:
    """Take evenly spaced values of those that count, or else one 0. The unused places sort last."""
    for j in range(len(values)):
        n = 0
        for i in range(values.shape[1]):
            room[np.uint64(n)] = values[j, i] if is_signed else abs(values[j, i] - centres[j])
            n += room[np.uint64(n)] > (-np.inf if is_signed else 0.0)
        room[n], counts[j] = 0.0, min(max(n, 1), POLLED)
        stride = n / counts[j]
        for k in range(POLLED):
            polled[j, k] = room[int(k * stride)] if k < counts[j] else np.inf


@hot_kernel
def _clip(values: Floats, centres: Floats, limits: Floats) -> None:
    for j in range(len(values)):
        row, centre, limit = values[j], centres[j], limits[j]
        for i in range(len(row)):
            deviation = row[i] - centre
            row[i] = limit if deviation > limit else -limit if deviation < -limit else deviation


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


@hot_kernel
def _moments(values: Floats, out: Floats) -> None:
    n = values.shape[1]
    for j in range(len(values)):
        last = n - 1
        while last > 0 and math.isnan(values[j, last]):
            last -= 1
        anchor = values[j, last] if n else 0.0  # so that a far origin costs no digits
        count, total, squares, zeros = _sums(values[j], anchor)
        offset = total / count
        out[0, j], out[1, j] = anchor + offset, math.sqrt(abs(squares / count - offset * offset))
        out[2, j], out[3, j] = (n - count) / np.float64(n), zeros / count
