"""Agreement of clusters with labels, from a table of counts with a row per label and a column per cluster."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[Any]


def cross_count(labels: NDArray[Any], clusters: NDArray[Any]) -> Counts:
    """Count the records of each label in each cluster.

    >>> cross_count(np.array([5, 5, 9]), np.array([0, 1, 1])).tolist()
    [[1, 1], [0, 1]]
    """
    return named_cross_count(labels, clusters)[0]


def named_cross_count(
    labels: NDArray[Any], clusters: NDArray[Any]
) -> tuple[Counts, NDArray[Any], NDArray[Any]]:
    """`cross_count`, with the label of each row and the cluster of each column."""
    label_names, label_index = np.unique(labels, return_inverse=True)
    cluster_names, cluster_index = np.unique(clusters, return_inverse=True)
    rows, columns = len(label_names), len(cluster_names)
    counts = np.bincount(label_index * columns + cluster_index, minlength=rows * columns)
    return counts.reshape(rows, columns), label_names, cluster_names


def purity(counts: Counts) -> float:
    """The share of records that have their cluster's commonest label."""
    return float(counts.max(axis=0).sum() / counts.sum())


def adjusted_rand(counts: Counts) -> float:
    """The adjusted Rand index (Hubert and Arabie, 1985).

    With one label that index is 0 unless there is exactly one cluster, so the largest cluster's share
    stands in for it.

    >>> adjusted_rand(np.array([[50, 0], [0, 50]])), adjusted_rand(np.array([[90, 10]]))
    (1.0, 0.9)
    """
    return adjusted_rand_of_sums(counts.ravel(), counts.sum(axis=1), counts.sum(axis=0))


def adjusted_rand_of_sums(cells: Counts, by_label: Counts, by_cluster: Counts) -> float:
    """`adjusted_rand` for a table too sparse to lay out: from its filled cells and its margins."""
    total = by_label.sum()
    if np.count_nonzero(by_label) == 1:
        return float(by_cluster.max() / total)
    in_both, in_label, in_cluster = _pairs(cells), _pairs(by_label), _pairs(by_cluster)
    expected = in_label * in_cluster / _pairs(np.array([total]))
    room = (in_label + in_cluster) / 2 - expected
    return (in_both - expected) / room if room else 1.0


def _pairs(sizes: Counts) -> float:
    return float((sizes * (sizes - 1.0)).sum() / 2)
