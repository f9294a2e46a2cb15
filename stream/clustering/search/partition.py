"""From points to groups: search, keep the real borders, and search again inside each group found."""

import numpy as np

from stream.arrays import Floats, Ints
from stream.clustering.search.borders import LEAST_SIZE, consolidate
from stream.clustering.search.cleaning import zoom
from stream.clustering.search.evolution import evolve
from stream.clustering.search.geometry import Points, moments
from stream.kernels import RandomState

MOST_AT_ONCE = 8  # centres in one evolution; more are found by searching inside these
DEPTH = 4  # levels of searching inside
HAZE_RADIUS = 2.0  # a group this much wider than a heavier one inside it is background noise
HAZE_SHARE = 0.3  # ... as long as it holds less than this share of the records


class Search:
    """`usual` is each feature's long-run variance within a cluster; it matters for records in runs."""

    def __init__(self, points: Points, rng: RandomState, usual: Floats | None = None, generations: int = 3):
        self.points = points
        self.rng = rng
        self.usual = np.zeros(points.shape[1]) if usual is None else usual
        self.generations = generations
        self.silhouette = 0.0  # of the latest evolution

    def partition(self) -> Ints:
        """Each point's group from 0, or -1 for noise. There is at least one group."""
        everything = np.arange(len(self.points))
        groups = np.full(len(self.points), -1)
        for number, members in enumerate(self.split(everything) or [everything]):
            groups[members] = number
        first = groups.max() + 1
        for number, members in enumerate(self.split(everything[groups < 0]), first):
            groups[members] = number
        self.dissolve_haze(groups, 0, 0)
        if self.consolidate(groups) == 0:
            groups[:] = 0
        return groups

    def split(self, members: Ints, depth: int = DEPTH) -> list[Ints]:
        """The clusters among `members`, without their outliers."""
        if len(members) < LEAST_SIZE:
            return []
        local, members = zoom(self.points, members)
        most = min(len(members) // LEAST_SIZE, MOST_AT_ONCE)
        if most < 2 or depth == 0:
            return [members]
        groups, self.silhouette = evolve(local, most, False, self.generations, self.rng)
        count = consolidate(self.points[members], groups, most, np.zeros(most, np.bool_), self.usual)
        parts = [members[groups == group] for group in range(count)]
        if count == 1 and len(parts[0]) == len(members):
            return parts
        return [cluster for part in parts for cluster in self.split(part, depth - 1)] or [members]

    def consolidate(self, groups: Ints, known: int = 0) -> int:
        """Join groups that have no border, in place. Those numbered below `known` were apart before."""
        count = int(groups.max()) + 1
        return consolidate(self.points, groups, count, np.arange(count) < known, self.usual)

    def dissolve_haze(self, groups: Ints, first: int, since: int) -> None:
        """Set to -1 each group from `first` on that is a thin haze around others, judged from `since`."""
        count = int(groups.max()) + 1
        size, mean, variance = moments(self.points, groups, count)
        radius = variance.sum(axis=1)
        for group in range(first, count):
            distance = ((mean - mean[group]) ** 2).sum(axis=1)
            inside = (distance < 2 * radius[group]) & (radius * HAZE_RADIUS**2 < radius[group])
            if size[group] < HAZE_SHARE * (len(groups) - since) and size[inside].sum() > size[group]:
                groups[groups == group] = -1
