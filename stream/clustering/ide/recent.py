"""The latest records, made ready for a search."""

from typing import NamedTuple

import numpy as np

from stream.arrays import Floats, Ints
from stream.clustering.ide.memory import NO_OWNER, Memory, latest_places
from stream.clustering.search.cleaning import dither, fill_gaps
from stream.clustering.search.dip import FINEST
from stream.clustering.search.geometry import Moments, Points, moments, squared_distance
from stream.kernels import kernel

FARTHEST = 1e3  # stream units; beyond this a value is only "very far"
LAG = 4  # records; short enough that a travelling cluster has hardly moved
INDEPENDENT = (
    0.7  # squared distances at lags 1 and 4 are equal for independent records, 1 to 4 for a random walk
)
LEAST_TREND = 16  # records needed to fit a trend
TREND_BY_CHANCE = 6.0  # times what a line explains of pure noise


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
def independence(points: Points, groups: Ints, count: int) -> tuple[Floats, Floats]:
    """Each group's size, and 1 if a record of it is about as far from the one before as from earlier ones."""
    latest, sums = np.empty((count, LAG), np.int64), np.empty((3, count))
    size, near, far = sums[0], sums[1], sums[2]
    for group in range(count):
        size[group] = near[group] = far[group] = 0.0
    for i in range(len(points)):
        group = groups[i]
        if group >= 0:
            seen = int(size[group])
            if seen >= LAG:
                near[group] += squared_distance(points, i, points, latest[group, (seen - 1) % LAG])
                far[group] += squared_distance(points, i, points, latest[group, seen % LAG])
            latest[group, seen % LAG] = i
            size[group] += 1
    for group in range(count):
        near[group] = near[group] >= INDEPENDENT * far[group] + size[group] * FINEST
    return size, near


@kernel
def straighten(points: Points, groups: Ints, count: int) -> Floats:
    """Move each travelling group's records to where it is now. Returns its step per record of its own."""
    size, width = points.shape
    found = moments(points, groups, count)
    slope, rank = np.empty((count, width)), np.empty(count)
    for group in range(count):
        rank[group] = (1.0 - found.count[group]) / 2
        for j in range(width):
            slope[group, j] = 0.0
    for i in range(size):
        group = groups[i]
        if group >= 0:
            point, sums, time = points[i], slope[group], rank[group]
            for j in range(width):
                sums[j] += time * point[j]
            rank[group] += 1
    for group in range(count):
        records = found.count[group]
        span = max(records * (records * records - 1) / 12, 1.0)
        scatter = trend = 0.0
        for j in range(width):
            scatter += found.variance[group, j]
            trend += slope[group, j] ** 2 / span
        travels = records >= LEAST_TREND and trend > TREND_BY_CHANCE * scatter
        rank[group] = records * travels
        for j in range(width):
            slope[group, j] *= travels / span
    for i in range(size):
        group = groups[i]
        if group >= 0 and rank[group] > 0:
            rank[group] -= 1
            for j in range(width):
                points[i, j] += slope[group, j] * rank[group]
    return slope


def recall(memory: Memory, span: int) -> Recent:
    """The latest `span` records."""
    places = latest_places(memory, span)
    unit, zero = memory.scale["unit"].copy(), memory.scale["mean"].copy()
    points, has_gaps = _unroll(memory.window, places, memory.origin - zero, unit)
    owner = np.maximum(memory.owners[places], NO_OWNER, dtype=np.int64)
    if has_gaps:
        fill_gaps(points, owner)
    dither(points)
    return Recent(points, places, owner, unit, zero)
