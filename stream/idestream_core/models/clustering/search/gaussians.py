"""Gaussians with full covariances in the search's space, and the steps that fit them."""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.kernels import helper, routine
from idestream_core.models.clustering.search.points import (
    Contest,
    Labels,
    Points,
    by_label,
    combine,
    dot,
    fill,
    new_contest,
    offer,
)
from idestream_core.models.clustering.tuning import Tuning


class Gaussians(NamedTuple):
    """One for each label. Matrices are symmetric, and only their lower triangles are kept."""

    sizes: Floats
    means: Floats
    scatters: Floats  # sums of the products of offsets from the mean
    pooled: Floats  # the covariance within all of them, towards which each is shrunk
    offsets: Points  # from its mean, of each point that has a label, sorted by label
    starts: Ints  # of each label in `offsets`
    origins: Ints  # the cluster that had most of its points before the search
    redundancy: Floats  # one figure: how many points, in their order, say as much as one independent point


@routine
def summarise(points: Points, labels: Labels, clusters: Ints) -> Gaussians:
    dims, count = len(points), 1
    for label in labels:
        count = max(count, label + 1)
    order, starts = by_label(labels, count)
    found = Gaussians(
        np.zeros(count),
        np.zeros((count, dims)),
        np.zeros((count, dims, dims)),
        np.zeros((dims, dims)),
        np.empty((dims, len(order)), np.float32),
        starts,
        np.zeros(count, np.int64),
        np.empty(1),
    )
    lagged = squares = 1e-30
    for k in range(count):
        members = order[starts[k] : starts[k + 1]]
        found.sizes[k], lead = len(members), 0
        for i in members:  # Boyer and Moore's majority vote
            found.origins[k] = clusters[i] if lead == 0 else found.origins[k]
            lead += 1 if clusters[i] == found.origins[k] else -1
        for j in range(dims):
            row, total = found.offsets[j, starts[k] : starts[k + 1]], 0.0
            for i in range(len(row)):
                row[i] = points[j, members[i]]
                total += row[i]
            found.means[k, j] = total / max(len(row), 1)
            for i in range(len(row)):
                row[i] -= found.means[k, j]
            lagged, squares = lagged + dot(row[1:], row), squares + dot(row, row)
            for other in range(j + 1):
                found.scatters[k, j, other] = dot(row, found.offsets[other, starts[k] : starts[k + 1]])
                found.pooled[j, other] += found.scatters[k, j, other] / len(order)
    correlation = min(max(lagged / squares, 0.0), 0.99)
    found.redundancy[0] = (1.0 + correlation) / (1.0 - correlation)
    return found


@helper
def add_covariance(total: Floats, size: float, scatter: Floats, pooled: Floats, ridge: float) -> None:
    """Few points cannot show a covariance, so the pooled one counts as one more point per dimension."""
    prior = len(pooled) + 1.0
    share = 1.0 / (size + prior)
    for j in range(len(pooled)):
        for other in range(j + 1):
            total[j, other] += share * (scatter[j, other] + prior * pooled[j, other])
        total[j, j] += ridge * pooled[j, j] + 1e-12


@helper
def clear(matrix: Floats) -> None:
    for j in range(len(matrix)):
        for other in range(j + 1):
            matrix[j, other] = 0.0


@helper
def cholesky(matrix: Floats) -> float:
    """Replace a covariance by its factor, and return the log of its volume, half that of its determinant."""
    volume = 1.0
    for j in range(len(matrix)):
        for other in range(j + 1):
            rest = matrix[j, other]
            for earlier in range(other):
                rest -= matrix[j, earlier] * matrix[other, earlier]
            matrix[j, other] = math.sqrt(max(rest, 1e-14)) if other == j else rest / matrix[other, other]
        volume *= matrix[j, j]
    return math.log(volume)


@helper
def whiten(gaussians: Gaussians, first: int, second: int, factor: Floats, offset: Floats) -> float:
    """The offset from one mean to another under a Cholesky factor. Returns its squared length."""
    square = 0.0
    for j in range(len(offset)):
        rest = gaussians.means[second, j] - gaussians.means[first, j]
        for earlier in range(j):
            rest -= factor[j, earlier] * offset[earlier]
        offset[j] = rest / factor[j, j]
        square += offset[j] ** 2
    return square


@helper
def log_volume(size: float, scatter: Floats, pooled: Floats, ridge: float, factor: Floats) -> float:
    """Also leaves the covariance's Cholesky factor in `factor`."""
    clear(factor)
    add_covariance(factor, size, scatter, pooled, ridge)
    return cholesky(factor)


@helper
def _mahalanobis(points: Points, mean: Floats, factor: Floats, whitened: Singles, squares: Singles) -> None:
    """Add the squared distances, by forward substitution over a block of points at a time."""
    weights = whitened[-1]
    for start in range(0, len(squares), whitened.shape[1]):
        block = squares[start : start + whitened.shape[1]]
        for j in range(len(points)):
            row, source = whitened[j, : len(block)], points[j, start:]
            centre, gain = np.float32(mean[j]), np.float32(1.0 / factor[j, j])
            for earlier in range(j):
                weights[earlier] = factor[j, earlier]
            combine(whitened, weights[:j], 0, row)
            for i in range(len(row)):
                row[i] = (source[i] - centre - row[i]) * gain
                block[i] += row[i] * row[i]


@routine
def classify(points: Points, gaussians: Gaussians, tuning: Tuning) -> tuple[Contest, Labels]:
    """Let the Gaussians compete for each point, at twice the negative log-likelihood.

    The labels are the winners, or -1 for a point that lies too far out to shape its winner.
    """
    dims, size = points.shape
    contest, costs, bases = new_contest(size), np.empty(size, np.float32), np.zeros(len(gaussians.sizes))
    factor, whitened, largest = np.empty((dims, dims)), np.empty((dims + 1, 256), np.float32), 0.0
    for members in gaussians.sizes:
        largest = max(largest, members)
    for k in range(len(bases)):
        if gaussians.sizes[k] >= min(tuning.least_size, largest):
            volume = log_volume(
                gaussians.sizes[k], gaussians.scatters[k], gaussians.pooled, tuning.ridge, factor
            )
            bases[k] = 2.0 * (volume - math.log(gaussians.sizes[k]))
            fill(costs, bases[k])
            _mahalanobis(points, gaussians.means[k], factor, whitened, costs)
            offer(contest, k, costs)
    labels, reach = np.empty(size, np.int32), (math.sqrt(dims) + tuning.trim) ** 2
    for i in range(size):
        labels[i] = contest.winner[i] if contest.cost[i] - bases[contest.winner[i]] < reach else -1
    return contest, labels
