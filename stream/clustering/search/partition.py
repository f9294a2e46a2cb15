"""From points to groups: search, keep the real borders, and search again inside each group found."""

import numpy as np

from stream.arrays import Ints, indices
from stream.clustering.search.borders import LEAST_DISTANCE, LEAST_SIZE, Wandering, consolidate
from stream.clustering.search.cleaning import zoom
from stream.clustering.search.evolution import evolve
from stream.clustering.search.geometry import Points, moments
from stream.kernels import RandomState

MOST_AT_ONCE = 8  # centres in one evolution; more are found by searching inside these
DEPTH = 4  # levels of searching inside
CORE_RADII = 2.5  # times the radius that holds two fifths of a cluster
HAZE_RADIUS = 2.0  # a group this much wider than a heavier one inside it is background noise
HAZE_SHARE = 0.3  # ... as long as it holds less than this share of the records


class Search:
    """One search among `points`, which are in the stream's units and in its order."""

    def __init__(self, points: Points, rng: RandomState, generations: int = 3) -> None:
        self.points = points
        self.rng = rng
        self.generations = generations
        self.wandering = Wandering(np.zeros(0), 0.0, 0.0, 0.0, 0.0)

    def partition(self) -> Ints:
        """Each point's group from 0, or -1 for noise. There is at least one group."""
        everything = np.arange(len(self.points))
        groups = np.full(len(self.points), -1)
        for number, members in enumerate(self.split(everything) or [everything]):
            groups[members] = number
        self.dissolve_haze(groups, 0, 0)
        self.consolidate(groups)
        # Small clusters were set aside as outliers. What is no cluster of its own stays aside.
        first, aside = int(groups.max()) + 1, groups < 0
        for number, members in enumerate(self.split(everything[aside]), first):
            groups[members] = number
        self.dissolve_haze(groups, first, 0)
        self.consolidate(groups, first)
        groups[aside & (groups < first)] = -1
        if groups.max() < 0:
            return np.zeros_like(groups)
        return np.unique(np.append(groups, -1), return_inverse=True)[1][:-1] - 1

    def split(self, members: Ints, depth: int = DEPTH) -> list[Ints]:
        """The clusters among `members`, without their outliers."""
        if len(members) < LEAST_SIZE:
            return []
        local, members = zoom(self.points, members)
        most = min(len(members) // LEAST_SIZE, MOST_AT_ONCE)
        if most < 2 or depth == 0:
            return [members]
        groups, _ = evolve(local, most, False, self.generations, self.rng)
        consolidate(self.points[members], groups, most, 0, self.wandering)
        parts = [members[groups == group] for group in indices(np.bincount(groups + 1)[1:])]
        if len(parts) < 2:
            return parts or [members]
        return [cluster for part in parts for cluster in self.split(part, depth - 1)]

    def core(self, members: Ints) -> Ints:
        """A cluster without the noise around it, even where that is half of the points."""
        points, near = self.points[members], len(members) * 2 // 5
        squares = ((points - np.sort(points, axis=0)[len(members) // 2]) ** 2).sum(axis=1)
        return members[squares <= CORE_RADII**2 * np.partition(squares, near)[near] + LEAST_DISTANCE**2]  # type: ignore[no-any-return]

    def consolidate(self, groups: Ints, first_new: int = 0) -> None:
        """Join groups that have no border, in place. Those below `first_new` were apart before."""
        consolidate(self.points, groups, int(groups.max()) + 1, first_new, self.wandering)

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
