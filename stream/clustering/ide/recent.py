"""The latest records, made ready for a search."""

from typing import NamedTuple

import numpy as np

from stream.arrays import Floats, Ints
from stream.clustering.ide.memory import NO_OWNER, Memory, latest_places
from stream.clustering.search.cleaning import dither, fill_gaps
from stream.clustering.search.dip import FINEST
from stream.clustering.search.geometry import Moments, Points, moments
from stream.kernels import kernel

FARTHEST = 1e3  # stream units; beyond this a value is only "very far"
INDEPENDENT = 0.7  # von Neumann's ratio is 1 for independent records, and near 0 for a wandering level
LEAST_TREND = 16  # records needed to fit a trend
TREND_BY_CHANCE = 4.0  # times what a line explains of pure noise


class Recent(NamedTuple):
    points: Points  # oldest first, in stream units from the stream's mean
    places: Ints  # in the window
    owner: Ints  # slot, or -1
    unit: Floats
    zero: Floats  # the user's value at point 0

    def in_user_units(self, groups: Ints, count: int) -> Moments:
        size, mean, variance = moments(self.points, groups, count)
        return Moments(size, self.zero + mean * self.unit, variance * self.unit**2)


@kernel
def _unroll(window: Points, places: Ints, shift: Floats, unit: Floats) -> tuple[Points, bool]:
    width = window.shape[1]
    points = np.empty((len(places), width), np.float32)
    offset, factor = np.empty(width, np.float32), np.empty(width, np.float32)
    for j in range(width):
        offset[j], factor[j] = shift[j], 1.0 / unit[j] if unit[j] > 0 else 0.0
    gaps, limit = 0, np.float32(FARTHEST)
    for i in range(len(places)):
        values, point = window[places[i]], points[i]
        for j in range(width):
            value = (values[j] + offset[j]) * factor[j] if factor[j] > 0 else np.float32(0.0)
            gaps += value != value
            point[j] = limit if value > limit else -limit if value < -limit else value
    return points, gaps > 0


@kernel
def straighten(points: Points, groups: Ints, count: int) -> tuple[Floats, Floats]:
    """Move each travelling group's records to where it is now. Returns each one's size and independence.

    A group that wanders is left alone: its past says as much about it as its present.
    """
    size, width = points.shape
    found = moments(points, groups, count)
    slope = np.empty((count, width))
    times, squares, jitter, last = (
        np.empty(count),
        np.empty(count),
        np.empty(count),
        np.empty(count, np.int64),
    )
    for group in range(count):
        times[group], squares[group], jitter[group], last[group] = 0.0, 0.0, 0.0, -1
        for j in range(width):
            slope[group, j] = 0.0
    for i in range(size):
        group = groups[i]
        if group >= 0:
            point, before, sums = points[i], points[last[group] if last[group] >= 0 else i], slope[group]
            step = np.float32(0.0)
            for j in range(width):
                sums[j] += i * np.float64(point[j])
                step += (point[j] - before[j]) * (point[j] - before[j])
            times[group], squares[group] = times[group] + i, squares[group] + i * i
            jitter[group], last[group] = jitter[group] + step, i
    independent = np.empty(count)
    for group in range(count):
        records = found.count[group]
        span = squares[group] - times[group] ** 2 / max(records, 1.0)
        scatter = trend = 0.0
        for j in range(width):
            covariance = slope[group, j] - times[group] * found.mean[group, j]
            slope[group, j] = covariance / span if records >= LEAST_TREND else 0.0
            scatter += records * found.variance[group, j]
            trend += slope[group, j] ** 2 * span
        independent[group] = jitter[group] / 2 >= INDEPENDENT * (scatter - trend) + records * FINEST
        if not independent[group] or trend * records < TREND_BY_CHANCE * scatter:
            last[group] = -1
    for i in range(size):
        group = groups[i]
        if group >= 0 and last[group] >= 0:
            for j in range(width):
                points[i, j] += slope[group, j] * (last[group] - i)
    return found.count, independent


def recall(memory: Memory, span: int) -> Recent:
    """The latest `span` records."""
    places = latest_places(memory, span)
    unit, zero = memory.scale["unit"].copy(), memory.scale["mean"].copy()
    points, has_gaps = _unroll(memory.window, places, memory.origin - zero, unit)
    if has_gaps:
        fill_gaps(points)
    dither(points)
    return Recent(points, places, np.maximum(memory.owners[places], NO_OWNER, dtype=np.int64), unit, zero)
