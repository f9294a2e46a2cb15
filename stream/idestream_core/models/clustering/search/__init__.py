"""The search: from points to Gaussian components, and from components to groups with valleys between."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import RandomState, helper, kernel
from idestream_core.models.clustering.search.cells import k_means
from idestream_core.models.clustering.search.evolution import evolve
from idestream_core.models.clustering.search.gaussians import classify, summarise
from idestream_core.models.clustering.search.linking import link, overlaps, silhouette
from idestream_core.models.clustering.search.merging import merge
from idestream_core.models.clustering.search.points import Labels, Points
from idestream_core.models.clustering.tuning import Tuning

STAGE = 0.45  # share of the components that may merge before the points are shared out anew
MOST_PARTS = 3  # into which the evolution cuts a component


class Finding(NamedTuple):
    labels: Labels  # each point's component, or -1 for an outlier
    groups: Ints  # each component's group, or -1 if it is noise or has no points
    silhouette: float = 0.0

    @property
    def k(self) -> int:
        return len(set(self.groups.tolist()) - {-1})

    def point_groups(self) -> Ints:
        groups: Ints = np.append(self.groups, -1)[self.labels]
        return groups


class Search(NamedTuple):
    points: Points
    clusters: Ints  # what each point was in before; their borders need less evidence than new ones
    generations: int
    tuning: Tuning
    rng: RandomState


@helper
def _in_use(sizes: Floats) -> int:
    count = 0
    for size in sizes:
        count += size > 0
    return count


@direct
@kernel
def find(search: Search) -> Finding:
    """Merge cells into components, let the evolution try to cut each again, and link those that touch."""
    points, clusters, generations, tuning, rng = search
    labels = k_means(points, tuning, rng)
    gaussians = summarise(points, labels, clusters)
    while True:
        most = max(int(STAGE * _in_use(gaussians.sizes)), 2)
        is_last = merge(gaussians, most, tuning) < most
        _, labels = classify(points, gaussians, tuning)
        gaussians = summarise(points, labels, clusters)
        if is_last:
            break
    least = int(2 * MOST_PARTS * tuning.least_size)
    cut = summarise(points, evolve(points, labels, MOST_PARTS, False, least, generations, rng), clusters)
    merge(cut, len(cut.sizes), tuning)
    gaussians = cut if _in_use(cut.sizes) > _in_use(gaussians.sizes) else gaussians
    for _ in range(2):
        results, labels = classify(points, gaussians, tuning)
        gaussians = summarise(points, labels, clusters)
    groups = link(gaussians, overlaps(results, len(labels), gaussians.sizes), tuning)
    return Finding(labels, groups, silhouette(gaussians, groups))


@kernel
def partition(search: Search, labels: Labels, count: int) -> Finding:
    """Cut the points with label 0 into `count` groups, of one component each, by the evolution."""
    labels = evolve(search.points, labels, count, True, 2, search.generations, search.rng)
    gaussians = summarise(search.points, labels, search.clusters)
    groups = np.empty(len(gaussians.sizes), np.int64)
    for k in range(len(groups)):
        groups[k] = k if gaussians.sizes[k] else -1
    return Finding(labels, groups, silhouette(gaussians, groups))


def find_at_least(search: Search, count: int) -> Finding:
    """For when k is known. Valleys come first, since they also part clusters that are not round."""
    finding = find(search)
    if finding.k >= count:
        return finding
    return partition(search, np.where(finding.point_groups() >= 0, 0, -1).astype(np.int32), count)
