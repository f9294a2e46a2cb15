"""Group leaves with the shared search. It takes records, so stand-ins for them are drawn from the leaves."""

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Flags, Floats, Ints, Singles, indices
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import RandomState, kernel, uniform
from idestream_core.models.clustering.birch.rebuild import FADED
from idestream_core.models.clustering.birch.tree import MEAN, NONE, VARIANCE, Tree
from idestream_core.models.clustering.search import Search, find_groups
from idestream_core.models.clustering.search.borders import LEAST_SIZE
from idestream_core.models.clustering.search.cleaning import zoom
from idestream_core.models.clustering.search.evolution import evolve
from idestream_core.models.clustering.search.geometry import squared_distance

MOST_POINTS = 1000  # drawn for a search of everything
STRAY_POINTS = 200  # twenty each for ten new clusters
SUSPECT_POINTS = 320  # drawn from a cluster that is searched: enough to show a dip between close halves
BYSTANDER_POINTS = 64  # ... and from one next to strays, which may be no more than its tail
LEAST_GAP = 1e-9  # more than a mean is rounded by, so that identical leaves are not cut apart
GENERATIONS = 6  # of an evolution at fixed k, which gets no second look

_zoom, _evolve = kernel(zoom), kernel(evolve)


class Leaves(NamedTuple):
    weights: Floats
    moments: Singles  # leaf x (MEAN, VARIANCE) x feature
    owners: Ints  # index of each one's cluster, or NONE


@direct
@kernel
def searchable(tree: Tree, since: int) -> tuple[Ints, Leaves]:
    """Which leaves a search sees, and those. Strays last visited before `since` are background noise."""
    pool, count, dims = np.empty(tree.head[0].leaves, np.int64), 0, tree.head[0].dims
    for index in range(len(pool)):
        leaf, pool[count] = tree.leaves[index], index
        count += (leaf.weight >= FADED) & ((leaf.cluster != NONE) | (leaf.visited >= since))
    leaves = Leaves(np.empty(count), np.empty((count, 2, dims), np.float32), np.empty(count, np.int64))
    for place in range(count):
        leaves.weights[place], leaves.owners[place] = (
            tree.leaves[pool[place]].weight,
            tree.leaves[pool[place]].cluster,
        )
        for row in range(2):
            for j in range(dims):
                leaves.moments[place, row, j] = tree.moments[pool[place], row, j]
    return pool[:count], leaves


@kernel
def _draw(moments: Singles, quotas: Floats, order: Ints, rng: RandomState) -> tuple[Singles, Ints]:
    """About `quotas` points from each leaf, shuffled, and the leaf of each.

    Points are spread evenly, at the leaf's variance: Gaussians side by side would leave dips between them.
    """
    total = owed = uniform(rng)
    for quota in quotas:
        total += quota
    sources, count = np.empty(int(total), np.int64), 0
    for leaf in range(len(quotas)):
        owed += quotas[leaf]
        while count < int(owed):
            place = int(uniform(rng) * (count + 1))
            sources[count] = sources[place]
            sources[place] = leaf
            count += 1
    points = np.empty((count, len(order)), np.float32)
    for i in range(count):
        leaf_moments = moments[sources[i]]
        for j in order:
            points[i, j] = uniform(rng) - 0.5
        for j in range(len(order)):
            width = np.sqrt(np.float32(12.0) * leaf_moments[VARIANCE, j])
            points[i, j] = leaf_moments[MEAN, j] + width * points[i, j]
    return points, sources


def _stand_ins(leaves: Leaves, quotas: Floats, rng: RandomState) -> tuple[Singles, Ints]:
    # Random numbers go to the features in the order of their values, so that the columns' order is moot.
    order = leaves.moments[0, MEAN].argsort(kind="stable")
    return _draw(leaves.moments, quotas, order, rng)


@kernel
def _vote(groups: Ints, sources: Ints, leaves: int) -> Ints:
    """Each leaf's group: the commonest among its points, or NONE if none of them has one."""
    winners, most, votes, count = np.empty(leaves, np.int64), np.empty(leaves), np.empty(leaves), 0
    for leaf in range(leaves):
        winners[leaf], most[leaf], votes[leaf] = NONE, 0.0, 0.0
    for group in groups:
        count = max(count, group + 1)
    for group in range(count):
        for i in range(len(groups)):
            votes[sources[i]] += groups[i] == group
        for leaf in sources:
            if votes[leaf] > most[leaf]:
                winners[leaf], most[leaf] = group, votes[leaf]
            votes[leaf] = 0.0
    return winners


def partition(leaves: Leaves, k: int | None, rng: RandomState, eager: bool = False) -> Ints:
    """Each leaf's group, from scratch: `k` groups, or as many as the search finds.

    If `eager`, a lone cluster is halved even with no dip, as long as it is plainly flatter than a Gaussian.
    """
    quotas = leaves.weights * min(MOST_POINTS / leaves.weights.sum(), 1.0)
    points, sources = _stand_ins(leaves, quotas, rng)
    if k == 1 or len(points) < 2:
        return np.zeros(len(quotas), np.int64)
    if k is None:
        groups = find_groups(points, rng)
        if eager and groups.max() == 0 and len(points) >= SUSPECT_POINTS:
            usual = np.flatnonzero(groups == 0)
            groups[usual] = _evolve(points[usual], 2, True, GENERATIONS, rng)[0]
            halves = Search(points, groups, 2, rng)
            halves.consolidate(2)
            groups = halves.groups
        return _vote(groups, sources, len(quotas))
    _, usual = _zoom(points, np.arange(len(points)))
    if len(points) - len(usual) < LEAST_SIZE <= len(usual) - k:  # too few to deserve one of the k
        points, sources = points[usual], sources[usual]
    groups = _vote(_evolve(points, min(k, len(points)), True, GENERATIONS, rng)[0], sources, len(quotas))
    return _top_up(leaves, groups, k)


def _top_up(leaves: Leaves, groups: Ints, k: int) -> Ints:
    """For each centre that the evolution left unused, cut the most scattered group across its width."""
    means = leaves.moments[:, MEAN].astype(float)
    for unused in np.flatnonzero(np.bincount(groups + 1, minlength=k + 1)[1:] == 0).tolist():
        weights = leaves.weights * (groups != NONE)
        sums = np.zeros((k, means.shape[1]))
        np.add.at(sums, groups, weights[:, None] * means)
        gaps = means - (sums / (np.bincount(groups % k, weights, k)[:, None] + 1e-30))[groups]
        scatter = np.zeros_like(sums)
        np.add.at(scatter, groups, weights[:, None] * np.square(gaps))
        group, feature = np.unravel_index(scatter.argmax(), scatter.shape)
        groups[(groups == group) & (gaps[:, feature] > LEAST_GAP)] = unused
    return groups


@direct
@kernel
def _quotas(leaves: Leaves, centres: Singles, suspects: Flags) -> Floats:
    """Points to draw from each leaf: many from strays and suspects, and some from the strays' neighbours."""
    known, quotas = len(suspects), np.empty(len(leaves.weights))
    wanted, held = np.empty(known + 1), np.empty(known + 1)  # by owner; NONE is last
    for owner in range(known):
        wanted[owner], held[owner] = suspects[owner] * max(SUSPECT_POINTS, MOST_POINTS // max(known, 2)), 0.0
    wanted[NONE], held[NONE] = STRAY_POINTS, 0.0
    for leaf in range(len(quotas)):
        held[leaves.owners[leaf]] += leaves.weights[leaf]
        if leaves.owners[leaf] == NONE:
            nearest, least = 0, np.inf
            for owner in range(known):
                square = squared_distance(leaves.moments[leaf], MEAN, centres, owner)
                nearest, least = (owner, square) if square < least else (nearest, least)
            wanted[nearest] = max(wanted[nearest], BYSTANDER_POINTS)
    for leaf in range(len(quotas)):
        owner = leaves.owners[leaf]
        quotas[leaf] = leaves.weights[leaf] * (wanted[owner] / max(held[owner], wanted[owner] + 1e-9))
    return quotas


def revise(leaves: Leaves, centres: Singles, suspects: Flags, rng: RandomState) -> Ints:
    """Each leaf's group after a search among the strays and inside the `suspects`, and a check of borders."""
    owners, known = leaves.owners, len(suspects)
    points, sources = _stand_ins(leaves, _quotas(leaves, centres, suspects), rng)
    if len(points) < LEAST_SIZE:
        return owners
    search = Search(points, owners[sources], known, rng)
    broken = [owner for owner in indices(suspects).tolist() if search.split(owner)]
    search.split(-1)
    search.dissolve_haze(known)
    search.consolidate(known)
    # A cluster that was not split keeps all its leaves, whether or not points were drawn from them.
    successors = np.arange(search.count, search.count + known + 1)
    successors[search.owners] = search.groups
    successors[[*broken, -1]] = NONE
    whole = successors[owners]
    return np.where(whole == NONE, _vote(search.groups, sources, len(owners)), whole)
