"""The vote between two groupings of the leaves, and the choice of k among its results."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.models.clustering.birch.grouping import Leaves
from idestream_core.models.clustering.birch.tree import MEAN, NONE, VARIANCE
from idestream_core.models.clustering.search.borders import LEAST_SIZE
from idestream_core.models.clustering.search.geometry import squared_distances

Criterion = Literal["silhouette", "calinski_harabasz", "elbow"]


class Candidate(NamedTuple):
    joined: Ints  # each core's cluster
    centres: Singles
    between: float  # the squared error that these clusters explain


def agreed(first: Ints, second: Ints, weights: Floats) -> Ints:
    """Each leaf's core: the leaves that both members put together. NONE where they disagree.

    A core is a cell of the contingency table that holds most of its row or of its column. The first member
    may abstain with NONE; those leaves form a core only if they are most of their column.

    >>> first, second = np.array([0, 0, 1, 1, 1]), np.array([0, 0, 0, 1, 2])
    >>> agreed(first, second, np.array([50.0, 50.0, 20.0, 50.0, 50.0]))
    array([ 0,  0, -1,  1,  2])
    """
    rows, columns = int(first.max()) + 2, int(second.max()) + 1
    cells = (first + 1) * columns + second
    table = np.bincount(cells, weights, rows * columns).reshape(rows, columns)
    leads_row = 2 * table > table.sum(axis=1, keepdims=True)
    leads_row[0] = False
    is_core = ((leads_row | (2 * table > table.sum(axis=0))) & (table >= LEAST_SIZE)).ravel()
    cores: Ints = np.where(is_core, is_core.cumsum() - 1, NONE)[cells]
    return cores


def _candidates(weights: Floats, centres: Floats) -> Iterator[Candidate]:
    """The cores as they are, and then after each of Ward's merges down to one cluster."""
    joined, middle = np.arange(len(weights)), np.average(centres, axis=0, weights=weights)
    while True:
        singles = centres.astype(np.float32)
        yield Candidate(joined, singles, float((weights * np.square(centres - middle).sum(axis=1)).sum()))
        if len(weights) == 1:
            return
        costs = (
            squared_distances(singles, singles) * np.outer(weights, weights) / np.add.outer(weights, weights)
        )
        np.fill_diagonal(costs, np.inf)
        kept, gone = sorted(divmod(int(costs.argmin()), len(weights)))
        weights[kept] += weights[gone]
        centres[kept] += (centres[gone] - centres[kept]) * weights[gone] / weights[kept]
        weights, centres = np.delete(weights, gone), np.delete(centres, gone, axis=0)
        joined = np.where(joined == gone, kept, joined - (joined > gone))


def _silhouette(leaves: Leaves, candidate: Candidate) -> float:
    """The simplified silhouette, each leaf standing for records at its own spread."""
    scatter = leaves.moments[:, VARIANCE].sum(axis=1, keepdims=True)
    squares = squared_distances(leaves.moments[:, MEAN].copy(), candidate.centres) + scatter
    own = np.arange(len(squares)), candidate.joined[leaves.owners]
    within = np.sqrt(squares[own])
    squares[own] = np.inf
    other = np.sqrt(squares.min(axis=1))
    return float(np.average((other - within) / (np.maximum(within, other) + 1e-30), weights=leaves.weights))


def _choose(leaves: Leaves, candidates: list[Candidate], criterion: Criterion) -> Candidate:
    """`candidates` have k = 1, 2, ... None of the criteria can score the first."""
    if len(candidates) <= 2:
        return candidates[-1]
    if criterion == "silhouette":
        return max(candidates[1:], key=lambda candidate: _silhouette(leaves, candidate))
    squares = np.square(leaves.moments[:, MEAN] - candidates[0].centres) + leaves.moments[:, VARIANCE]
    between = np.array([candidate.between for candidate in candidates])
    within = np.maximum((leaves.weights * squares.sum(axis=1)).sum() - between, 1e-30)
    k = np.arange(2, len(candidates) + 1)
    if criterion == "calinski_harabasz":
        scores = between[1:] / (k - 1) / within[1:] * (leaves.weights.sum() - k)
    else:  # where the log of the error bends most; beyond the last candidate it is taken as flat
        scores = np.diff(np.log(np.append(within, within[-1])), 2)
    return candidates[1 + int(scores.argmax())]


def vote(leaves: Leaves, first: Ints, second: Ints, k: int | None, criterion: Criterion) -> Ints:
    """Each leaf's cluster. Cores stay whole, and each disputed leaf joins the nearest centre."""
    cores = agreed(first, second, leaves.weights)
    in_core = cores != NONE
    if not in_core.any() or cores.max() + 1 < (k or 1):
        return first
    settled = Leaves(leaves.weights[in_core], leaves.moments[in_core], cores[in_core])
    weights = np.bincount(settled.owners, settled.weights).astype(float)
    sums = np.zeros((len(weights), leaves.moments.shape[2]))
    np.add.at(sums, settled.owners, settled.weights[:, None] * settled.moments[:, MEAN])
    candidates = list(_candidates(weights, sums / weights[:, None]))[::-1]
    chosen = candidates[k - 1] if k else _choose(settled, candidates, criterion)
    nearest = squared_distances(leaves.moments[:, MEAN].copy(), chosen.centres).argmin(axis=1)
    return np.where(in_core, chosen.joined[cores], np.where(first == NONE, NONE, nearest))
