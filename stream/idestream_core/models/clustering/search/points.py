"""Points in the search's space. It has at most `WIDE` dimensions, so that a point is one wide pack."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Ints, Singles
from idestream_core.jit.kernels import inlined, routine
from idestream_core.jit.simd import WIDE, Pack, larger, load_wide, smaller, store, where, wide_zeros

Labels = NDArray[np.int32]  # one for each point; -1 stands for none


class Points(NamedTuple):
    """Sums are quickest over rows, and distances over columns. Both are filled up with zeros."""

    rows: Singles  # point x WIDE
    columns: Singles  # dimension x padded(points)


@inlined
def padded(size: int) -> int:
    """An odd number of wide packs, or the columns would compete for a few places in the cache."""
    return WIDE * ((size + WIDE - 1) // WIDE | 1)


@routine
def from_columns(columns: Singles, size: int) -> Points:
    rows = np.zeros((size, WIDE), np.float32)
    for i in range(size):
        for j in range(len(columns)):
            rows[i, j] = columns[j, i]
    return Points(rows, columns)


@routine
def subset(points: Points, members: Ints) -> Points:
    rows = np.empty((len(members), WIDE), np.float32)
    columns = np.zeros((len(points.columns), padded(len(members))), np.float32)
    for i in range(len(members)):
        store(rows, (i, 0), load_wide(points.rows, (members[i], 0)))
        for j in range(len(columns)):
            columns[j, i] = rows[i, j]
    return Points(rows, columns)


class Contest(NamedTuple):
    """For each point of a pack, the two cheapest of the candidates that were offered."""

    cost: Pack
    next_cost: Pack
    winner: Pack
    runner_up: Pack


@inlined
def new_contest() -> Contest:
    return Contest(wide_zeros() + np.inf, wide_zeros() + np.inf, wide_zeros(), wide_zeros() - 1.0)


@inlined
def offer(contest: Contest, candidate: int, costs: Pack) -> Contest:
    cost, next_cost, winner, runner_up = contest
    loser, losing_cost = where(costs < cost, winner, candidate), larger(costs, cost)
    return Contest(
        smaller(costs, cost),
        smaller(losing_cost, next_cost),
        where(costs < cost, candidate, winner),
        where(losing_cost < next_cost, loser, runner_up),
    )


@routine
def by_label(labels: Labels, count: int) -> tuple[Ints, Ints]:
    """The order that sorts points by label, and where each label starts in it. Label -1 is left out."""
    starts = np.zeros(count + 2, np.int64)
    for label in labels:
        if label >= 0:
            starts[label + 2] += 1
    for label in range(count):
        starts[label + 2] += starts[label + 1]
    order = np.empty(starts[count + 1], np.int64)
    for i in range(len(labels)):
        label = labels[i]
        if label >= 0:
            place = starts[label + 1]
            order[place], starts[label + 1] = i, place + 1
    return order, starts[: count + 1]
