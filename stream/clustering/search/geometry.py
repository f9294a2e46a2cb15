"""Distances, group moments and k-means steps on the points of a search."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream.arrays import Floats, Ints
from stream.kernels import helper, kernel

Points = NDArray[np.float32]  # rows in the stream's units; single precision doubles the search's speed
SILHOUETTE_SAMPLE = 127  # points enough for a gauge


class Moments(NamedTuple):
    count: Floats  # type: ignore[assignment]
    mean: Floats
    variance: Floats


@helper
def squared_distance(a: Points, i: int, b: Points, k: int) -> float:
    total = np.float32(0.0)
    for j in range(a.shape[1]):
        gap = a[i, j] - b[k, j]
        total += gap * gap
    return total  # type: ignore[return-value]


@helper
def measure(points: Points, groups: Ints, out: Moments) -> None:
    """Fill `out` with each group's moments. Points of group -1 are left out."""
    count, mean, variance = out
    width = points.shape[1]
    for group in range(len(count)):
        count[group] = 0.0
        for j in range(width):
            mean[group, j] = variance[group, j] = 0.0
    for i in range(len(points)):
        group = groups[i]
        if group >= 0:
            count[group] += 1.0
            for j in range(width):
                # Plain sums are safe here: points are centred, bounded and of half the precision.
                value = np.float64(points[i, j])
                mean[group, j] += value
                variance[group, j] += value * value
    for group in range(len(count)):
        share = 1.0 / max(count[group], 1.0)
        for j in range(width):
            mean[group, j] *= share
            variance[group, j] = max(variance[group, j] * share - mean[group, j] ** 2, 0.0)


@kernel
def moments(points: Points, groups: Ints, count: int) -> Moments:
    width = points.shape[1]
    out = Moments(np.empty(count), np.empty((count, width)), np.empty((count, width)))
    measure(points, groups, out)
    return out


@helper
def k_means(points: Points, centres: Points, groups: Ints, steps: int, out: Moments) -> None:
    """Move `centres` by up to `steps` Lloyd steps, leaving `groups` and their moments in `out`."""
    for _ in range(steps):
        moved = 0
        for i in range(len(points)):
            best, least = 0, np.inf
            for k in range(len(centres)):
                distance = squared_distance(points, i, centres, k)
                if distance < least:
                    best, least = k, distance
            moved += groups[i] != best
            groups[i] = best
        measure(points, groups, out)
        for k in range(len(centres)):
            if out.count[k] > 0:
                for j in range(points.shape[1]):
                    centres[k, j] = out.mean[k, j]
        if moved * 100 <= len(points):
            break


@kernel
def simplified_silhouette(points: Points, groups: Ints, count: int) -> float:
    """The mean of (b - a) / b, for distances a and b to the nearest and second-nearest centre."""
    found, centres = moments(points, groups, count), np.empty((count, points.shape[1]), np.float32)
    for k in range(count):
        for j in range(points.shape[1]):
            centres[k, j] = found.mean[k, j]
    total, stride = 0.0, len(points) // SILHOUETTE_SAMPLE + 1
    for i in range(0, len(points), stride):
        nearest = second = np.inf
        for k in range(count):
            if found.count[k] > 0:
                distance = squared_distance(points, i, centres, k)
                nearest, second = min(nearest, distance), min(second, max(distance, nearest))
        if 0 < second < np.inf:
            total += 1.0 - math.sqrt(nearest / second)
    return total / math.ceil(len(points) / stride)
