"""Distances, group moments and k-means steps on the points of a search."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.kernels import helper, inlined, kernel, routine

Points = NDArray[np.float32]  # rows in the stream's units; single precision doubles the search's speed
SILHOUETTE_SAMPLE = 127  # points enough for a gauge
SETTLED = 0.01  # share of the points that may still move when k-means stops


class Moments(NamedTuple):
    """By group. Most groups of a search are empty, so their means and variances are never written."""

    count: Floats  # type: ignore[assignment]
    mean: Floats
    variance: Floats


class Contest(NamedTuple):
    """By point: its squared distances to the latest centre and to the nearest two, and which is nearest."""

    square: Singles
    nearest: Singles
    second: Singles
    winner: NDArray[np.int32]


@routine
def new_contest(size: int) -> Contest:
    return Contest(
        np.empty(size, np.float32),
        np.empty(size, np.float32),
        np.empty(size, np.float32),
        np.empty(size, np.int32),
    )


@inlined
def open_contest(contest: Contest) -> None:
    for i in range(len(contest.square)):
        contest.nearest[i] = contest.second[i] = np.inf
        contest.winner[i] = 0


@inlined
def compete(contest: Contest, centre: int) -> None:
    """Let the centre whose distances are in `square` take the points that it is nearest to.

    Centres compete in rising order. A maximum then picks the winner, and is far quicker than a masked store.
    """
    square, nearest, second, winner = contest
    for i in range(len(square)):
        new, best, next_best = square[i], nearest[i], second[i]
        least, beaten = new if new < best else best, new if new > best else best
        nearest[i], second[i] = least, beaten if beaten < next_best else next_best
        winner[i] = max(winner[i], np.int32(centre if least != best else 0))


@helper
def squared_distance(a: Points, i: int, b: Points, k: int) -> float:
    total = np.float32(0.0)
    for j in range(a.shape[1]):
        gap = a[i, j] - b[k, j]
        total += gap * gap
    return total  # type: ignore[return-value]


@kernel
def squared_distances(a: Singles, b: Singles) -> Floats:
    squares = np.empty((len(a), len(b)))
    for i in range(len(a)):
        for k in range(len(b)):
            squares[i, k] = squared_distance(a, i, b, k)
    return squares


@helper
def measure_from(centre: Singles, points: Points, squares: Singles) -> None:
    """Each point's squared distance. Four at a time share the cost of a short loop."""
    last = len(points) - 1
    for a in range(0, len(points), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        to_a = to_b = to_c = to_d = np.float32(0.0)
        for j in range(len(centre)):
            to_a += (points[a, j] - centre[j]) ** 2
            to_b += (points[b, j] - centre[j]) ** 2
            to_c += (points[c, j] - centre[j]) ** 2
            to_d += (points[d, j] - centre[j]) ** 2
        squares[a], squares[b], squares[c], squares[d] = to_a, to_b, to_c, to_d


@routine
def gather(points: Points, members: Ints) -> Points:
    chosen = np.empty((len(members), points.shape[1]), np.float32)
    for i in range(len(members)):
        member = members[i]
        for j in range(points.shape[1]):
            chosen[i, j] = points[member, j]
    return chosen


@helper
def renumber(groups: Ints, old: int, new: int) -> None:
    for i in range(len(groups)):
        groups[i] += (new - old) * (groups[i] == old)


@helper
def _measure(points: Points, groups: Ints, out: Moments) -> None:
    count, mean, variance = out
    width = points.shape[1]
    for group in range(len(count)):
        count[group] = 0.0
    for i in range(len(points)):
        group = groups[i]
        if group >= 0:
            for j in range(0 if count[group] else width):
                mean[group, j] = variance[group, j] = 0.0
            count[group] += 1.0
            for j in range(width):
                # Plain sums are safe here: points are centred, bounded and of half the precision.
                value = np.float64(points[i, j])
                mean[group, j] += value
                variance[group, j] += value * value
    for group in range(len(count)):
        share = 1.0 / max(count[group], 1.0)
        for j in range(width if count[group] else 0):
            mean[group, j] *= share
            variance[group, j] = max(variance[group, j] * share - mean[group, j] ** 2, 0.0)


@routine
def moments(points: Points, groups: Ints, count: int) -> Moments:
    """Points of group -1 are left out."""
    width = points.shape[1]
    out = Moments(np.empty(count), np.empty((count, width)), np.empty((count, width)))
    _measure(points, groups, out)
    return out


@helper
def recentre(centres: Points, points: Points, weights: Singles, contest: Contest, mass: Singles) -> None:
    """Move each centre to the mean of the points that it has won, if any. `mass` gets their weight."""
    for k in range(len(centres)):
        mass[k] = 0.0
    for i in range(len(points)):
        mass[contest.winner[i]] += weights[i]
    for k in range(len(centres)):
        kept = np.float32(mass[k] == 0)
        for j in range(points.shape[1]):
            centres[k, j] *= kept
    for i in range(len(points)):
        winner = contest.winner[i]
        share = weights[i] / mass[winner] if weights[i] else weights[i]
        for j in range(points.shape[1]):
            centres[winner, j] += share * points[i, j]


@helper
def assign(centres: Points, points: Points, contest: Contest) -> None:
    open_contest(contest)
    for k in range(len(centres)):
        measure_from(centres[k], points, contest.square)
        compete(contest, k)


@routine
def k_means(centres: Points, points: Points, ones: Singles, steps: int) -> Ints:
    """Each point's centre after up to `steps` Lloyd steps."""
    groups, contest = np.empty(len(points), np.int64), new_contest(len(points))
    mass = np.empty(len(centres), np.float32)
    for step in range(steps):
        if step:
            recentre(centres, points, ones, contest, mass)
        assign(centres, points, contest)
        moved = 0
        for i in range(len(points)):
            moved += groups[i] != contest.winner[i]
            groups[i] = contest.winner[i]
        if step and moved <= SETTLED * len(points):
            break
    return groups


@routine
def simplified_silhouette(points: Points, groups: Ints, count: int) -> float:
    """The mean of (b - a) / b, for distances a and b to the nearest and second-nearest centre."""
    stride = len(points) // SILHOUETTE_SAMPLE + 1
    chosen = np.empty((len(points) - 1) // stride + 1, np.int64)
    for i in range(len(chosen)):
        chosen[i] = i * stride
    sample, contest = gather(points, chosen), new_contest(len(chosen))
    found, centre = moments(points, groups, count), np.empty(points.shape[1], np.float32)
    open_contest(contest)
    for k in range(count):
        if found.count[k] > 0:
            for j in range(len(centre)):
                centre[j] = found.mean[k, j]
            measure_from(centre, sample, contest.square)
            compete(contest, k)
    total = 0.0
    for i in range(len(sample)):
        if 0 < contest.second[i] < np.inf:
            total += 1.0 - math.sqrt(contest.nearest[i] / contest.second[i])
    return total / len(sample)
