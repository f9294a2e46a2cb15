"""The search: from points to Gaussian components, and from components to groups with valleys between."""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Ints, indices
from idestream_core.jit.kernels import RandomState
from idestream_core.models.clustering.search.cells import k_means
from idestream_core.models.clustering.search.evolution import evolve
from idestream_core.models.clustering.search.gaussians import Gaussians, classify, summarise
from idestream_core.models.clustering.search.linking import link
from idestream_core.models.clustering.search.merging import merge
from idestream_core.models.clustering.search.points import Contest, Labels, Points
from idestream_core.models.clustering.tuning import Tuning

MOST_CELLS, MOST_WIDE_CELLS = 256, 48  # in up to three dimensions, and in more, where each costs more
STAGE = 0.45  # share of the components that may merge before the points are shared out anew
MOST_PARTS = 3  # into which the evolution cuts a component


class Finding(NamedTuple):
    labels: Labels  # each point's component, or -1 for an outlier
    groups: Ints  # each component's group, or -1 if it is noise or has no points

    @classmethod
    def of(cls, labels: Labels) -> "Finding":
        """Each component is a group."""
        sizes = np.bincount(labels + 1, minlength=2)[1:]
        return cls(labels, np.where(sizes > 0, np.arange(len(sizes)), -1))


class Search(NamedTuple):
    points: Points
    clusters: Ints  # what each point was in before; their borders need less evidence than new ones
    generations: int
    tuning: Tuning
    rng: RandomState

    def cells(self) -> Labels:
        dims, size = self.points.shape
        most = MOST_CELLS if dims <= 3 else MOST_WIDE_CELLS
        count = min(self.tuning.cells * math.sqrt(size), size / self.tuning.least_size, most)
        return k_means(self.points, max(int(count), 2), self.rng)

    def summarise(self, labels: Labels) -> Gaussians:
        return summarise(self.points, labels, self.clusters)

    def find(self) -> Finding:
        """Merge cells into components, let the evolution try to cut each again, and link those that touch."""
        labels = self.cells()
        gaussians, merges, most = self.summarise(labels), 0, 0
        while merges == most:
            most = max(int(STAGE * np.count_nonzero(gaussians.sizes)), 2)
            merges = merge(gaussians, labels, most, self.tuning)
            labels, gaussians, contest = self._refit(labels)
        if self.generations >= 0:
            least = int(2 * MOST_PARTS * self.tuning.least_size)
            parts = evolve(self.points, labels, MOST_PARTS, False, least, self.generations, self.rng)
            cut = self.summarise(parts)
            merge(cut, parts, len(cut.sizes), self.tuning)
            if np.count_nonzero(cut.sizes) > np.count_nonzero(gaussians.sizes):
                labels, gaussians, contest = self._refit(parts)
        return Finding(labels, link(gaussians, contest, self.tuning))

    def find_at_least(self, count: int) -> Finding:
        """Where valleys give too few groups, the evolution makes `count`, of one component each."""
        finding = self.find()
        groups = np.append(finding.groups, -1)[finding.labels]
        if len(set(finding.groups.tolist()) - {-1}) >= count:
            return finding
        labels = np.where(groups >= 0, 0, -1).astype(np.int32)
        return Finding.of(evolve(self.points, labels, count, True, 2, self.generations, self.rng))

    def silhouette(self, finding: Finding) -> float:
        """The groups' simplified silhouette, each component standing for its points; 0 for one group."""
        gaussians = self.summarise(finding.labels)
        used = indices(finding.groups[: len(gaussians.sizes)] >= 0)
        own = np.unique(finding.groups[used], return_inverse=True)[1]
        if not own.any():
            return 0.0
        sizes, means = gaussians.sizes[used], gaussians.means[used]
        centres = (
            np.column_stack([np.bincount(own, sizes * row) for row in means.T])
            / np.bincount(own, sizes)[:, None]
        )
        scatter = gaussians.scatters[used].trace(axis1=1, axis2=2) / sizes
        lengths = np.sqrt(np.square(means[:, None] - centres).sum(axis=2) + scatter[:, None] + 1e-30)
        within = lengths[np.arange(len(own)), own]
        lengths[np.arange(len(own)), own] = np.inf
        between = lengths.min(axis=1)
        return float((sizes * (between - within) / np.maximum(within, between)).sum() / sizes.sum())

    def _refit(self, labels: Labels) -> tuple[Labels, Gaussians, Contest]:
        """Two steps of classification EM."""
        gaussians = self.summarise(labels)
        for _ in range(2):
            contest, labels = classify(self.points, gaussians, self.tuning)
            gaussians = self.summarise(labels)
        return labels, gaussians, contest
