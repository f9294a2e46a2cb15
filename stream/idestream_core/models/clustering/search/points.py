"""Points in the search's space, one row per dimension, so that every loop runs along the records."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Ints, Singles
from idestream_core.jit.kernels import helper, inlined, routine

GOLDEN = 0.6180339887498949  # its multiples cover the unit interval evenly, and in no order
Points = Singles  # dimension x record
Labels = NDArray[np.int32]  # one for each point; -1 stands for none


class Contest(NamedTuple):
    """For each point, the two cheapest of the candidates that were offered."""

    cost: Singles
    next_cost: Singles
    winner: Labels
    runner_up: Labels


@routine
def new_contest(size: int) -> Contest:
    contest = Contest(
        np.empty(size, np.float32),
        np.empty(size, np.float32),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
    )
    reopen(contest)
    return contest


@helper
def reopen(contest: Contest) -> None:
    for i in range(len(contest.cost)):
        contest.cost[i] = contest.next_cost[i] = np.inf
        contest.winner[i] = contest.runner_up[i] = -1


@helper
def offer(contest: Contest, candidate: int, costs: Singles) -> None:
    cost, next_cost, winner, runner_up = contest
    name = np.int32(candidate)
    for i in range(len(costs)):
        offered, best, second, holder, chaser = costs[i], cost[i], next_cost[i], winner[i], runner_up[i]
        runner_up[i] = holder if offered < best else name if offered < second else chaser
        next_cost[i] = min(second, max(best, offered))
        winner[i] = name if offered < best else holder
        cost[i] = min(best, offered)


@inlined
def spread_index(turn: int, turns: int, size: int) -> int:
    """Which of `size` items to take, if only `turns` can be. An even stride could lock on to a period."""
    return turn if size <= turns else int(turn * GOLDEN % 1.0 * size)


@inlined
def fill(values: Singles, value: float) -> None:
    for i in range(len(values)):
        values[i] = value


@inlined
def add_scaled(total: Singles, values: Singles, factor: float) -> None:
    single = np.float32(factor)
    for i in range(len(total)):
        total[i] += single * values[i]


@inlined
def dot(first: Singles, second: Singles) -> float:
    total = np.float32(0.0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return float(total)


@inlined
def add_squares(total: Singles, values: Singles, centre: float) -> None:
    single = np.float32(centre)
    for i in range(len(total)):
        total[i] += (values[i] - single) * (values[i] - single)


@helper
def combine(points: Points, weights: Singles, start: int, total: Singles) -> None:
    """The weighted sum of the dimensions, for the points from `start` on. Four at a time spare the memory."""
    fill(total, 0.0)
    whole = len(weights) - len(weights) % 4
    for j in range(0, whole, 4):
        a, b, c, d = points[j, start:], points[j + 1, start:], points[j + 2, start:], points[j + 3, start:]
        p, q, r, s = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        for i in range(len(total)):
            total[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]
    for j in range(whole, len(weights)):
        add_scaled(total, points[j, start:], weights[j])


@helper
def pull(points: Points, axis: Singles, places: Singles, pulled: Singles) -> None:
    """The covariance matrix of the last centred points times `axis`. `places` is scratch, one for each."""
    start = points.shape[1] - len(places)
    combine(points, axis, start, places)
    for j in range(len(points)):
        pulled[j] = dot(places, points[j, start:]) / len(places)


@helper
def squared_distances(points: Points, centre: Singles, squares: Singles) -> None:
    fill(squares, 0.0)
    for j in range(len(points)):
        add_squares(squares, points[j], centre[j])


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
        if labels[i] >= 0:
            order[starts[labels[i] + 1]] = i
            starts[labels[i] + 1] += 1
    return order, starts[: count + 1]
