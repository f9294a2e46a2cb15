"""The latest records, made ready for a search."""

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import helper, kernel, routine
from idestream_core.models.clustering.ide.memory import NO_OWNER, Memory
from idestream_core.models.clustering.ide.schedule import pick_suspects, search_span
from idestream_core.models.clustering.ide.summaries import LONG_RUN
from idestream_core.models.clustering.scaling import MEAN, UNIT, Scale
from idestream_core.models.clustering.search.borders import WITNESSES
from idestream_core.models.clustering.search.cleaning import dither, fill_gaps
from idestream_core.models.clustering.search.dip import FINEST
from idestream_core.models.clustering.search.geometry import Moments, Points, moments, squared_distance

FARTHEST = 1e3  # stream units; beyond this a value is only "very far"
LAG = 4  # records; short enough that a travelling cluster has hardly moved
INDEPENDENT = 0.7  # squared distances at lags 1 and 4: equal for independent records, 1 to 4 for a walk
LEAST_TREND = 16  # records needed to fit a trend
TREND_BY_CHANCE = 6.0  # times what a line explains of pure noise


class Recent(NamedTuple):
    points: Points  # oldest first, in stream units from the stream's mean
    places: Ints  # in the window
    owner: Ints  # slot, or -1
    steps: Floats  # by slot, the motion per record that was taken out of its points


@helper
def _unroll(memory: Memory, recent: Recent, offset: Points, factor: Points) -> bool:
    """Fill `recent` from the window, and say whether it has gaps."""
    for j in range(len(offset)):
        unit = memory.scale[UNIT, j]
        offset[j], factor[j] = memory.origin[j] - memory.scale[MEAN, j], 1.0 / unit if unit > 0 else 0.0
    gaps, limit = np.int32(0), np.float32(FARTHEST)
    place = (memory.clock[0].seen - len(recent.points)) % len(memory.owners)
    for i in range(len(recent.points)):
        recent.places[i], recent.owner[i] = place, max(memory.owners[place], NO_OWNER)
        values, point = memory.window[place], recent.points[i]
        for j in range(len(point)):
            value = (values[j] + offset[j]) * factor[j]
            value = value if factor[j] > 0 else np.float32(0.0)
            gaps |= value != value
            point[j] = limit if value > limit else -limit if value < -limit else value
        place = place + 1 if place + 1 < len(memory.owners) else 0
    return bool(gaps)


@routine
def independence(points: Points, groups: Ints, count: int) -> tuple[Floats, Floats]:
    """Each group's size, and 1 if a record of it is about as far from the one before as from earlier ones."""
    latest, size, near, far = (
        np.empty((count, LAG), np.int64),
        np.empty(count),
        np.empty(count),
        np.empty(count),
    )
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


@helper
def _fit_trends(points: Points, groups: Ints, found: Moments, slope: Floats, rank: Floats) -> None:
    """Set each group's `slope`, and its `rank` to its size if it travels or else to 0."""
    width = points.shape[1]
    for group in range(len(rank)):
        rank[group] = (1.0 - found.count[group]) / 2
        for j in range(width if found.count[group] else 0):
            slope[group, j] = 0.0
    for i in range(len(points)):
        group = groups[i]
        if group >= 0:
            time = rank[group]
            for j in range(width):
                slope[group, j] += time * points[i, j]
            rank[group] += 1
    for group in range(len(rank)):
        records = found.count[group]
        span = max(records * (records * records - 1) / 12, 1.0)
        scatter = trend = 0.0
        for j in range(width if records else 0):
            scatter += found.variance[group, j]
            trend += slope[group, j] ** 2
        travels = records >= LEAST_TREND and trend > TREND_BY_CHANCE * scatter * span
        rank[group] = records * travels
        for j in range(width if records else 0):
            slope[group, j] *= travels / span


@routine
def straighten(points: Points, groups: Ints, count: int) -> Floats:
    """Move each travelling group's records to where it is now. Returns its step per record of its own."""
    slope, rank = np.empty((count, points.shape[1])), np.empty(count)
    _fit_trends(points, groups, moments(points, groups, count), slope, rank)
    for i in range(len(points)):
        group = groups[i]
        if group >= 0 and rank[group] > 0:
            rank[group] -= 1
            for j in range(points.shape[1]):
                points[i, j] += slope[group, j] * rank[group]
    return slope


@helper
def _unscale(scale: Scale, found: Moments) -> None:
    for group in range(len(found.count)):
        for j in range(scale.shape[1] if found.count[group] else 0):
            found.mean[group, j] = scale[MEAN, j] + found.mean[group, j] * scale[UNIT, j]
            found.variance[group, j] *= scale[UNIT, j] ** 2


@routine
def in_user_units(scale: Scale, points: Points, groups: Ints, count: int) -> Moments:
    found = moments(points, groups, count)
    _unscale(scale, found)
    return found


@helper
def _gauge(memory: Memory, held: Floats, independent: Floats) -> None:
    for slot in range(len(held)):
        cluster = memory.clusters[slot]
        if held[slot] >= WITNESSES:
            pace = min(held[slot] / min(max(cluster.count, 1.0), LONG_RUN), 0.5)
            cluster.independence += pace * (independent[slot] - cluster.independence)


@direct
@kernel
def recall(memory: Memory, alarm: bool) -> tuple[Recent, Ints]:
    """The records that a search should see, and the slots to search inside."""
    size, width, clusters = search_span(memory, alarm), len(memory.origin), memory.clusters
    points, places, owner = (
        np.empty((size, width), np.float32),
        np.empty(size, np.int64),
        np.empty(size, np.int64),
    )
    recent = Recent(points, places, owner, np.empty((0, width)))
    if _unroll(memory, recent, np.empty(width, np.float32), np.empty(width, np.float32)):
        fill_gaps(points, owner)
    dither(points)

    held, independent = independence(points, owner, len(clusters))
    _gauge(memory, held, independent)
    if not memory.clock[0].wandering:  # a wanderer's past says as much about it as its present
        recent = Recent(points, places, owner, straighten(points, owner, len(clusters)))
    suspects = np.empty(len(clusters), np.int64)
    return recent, suspects[: pick_suspects(memory, alarm, suspects)]
