"""Many small cells of points, by k-means. Components are built from them."""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Ints, Singles
from idestream_core.jit.kernels import RandomState, helper, inlined, routine, uniform
from idestream_core.jit.simd import WIDE, Pack, load_wide, root, smaller, store, where, wide_zeros
from idestream_core.models.clustering.search.points import Labels, Points, new_contest, offer
from idestream_core.models.clustering.tuning import Tuning

MOST_CELLS, MOST_WIDE_CELLS = 256.0, 48.0  # in up to three dimensions, and in more, where each costs more
CANDIDATES = 8  # points drawn for each new centre, of which the worst served is taken
LLOYD_STEPS = 2
WINNER, SQUARE, SILHOUETTE = range(3)  # the rows of `Cells.claims`


class Cells(NamedTuple):
    centres: Singles  # centre x WIDE
    sizes: Ints  # -1 for a centre that is not in use
    claims: Singles  # for each point: its nearest centre, the squared distance to that, and its silhouette


@routine
def new_cells(points: Points, count: int) -> Cells:
    claims = np.empty((3, points.columns.shape[1]), np.float32)
    return Cells(np.empty((count, WIDE), np.float32), np.zeros(count, np.int64), claims)


@inlined
def _squared_distances(columns: Singles, start: int, centres: Singles, k: int) -> Pack:
    squares = wide_zeros()
    for j in range(len(columns)):
        gaps = load_wide(columns, (j, start)) - centres[k, j]
        squares += gaps * gaps
    return squares


@helper
def seed(points: Points, cells: Cells, rng: RandomState) -> None:
    """Put the centres on points that lie far apart. Unlike in k-means++, a lone outlier is seldom one."""
    (centres, _, claims), size = cells, len(points.rows)
    for start in range(0, size, WIDE):
        store(claims, (SQUARE, start), wide_zeros() + np.inf)
    for k in range(len(centres)):
        chosen = int(uniform(rng) * size)
        for _ in range(CANDIDATES - 1):
            other = int(uniform(rng) * size)
            chosen = other if claims[SQUARE, other] > claims[SQUARE, chosen] else chosen
        store(centres, (k, 0), load_wide(points.rows, (chosen, 0)))
        for start in range(0, size, WIDE):
            least = load_wide(claims, (SQUARE, start))
            offered = _squared_distances(points.columns, start, centres, k)
            store(claims, (WINNER, start), where(offered < least, k, load_wide(claims, (WINNER, start))))
            store(claims, (SQUARE, start), smaller(offered, least))


@helper
def assign(points: Points, cells: Cells) -> None:
    """A point's simplified silhouette is 1 - a / b: its distances to the nearest centre, and to the next."""
    for start in range(0, len(points.rows), WIDE):
        contest = new_contest()
        for k in range(len(cells.centres)):
            if cells.sizes[k] >= 0:
                contest = offer(contest, k, _squared_distances(points.columns, start, cells.centres, k))
        store(cells.claims, (WINNER, start), contest.winner)
        store(cells.claims, (SILHOUETTE, start), 1.0 - root(smaller(contest.cost / contest.next_cost, 1.0)))


@helper
def count_members(points: Points, cells: Cells) -> None:
    for k in range(len(cells.sizes)):
        cells.sizes[k] = -1 if cells.sizes[k] < 0 else 0
    for i in range(len(points.rows)):
        cells.sizes[np.uint32(cells.claims[WINNER, i])] += 1


@helper
def recentre(points: Points, cells: Cells) -> None:
    """Move each centre that has points to their mean."""
    centres, sizes, claims = cells
    count_members(points, cells)
    for k in range(len(centres)):
        if sizes[k] > 0:
            store(centres, (k, 0), wide_zeros())
    for i in range(len(points.rows)):
        k = int(claims[WINNER, i])
        store(centres, (k, 0), load_wide(centres, (k, 0)) + load_wide(points.rows, (i, 0)))
    for k in range(len(centres)):
        if sizes[k] > 0:
            store(centres, (k, 0), load_wide(centres, (k, 0)) / sizes[k])


@routine
def k_means(points: Points, tuning: Tuning, rng: RandomState) -> Labels:
    size, most = len(points.rows), MOST_CELLS if len(points.columns) <= 3 else MOST_WIDE_CELLS
    count = min(min(tuning.cells * math.sqrt(size), size / tuning.least_size), most)
    cells, labels = new_cells(points, max(int(count), 2)), np.empty(size, np.int32)
    seed(points, cells, rng)
    for _ in range(LLOYD_STEPS):
        recentre(points, cells)
        assign(points, cells)
    for i in range(size):
        labels[i] = cells.claims[WINNER, i]
    return labels
