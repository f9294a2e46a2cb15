"""A few weighted cells that stand for the points of a search, so that an evolution's cost is fixed.

Every centre that the evolution tries is a blend of the cells, with shares that add up to 1. Its squared
distance to a cell follows from those between the cells, whatever the number of features. So a centre is a
row of its shares, followed by the same blend of the cells' squared distances to each cell.
"""

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Singles
from idestream_core.jit.kernels import RandomState, helper, inlined, routine, uniform
from idestream_core.models.clustering.search.borders import LEAST_SIZE
from idestream_core.models.clustering.search.geometry import (
    Contest,
    Points,
    assign,
    compete,
    gather,
    measure_from,
    new_contest,
    open_contest,
    recentre,
    squared_distance,
)

LEAST_CELLS, CELLS_PER_CENTRE = 12, 2
SAMPLE = 6  # points drawn for each cell
ROW_MULTIPLE = 32  # rows are padded to whole turns of a vectorised loop


class Summary(NamedTuple):
    cells: Points
    rows: Points  # each cell as a centre
    weight: Singles
    scatter: Singles  # mean squared distance of its points to the cell
    least: float  # weight of the smallest cluster


@helper
def draw(weights: Singles, contest: Contest, first: bool, rng: RandomState) -> int:
    """k-means++: a point, in proportion to its weight and its squared distance from the centres so far."""
    total = np.float32(0.0)
    for i in range(len(weights)):
        contest.square[i] = weights[i] if first else weights[i] * contest.nearest[i]
        total += contest.square[i]
    left = uniform(rng) * total
    for i in range(len(weights)):
        left -= contest.square[i]
        if left < 0:
            return i
    return 0


@inlined
def measure_blend(row: Singles, squares: Singles) -> None:
    """The squared distances from a centre to the cells."""
    blended, inner = row[len(squares) :], np.float32(0.0)
    for i in range(len(squares)):
        inner += row[i] * blended[i]
    for i in range(len(squares)):
        square = blended[i] - np.float32(0.5) * inner
        squares[i] = square if square > 0 else np.float32(0.0)


@routine
def summarise(points: Points, ones: Singles, most: int, rng: RandomState) -> Summary:
    """Cells enough for `most` centres, by two k-means steps on a sample."""
    size, width = points.shape
    count = min(max(CELLS_PER_CENTRE * most, LEAST_CELLS), size)
    drawn = np.empty(min(SAMPLE * count, size), np.int64)
    for i in range(len(drawn)):
        drawn[i] = (i + uniform(rng)) * size / len(drawn)
    sample, contest = gather(points, drawn), new_contest(len(drawn))
    cells, weight = np.empty((count, width), np.float32), np.empty(count, np.float32)
    open_contest(contest)
    for k in range(count):
        chosen = draw(ones[: len(drawn)], contest, k == 0, rng)
        for j in range(width):
            cells[k, j] = sample[chosen, j]
        measure_from(cells[k], sample, contest.square)
        compete(contest, k)
    recentre(cells, sample, ones, contest, weight)
    assign(cells, sample, contest)
    recentre(cells, sample, ones, contest, weight)

    rows = np.empty((count, -(-2 * count // ROW_MULTIPLE) * ROW_MULTIPLE), np.float32)
    scatter, typical = np.empty(count, np.float32), 0.0
    for k in range(count):
        scatter[k] = 0.0
        for j in range(rows.shape[1]):
            rows[k, j] = j == k
        measure_from(cells[k], cells, rows[k][count:])
    for i in range(len(sample)):
        square = squared_distance(sample, i, cells, contest.winner[i])
        scatter[contest.winner[i]] += square
        typical += square / max(len(sample) - count, 1)
    for k in range(count):
        # As seen by a new point, or a cell of one point would look like a perfect cluster.
        scatter[k] = (scatter[k] + 2.0 * typical) / max(weight[k], 1.0)
    return Summary(cells, rows, weight, scatter, LEAST_SIZE * len(sample) / size)
