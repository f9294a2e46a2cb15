"""Macro-clusters: groups of leaves with a lasting id, and how far each of them reaches.

Distances to a cluster are measured in its own standard deviations, feature by feature.
"""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Singles
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import helper, inlined, kernel
from idestream_core.models.clustering.birch.tree import MEAN, NONE, VARIANCE, Records, Tree, merge

PRECISION = 2  # the row of a cluster's moments that holds 1 / variance

SURPRISE = 7.0  # by Laurent and Massart's bound, under exp(-7) of a Gaussian cluster lies beyond its reach
CORE_DEVIATIONS = 1.5  # of the squared distance: nine records in ten are nearer, and need no second opinion
MOST_SCATTER = 3.0  # times a Gaussian's, so that a cluster which took in strangers does not take ever more
LEAST_VARIANCE = 1e-4  # in squared units; a run of identical records must not make its neighbours outliers
POOLING = 0.03  # share of a cluster's mean variance that each feature has at least
PRIOR_RECORDS = 4.0  # a young cluster's variances lean on their mean as on this many records
DOUBT = 1.5  # ... of which each is taken to be this much wider, since its centre is unsure too
LEAST_PULSE = 0.25  # below this a cluster retires

CLUSTER = np.dtype(
    [
        ("id", "i8"),
        ("weight", "f8"),
        ("pulse", "f8"),  # its records, fading faster than the weight does
        ("square", "f8"),  # mean squared distance of its records to the centre, in the stream's units
        ("log_volume", "f8"),
        ("usual", "f8"),  # in its own deviations: the mean squared distance,
        ("scatter", "f8"),  # its variance,
        ("core", "f8"),  # the one within which a record surely belongs,
        ("reach", "f8"),  # and the one beyond which it is an outlier
        ("searched_square", "f8"),  # the most that a search has found to be one cluster
        ("searched_weight", "f8"),
    ]
)


class Clusters(NamedTuple):
    """The live ones. A leaf's `cluster` is an index into these, or NONE for a stray."""

    table: Records
    moments: Singles  # cluster x (MEAN, VARIANCE, PRECISION) x feature

    @classmethod
    def empty(cls, count: int, tree: Tree) -> "Clusters":
        shape = count, PRECISION + 1, tree.moments.shape[2]
        return cls(np.zeros(count, CLUSTER), np.zeros(shape, np.float32))


@inlined
def _misfit(moments: Singles, point: Singles, present: Singles) -> float:
    centre, precision, square = moments[MEAN], moments[PRECISION], np.float32(0.0)
    for j in range(len(point)):
        gap = centre[j] * present[j] - point[j]
        square += gap * gap * precision[j]
    return float(square)


@inlined
def likeliest(
    clusters: Clusters, hint: int, point: Singles, present: Singles, share: float
) -> tuple[int, float]:
    """A point's cluster and its squared distance: `hint` if in its core, or else the likeliest Gaussian.

    The point has the `share` of the features that are marked `present`.
    """
    if hint != NONE:
        square = _misfit(clusters.moments[hint], point, present)
        if square <= share * clusters.table[hint].core:
            return hint, square
    best, least, best_square = NONE, np.inf, 0.0
    for index in range(len(clusters.table)):
        square = _misfit(clusters.moments[index], point, present)
        cost = square + share * clusters.table[index].log_volume
        if cost < least:
            best, least, best_square = index, cost, square
    return best, best_square


@helper
def _shape(clusters: Clusters, index: int, dims: int) -> None:
    cluster, variances = clusters.table[index], clusters.moments[index, VARIANCE][:dims]
    total, varying = 0.0, 0
    for variance in variances:
        total, varying = total + variance, varying + (variance > 0)
    floor = (
        max(POOLING, PRIOR_RECORDS / (cluster.weight + PRIOR_RECORDS) * DOUBT) * total / max(varying, 1)
        + LEAST_VARIANCE
    )
    cluster.square, cluster.usual, cluster.log_volume = total + LEAST_VARIANCE, max(varying, 1), 0.0
    for j in range(len(variances)):
        clusters.moments[index, PRECISION, j] = 1.0 / (variances[j] + floor)
        cluster.log_volume += math.log(variances[j] + floor)
    usual = cluster.usual
    scatter = min(max(cluster.scatter, 2.0 * usual), MOST_SCATTER * 2.0 * usual)
    cluster.core = usual + CORE_DEVIATIONS * math.sqrt(2.0 * usual)
    cluster.reach = usual + math.sqrt(2.0 * SURPRISE * scatter) + SURPRISE * scatter / usual


@helper
def summarise(tree: Tree, clusters: Clusters) -> None:
    """Work out each cluster from its leaves. One without any stays where it was."""
    table, leaves = clusters.table, tree.leaves[: tree.head[0].leaves]
    for cluster in table:
        cluster.weight = 0.0
    for leaf in range(len(leaves)):
        index, weight = leaves[leaf].cluster, leaves[leaf].weight
        if index != NONE:
            table[index].weight += weight
            merge(clusters.moments[index], tree.moments[leaf], weight / table[index].weight)
    for index in range(len(table)):
        _shape(clusters, index, tree.head[0].dims)


@helper
def reassign(tree: Tree, clusters: Clusters, present: Singles, trim: bool) -> None:
    """Move each leaf to its likeliest cluster. With `trim`, one beyond that cluster's reach is a stray.

    Correlated features and heavy tails scatter the distances more than a Gaussian's, which is measured here.
    """
    table = clusters.table
    for cluster in table:
        cluster.scatter = 0.0
    for number in range(tree.head[0].leaves if len(table) else 0):
        leaf = tree.leaves[number]
        index, square = likeliest(clusters, leaf.cluster, tree.moments[number, MEAN], present, 1.0)
        leaf.cluster = NONE if trim and square > table[index].reach else index
        if leaf.cluster != NONE:  # only the upper side counts, so it counts twice
            excess = max(square - table[index].usual, 0.0)
            table[index].scatter += 2.0 * leaf.weight * excess * excess / max(table[index].weight, 1.0)


@direct
@kernel
def tidy(tree: Tree, clusters: Clusters, trim: bool) -> None:
    summarise(tree, clusters)
    reassign(tree, clusters, np.ones(tree.moments.shape[2], np.float32), trim)
    summarise(tree, clusters)
