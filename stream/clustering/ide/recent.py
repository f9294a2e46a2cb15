"""The window of recent records, made ready for a search."""

from typing import NamedTuple

import numpy as np

from stream.arrays import Flags, Floats, Ints
from stream.clustering.ide.loop import Memory
from stream.clustering.search.cleaning import dither, fill_gaps
from stream.clustering.search.dip import FINEST
from stream.clustering.search.geometry import Points, moments
from stream.kernels import kernel

FARTHEST = 1e3  # stream units; beyond this a value is only "very far"
INDEPENDENT = 0.7  # von Neumann's ratio is 1 for independent records, and near 0 for a wandering level
LEAST_TREND = 16  # records needed to fit a trend


class Recent(NamedTuple):
    points: Points  # oldest first, in stream units from the stream's mean
    owner: Ints
    unit: Floats
    zero: Floats  # the user's value at point 0
    independent: Flags  # by slot


@kernel
def _unroll(values: Points, first: int, size: int, shift: Floats, factor: Floats) -> tuple[Points, bool]:
    points = np.empty((size, values.shape[1]), np.float32)
    gaps = 0
    for i in range(size):
        place = (first + i) % len(values)
        for j in range(values.shape[1]):
            value = (values[place, j] + shift[j]) * factor[j] if factor[j] > 0 else 0.0
            gaps += value != value
            points[i, j] = FARTHEST if value > FARTHEST else -FARTHEST if value < -FARTHEST else value
    return points, gaps > 0


@kernel
def straighten(points: Points, groups: Ints, count: int) -> Flags:
    """Move each travelling group's records to where it is now. Returns which groups are independent.

    A group that wanders is left alone: its past says as much about it as its present.
    """
    size, width = points.shape
    found = moments(points, groups, count)
    slope, times = np.zeros((count, width)), np.zeros((count, 4))  # sum, sum of squares, last, jitter
    for i in range(size):
        group = groups[i]
        if group >= 0:
            before = int(times[group, 2]) - 1 if times[group, 2] else i
            jitter = 0.0
            for j in range(width):
                slope[group, j] += i * (points[i, j] - found.mean[group, j])
                jitter += (points[i, j] - points[before, j]) ** 2
            times[group, 0] += i
            times[group, 1] += i * i
            times[group, 2] = i + 1
            times[group, 3] += jitter
    independent = np.empty(count, np.bool_)
    for group in range(count):
        records = found.count[group]
        span = times[group, 1] - times[group, 0] ** 2 / max(records, 1.0)
        scatter = trend = 0.0
        for j in range(width):
            slope[group, j] = slope[group, j] / span if records >= LEAST_TREND else 0.0
            scatter += records * found.variance[group, j]
            trend += slope[group, j] ** 2 * span
        independent[group] = times[group, 3] / 2 >= INDEPENDENT * (scatter - trend) + records * FINEST
        if not independent[group] or trend * records < 4 * scatter:  # no more than chance would fit
            times[group, 2] = 0
    for i in range(size):
        group = groups[i]
        if group >= 0 and times[group, 2]:
            for j in range(width):
                points[i, j] += slope[group, j] * (times[group, 2] - 1 - i)
    return independent


def places(memory: Memory) -> Ints:
    """Where the window holds its records, oldest first."""
    seen, capacity = int(memory.clock["seen"][0]), len(memory.window.owner)
    return np.arange(max(seen - capacity, 0), seen) % capacity


def recall(memory: Memory) -> Recent:
    window, order = memory.window, places(memory)
    unit, zero = memory.scale["unit"].copy(), memory.scale["mean"].copy()
    factor = np.divide(1.0, unit, out=np.zeros_like(unit), where=unit > 0)
    points, has_gaps = _unroll(window.values, int(order[0]), len(order), window.origin - zero, factor)
    if has_gaps:
        fill_gaps(points)
    dither(points)
    owner = window.owner[order].astype(np.int64)
    return Recent(points, owner, unit, zero, straighten(points, owner, len(memory.summaries.cluster)))
