"""Macro-clusters: groups of leaves with a lasting id, and how far each of them reaches."""

import math
from typing import NamedTuple

import numpy as np

from stream.arrays import Floats, Singles
from stream.clustering.birch.tree import MEAN, NONE, VARIANCE, Records, Tree, merge
from stream.clustering.search.geometry import squared_distance
from stream.kernels import helper, inlined, kernel

SURPRISE = 7.0  # by Laurent and Massart's bound, under exp(-7) of a Gaussian cluster lies beyond its reach
LEAST_VARIANCE = 1e-4  # in squared units; a run of identical records must not make its neighbours outliers
DOUBT = 2.0  # a cluster of n records may be wider than it looks, by this over the root of n
LEAST_PULSE = 0.25  # below this a cluster retires

CLUSTER = np.dtype(
    [
        ("id", "i8"),
        ("weight", "f8"),
        ("pulse", "f8"),  # its records, fading faster than the weight does
        ("square", "f8"),  # mean squared distance of its records to the centre
        ("reach", "f8"),  # the squared distance beyond which a record is an outlier
        ("searched_square", "f8"),  # `square` after its last search
        ("searched_weight", "f8"),
    ]
)


class Clusters(NamedTuple):
    """The live ones. A leaf's `cluster` is an index into these, or NONE for a stray."""

    table: Records
    moments: Singles  # cluster x (MEAN, VARIANCE) x feature

    @classmethod
    def empty(cls, count: int, tree: Tree) -> "Clusters":
        return cls(np.zeros(count, CLUSTER), np.zeros((count, *tree.moments.shape[1:]), np.float32))


@inlined
def squared_gap(centre: Singles, point: Singles, present: Singles) -> float:
    square = np.float32(0.0)
    for j in range(len(point)):
        gap = centre[j] * present[j] - point[j]
        square += gap * gap
    return float(square)


@inlined
def nearest(clusters: Clusters, point: Singles, present: Singles) -> tuple[int, float]:
    best, least = 0, np.inf
    for index in range(len(clusters.table)):
        square = squared_gap(clusters.moments[index, MEAN], point, present)
        if square < least:
            best, least = index, square
    return best, least


@kernel
def squared_distances(a: Singles, b: Singles) -> Floats:
    squares = np.empty((len(a), len(b)))
    for i in range(len(a)):
        for k in range(len(b)):
            squares[i, k] = squared_distance(a, i, b, k)
    return squares


@helper
def summarise(tree: Tree, clusters: Clusters) -> None:
    """Work out each cluster from its leaves. One without any stays where it was."""
    table = clusters.table
    for index in range(len(table)):
        table[index].weight = 0.0
    for leaf in range(tree.head[0].leaves):
        index, weight = tree.leaves[leaf].cluster, tree.leaves[leaf].weight
        if index != NONE and weight > 0:
            table[index].weight += weight
            merge(clusters.moments[index], tree.moments[leaf], weight / table[index].weight)
    for index in range(len(table)):
        total = squares = largest = 0.0
        for variance in clusters.moments[index, VARIANCE]:
            total, squares, largest = total + variance, squares + float(variance) ** 2, max(largest, variance)
        tail = 2.0 * math.sqrt(SURPRISE * squares) + 2.0 * SURPRISE * (largest + LEAST_VARIANCE)
        table[index].square = total + LEAST_VARIANCE
        table[index].reach = (total + tail) * (1.0 + DOUBT / math.sqrt(table[index].weight + 1.0))


@kernel
def claim_strays(tree: Tree, clusters: Clusters, anywhere: bool) -> None:
    """Give each stray leaf to the nearest cluster, if it is within reach or `anywhere`."""
    present = np.ones(tree.moments.shape[2], np.float32)
    summarise(tree, clusters)
    for leaf in range(tree.head[0].leaves if len(clusters.table) else 0):
        if tree.leaves[leaf].cluster == NONE:
            index, square = nearest(clusters, tree.moments[leaf, MEAN], present)
            if anywhere or square <= clusters.table[index].reach:
                tree.leaves[leaf].cluster = index
    summarise(tree, clusters)
