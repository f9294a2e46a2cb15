"""Many small cells of points, by k-means. Components are built from them."""

import math

import numpy as np

from idestream_core.arrays import Singles
from idestream_core.jit.kernels import RandomState, helper, routine, uniform
from idestream_core.models.clustering.search.points import Labels, Points, fill, squared_distances
from idestream_core.models.clustering.tuning import Tuning

MOST_CELLS, MOST_WIDE_CELLS = 256.0, 48.0  # in up to three dimensions, and in more, where each costs more
CANDIDATES = 8  # points drawn for each new centre, of which the worst served is taken
LLOYD_STEPS = 2


@helper
def _claim(points: Points, centre: Singles, name: int, squares: Singles, labels: Labels) -> None:
    """Give `name` to the points that are nearer to this centre than to theirs.

    The first row of `squares` has their squared distances so far; the second is scratch.
    """
    least, offered, label = squares[0], squares[1], np.int32(name)
    squared_distances(points, centre, offered)
    for i in range(len(labels)):
        holder = labels[i]
        labels[i] = label if offered[i] < least[i] else holder
        least[i] = min(least[i], offered[i])


@helper
def seed(points: Points, centres: Singles, squares: Singles, labels: Labels, rng: RandomState) -> None:
    """Put the centres on points that lie far apart. Unlike in k-means++, a lone outlier is seldom one."""
    fill(squares[0], np.inf)
    for k in range(len(centres)):
        chosen = int(uniform(rng) * len(labels))
        for _ in range(CANDIDATES - 1):
            other = int(uniform(rng) * len(labels))
            chosen = other if squares[0, other] > squares[0, chosen] else chosen
        for j in range(len(points)):
            centres[k, j] = points[j, chosen]
        _claim(points, centres[k], k, squares, labels)


@helper
def recentre(points: Points, labels: Labels, centres: Singles, sizes: Singles) -> None:
    """Move each centre that has points to their mean."""
    fill(sizes, 0.0)
    for label in labels:
        sizes[label] += 1.0
    for k in range(len(centres)):
        if sizes[k]:
            fill(centres[k], 0.0)
    for i in range(len(labels)):
        centre = centres[labels[i]]
        for j in range(len(points)):
            centre[j] += points[j, i]
    for k in range(len(centres)):
        for j in range(len(points)):
            centres[k, j] /= max(sizes[k], np.float32(1.0))


@routine
def k_means(points: Points, tuning: Tuning, rng: RandomState) -> Labels:
    dims, size = points.shape
    most = MOST_CELLS if dims <= 3 else MOST_WIDE_CELLS
    count = max(int(min(tuning.cells * math.sqrt(size), size / tuning.least_size, most)), 2)
    centres, sizes = np.empty((count, dims), np.float32), np.empty(count, np.float32)
    squares, labels = np.empty((2, size), np.float32), np.zeros(size, np.int32)
    seed(points, centres, squares, labels, rng)
    for _ in range(LLOYD_STEPS):
        recentre(points, labels, centres, sizes)
        fill(squares[0], np.inf)
        for k in range(count):
            _claim(points, centres[k], k, squares, labels)
    return labels
