"""Gaussians with full covariances in the search's space, and the steps that fit them."""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.kernels import helper, inlined, routine
from idestream_core.jit.simd import WIDE, Pack, load_wide, store, total, wide_zeros
from idestream_core.models.clustering.search.points import Labels, Points, by_label, new_contest, offer
from idestream_core.models.clustering.tuning import Tuning

WINNER, RUNNER_UP, LEAD, COST = range(4)  # the rows of what `classify` tells of each point
LEAST_PIVOT = 1e-6  # of a variance; single precision shows no less


class Gaussians(NamedTuple):
    """One for each label. A vector, or a row of a matrix, is one wide pack."""

    sizes: Floats
    means: Singles
    scatters: Singles  # sums of the products of offsets from the mean
    pooled: Singles  # the covariance within all of them, towards which each is shrunk
    offsets: Singles  # from its mean, of each point that has a label, sorted by label
    starts: Ints  # of each label in `offsets`
    origins: Ints  # the cluster that had most of its points before the search
    redundancy: float  # how many points, in their order, say as much as one independent point


@inlined
def _scatter(offsets: Singles, scatter: Singles) -> None:
    """Four rows at a time, so that no sum waits for itself."""
    for j in range(0, len(scatter), 4):
        first = second = third = fourth = wide_zeros()
        for i in range(len(offsets)):
            offset = load_wide(offsets, (i, 0))
            first += offset * offsets[i, np.uint64(j)]
            second += offset * offsets[i, np.uint64(j + 1)]
            third += offset * offsets[i, np.uint64(j + 2)]
            fourth += offset * offsets[i, np.uint64(j + 3)]
        store(scatter, (j, 0), first)
        store(scatter, (j + 1, 0), second)
        store(scatter, (j + 2, 0), third)
        store(scatter, (j + 3, 0), fourth)


@routine
def summarise(points: Points, labels: Labels, clusters: Ints) -> Gaussians:
    dims, count = len(points.columns), 1
    for label in labels:
        count = max(count, label + 1)
    order, starts = by_label(labels, count)
    sizes, means, origins = np.empty(count), np.empty((count, WIDE), np.float32), np.zeros(count, np.int64)
    scatters = np.empty((count, (dims + 3) // 4 * 4, WIDE), np.float32)
    pooled, offsets = np.zeros((dims, WIDE), np.float32), np.empty((len(order), WIDE), np.float32)
    lagged, squares = wide_zeros(), 1e-30
    for k in range(count):
        members, own = order[starts[k] : starts[k + 1]], offsets[starts[k] : starts[k + 1]]
        mean, last, origin, lead = wide_zeros(), wide_zeros(), 0, 0
        for i in members:
            mean += load_wide(points.rows, (i, 0))
            origin = clusters[i] if lead == 0 else origin  # Boyer and Moore's majority vote
            lead += 1 if clusters[i] == origin else -1
        sizes[k], origins[k], mean = len(members), origin, mean / max(len(members), 1)
        store(means, (k, 0), mean)
        for i in range(len(members)):
            offset = load_wide(points.rows, (members[i], 0)) - mean
            store(own, (i, 0), offset)
            lagged, last = lagged + offset * last, offset
        _scatter(own, scatters[k])
        for j in range(dims):
            share = load_wide(scatters, (k, j, 0)) * (1.0 / len(order))
            store(pooled, (j, 0), load_wide(pooled, (j, 0)) + share)
            squares += scatters[k, j, j]
    correlation = min(max(total(lagged) / squares, 0.0), 0.99)
    redundancy = (1.0 + correlation) / (1.0 - correlation)
    return Gaussians(sizes, means, scatters, pooled, offsets, starts, origins, redundancy)


@inlined
def covariance_row(size: float, scatter: Singles, pooled: Singles, j: int) -> Pack:
    """Few points cannot show a covariance, so the pooled one counts as one more point per dimension."""
    prior = len(pooled) + 1.0
    return (load_wide(scatter, (j, 0)) + prior * load_wide(pooled, (j, 0))) * (1.0 / (size + prior))


@helper
def factorise(matrix: Singles, pooled: Singles, ridge: float) -> float:
    """Replace a covariance, with its ridge, by U of U'DU, and put 1 / D on the diagonal.

    Returns the log of its volume, half that of its determinant.
    """
    determinant = 1.0
    for j in range(len(matrix)):
        pivot = max(matrix[j, j], LEAST_PIVOT * pooled[j, j]) + ridge * pooled[j, j] + 1e-12
        row, gain = load_wide(matrix, (j, 0)), np.float32(1.0) / np.float32(pivot)
        for later in range(j + 1, len(matrix)):
            store(matrix, (later, 0), load_wide(matrix, (later, 0)) - row * (matrix[j, later] * gain))
        store(matrix, (j, 0), row * gain)
        matrix[j, j], determinant = gain, determinant * pivot
    return 0.5 * math.log(determinant)


@helper
def log_volume(size: float, scatter: Singles, pooled: Singles, ridge: float, factor: Singles) -> float:
    """Also leaves the covariance's factors in `factor`."""
    for j in range(len(pooled)):
        store(factor, (j, 0), covariance_row(size, scatter, pooled, j))
    return factorise(factor, pooled, ridge)


@inlined
def whiten(factor: Singles, offsets: Singles) -> Pack:
    """Solve U'y = offset in place, for each column of `offsets`. Returns their squared distances."""
    squares = wide_zeros()
    for j in range(len(factor)):
        rest = load_wide(offsets, (j, 0))
        for earlier in range(j):
            rest -= load_wide(offsets, (earlier, 0)) * factor[earlier, j]
        store(offsets, (j, 0), rest)
        squares += rest * rest * factor[j, j]
    return squares


@helper
def whiten_between(means: Singles, first: int, second: int, factor: Singles, offsets: Singles) -> float:
    """`whiten` for the offset from one mean to another, which is then in every column of `offsets`."""
    for j in range(len(factor)):
        store(offsets, (j, 0), wide_zeros() + (means[second, j] - means[first, j]))
    return float(total(whiten(factor, offsets))) / WIDE


@routine
def classify(points: Points, gaussians: Gaussians, tuning: Tuning) -> tuple[Singles, Labels]:
    """Let the Gaussians compete for each point, at twice the negative log-likelihood.

    The labels are the winners, or -1 for a point that lies too far out to shape its winner.
    """
    (dims, room), sizes, means = points.columns.shape, gaussians.sizes, gaussians.means
    factors, offsets = np.empty((len(sizes), dims, WIDE), np.float32), np.empty((dims, WIDE), np.float32)
    bases, entrants, count, largest = np.zeros(len(sizes)), np.empty(len(sizes), np.int64), 0, 0.0
    for members in sizes:
        largest = max(largest, members)
    for k in range(len(sizes)):
        if sizes[k] >= min(tuning.least_size, largest):
            volume = log_volume(sizes[k], gaussians.scatters[k], gaussians.pooled, tuning.ridge, factors[k])
            bases[k], entrants[count], count = 2.0 * (volume - math.log(sizes[k])), k, count + 1
    results, labels = np.empty((4, room), np.float32), np.empty(len(points.rows), np.int32)
    for start in range(0, len(labels), WIDE):
        contest = new_contest()
        for entrant in range(count):
            slot = np.uint64(entrants[entrant])
            for j in range(dims):
                store(offsets, (j, 0), load_wide(points.columns, (j, start)) - means[slot, j])
            contest = offer(contest, entrants[entrant], bases[slot] + whiten(factors[slot], offsets))
        store(results, (WINNER, start), contest.winner)
        store(results, (RUNNER_UP, start), contest.runner_up)
        store(results, (LEAD, start), contest.next_cost - contest.cost)
        store(results, (COST, start), contest.cost)
    reach = (math.sqrt(dims) + tuning.trim) ** 2
    for i in range(len(labels)):
        winner = np.uint32(results[WINNER, i])
        labels[i] = winner if results[COST, i] - bases[winner] < reach else -1
    return results, labels
