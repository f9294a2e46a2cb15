"""From points to groups: search, keep the real borders, and search again inside each group found."""

import numpy as np

from idestream_core.arrays import Floats, Ints, indices
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import RandomState, helper, kernel
from idestream_core.models.clustering.search.borders import (
    LEAST_DISTANCE,
    LEAST_SIZE,
    STEADY,
    Wandering,
    consolidate,
)
from idestream_core.models.clustering.search.cleaning import zoom
from idestream_core.models.clustering.search.evolution import evolve
from idestream_core.models.clustering.search.geometry import Moments, Points, gather, moments, renumber

MOST_AT_ONCE = 8  # centres in one evolution; more are found by searching inside these
DEPTH = 4  # levels of searching inside
CORE_RADII = 2.5  # times the radius that holds two fifths of a cluster
HAZE_RADIUS = 2.0  # a group this much wider than a heavier one inside it is background noise
HAZE_SHARE = 0.3  # ... as long as it holds less than this share of the records
GENERATIONS = 3


class Search:
    """One search among `points`, which are in the stream's units and in its order.

    `owners` has each point's cluster, below `known`, or -1. `groups` starts the same, and new groups are
    numbered from `known` up to `count`.
    """

    def __init__(
        self, points: Points, owners: Ints, known: int, rng: RandomState, generations: int = GENERATIONS
    ) -> None:
        self.points, self.owners, self.groups, self.count = points, owners, owners.copy(), known
        self._evolution = generations, rng

    def split(self, owner: int, since: int = 0, wandering: Wandering = STEADY) -> range:
        """Find the clusters among one owner's points from `since` on, and set their outliers to -1.

        Returns the new groups. A known cluster that does not fall apart is left as it is.
        """
        first, chosen = self.count, (self.points, self.owners, owner, since)
        self.count = _split(*chosen, self.groups, first, wandering, *self._evolution)
        return range(first, self.count)

    def trim_to_core(self, group: int) -> None:
        """Take the noise from around a cluster, even where that is half of the points."""
        members = indices(self.groups == group)
        points, near = self.points.take(members, axis=0), len(members) * 2 // 5
        points -= np.sort(points, axis=0)[len(members) // 2]
        squares = np.einsum("ij,ij->i", points, points)
        reach = CORE_RADII**2 * sorted(squares.tolist())[near] + LEAST_DISTANCE**2
        self.groups[members[squares > reach]] = -1

    def consolidate(self, first_new: int = 0) -> None:
        """Join groups that have no border. Those below `first_new` were apart before."""
        _consolidate(self.points, self.groups, self.count, first_new, STEADY)

    def dissolve_haze(self, first: int, since: int = 0) -> None:
        """Set to -1 each group from `first` on that is a thin haze around others, judged from `since`."""
        if first < self.count:
            _dissolve_haze(self.points, self.groups, self.count, first, since)


def find_groups(points: Points, rng: RandomState, generations: int = GENERATIONS) -> Ints:
    """Each point's group from 0, or -1 for noise. There is at least one group."""
    groups, count = np.full(len(points), -1), 0
    # The first round sets small clusters aside as outliers. What is no cluster of its own stays aside.
    for _ in range(2):
        search = Search(points, groups, count, rng, generations)
        search.split(-1)
        search.dissolve_haze(count)
        search.consolidate(count)
        search.groups[(groups < 0) & (search.groups < count)] = -1
        groups, count = search.groups, search.count
    is_used = np.bincount(groups + 1, minlength=1) > 0
    is_used[0] = False
    return (is_used.cumsum() - 1)[groups + 1] if is_used.any() else np.zeros_like(groups)


@helper
def _stack(members: Ints, parts: Ints, depth: int, queue: Ints, runs: Ints, top: int) -> int:
    """Put each part on the stack of runs in `queue`, the first on top. Returns the stack's new height."""
    end = runs[top - 1, 0] if top else 0
    for part in range(MOST_AT_ONCE - 1, -1, -1):
        start = end
        for i in range(len(members)):
            queue[end] = members[i]
            end += parts[i] == part
        runs[top, 0], runs[top, 1] = end, depth
        top += end > start
    return top


@direct
@kernel
def _split(
    points: Points,
    owners: Ints,
    owner: int,
    since: int,
    groups: Ints,
    first: int,
    wandering: Wandering,
    generations: int,
    rng: RandomState,
) -> int:
    # The parts that wait for a search are runs in `queue`, each given by its end and its depth.
    queue, runs = np.empty(len(points) + 1, np.int64), np.empty((DEPTH * MOST_AT_ONCE + 1, 2), np.int64)
    size, top, count = 0, 1, first
    for i in range(since, len(points)):
        queue[size] = i
        size += owners[i] == owner
    if size < (LEAST_SIZE if owner < 0 else 2 * LEAST_SIZE):
        return first
    for i in range(size):
        groups[queue[i]] = -1
    runs[0, 0], runs[0, 1] = size, 0
    while top:
        top -= 1
        start, depth = runs[top - 1, 0] if top else 0, runs[top, 1]
        local, members = zoom(points, queue[start : runs[top, 0]])
        most = min(len(members) // LEAST_SIZE, MOST_AT_ONCE)
        if most >= 2 and depth < DEPTH:
            parts, _ = evolve(local, most, False, generations, rng)
            left = consolidate(gather(points, members), parts, most, 0, wandering)
            if left > 1:
                top = _stack(members, parts, depth + 1, queue, runs, top)
                continue
            for i in range(len(members)):
                groups[members[i]] = count if parts[i] >= 0 or left == 0 else -1
        else:
            for i in range(len(members)):
                groups[members[i]] = count
        count += 1
    if owner < 0 or count > first + 1:
        return count
    for i in range(len(points)):
        groups[i] = owner if owners[i] == owner else groups[i]
    return first


@direct
@kernel
def _consolidate(points: Points, groups: Ints, count: int, first_new: int, wandering: Wandering) -> None:
    consolidate(points, groups, count, first_new, wandering)


@helper
def _is_haze(found: Moments, radius: Floats, group: int) -> bool:
    inside = 0.0
    for other in range(len(radius)):
        if found.count[other] and radius[other] * HAZE_RADIUS**2 < radius[group]:
            distance = 0.0
            for j in range(found.mean.shape[1]):
                distance += (found.mean[other, j] - found.mean[group, j]) ** 2
            inside += found.count[other] * (distance < 2 * radius[group])
    return bool(inside > found.count[group])


@direct
@kernel
def _dissolve_haze(points: Points, groups: Ints, count: int, first: int, since: int) -> None:
    found, radius = moments(points, groups, count), np.empty(count)
    for group in range(count):
        radius[group] = 0.0
        for j in range(points.shape[1] if found.count[group] else 0):
            radius[group] += found.variance[group, j]
    for group in range(first, count):
        if 0 < found.count[group] < HAZE_SHARE * (len(groups) - since) and _is_haze(found, radius, group):
            renumber(groups, group, -1)
