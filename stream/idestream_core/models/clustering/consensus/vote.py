"""The vote between two groupings of the cells, and the choice of k among its results."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.models.clustering.consensus.cells import LEAST_SIZE, Cells, squared_distances

NONE = -1
Criterion = Literal["silhouette", "calinski_harabasz", "elbow"]


class Candidate(NamedTuple):
    joined: Ints  # each core's cluster
    centres: Floats
    between: float  # the squared error that these clusters explain


def agreed(first: Ints, second: Ints, weights: Floats) -> Ints:
    """Each cell's core: the cells that both members put together. NONE where they disagree.

    A core is a cell of the contingency table that holds most of its row or of its column. The first member
    may abstain with NONE; those cells form a core only if they are most of their column.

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
        yield Candidate(
            joined, centres.copy(), float((weights * np.square(centres - middle).sum(axis=1)).sum())
        )
        if len(weights) == 1:
            return
        costs = (
            squared_distances(centres, centres) * np.outer(weights, weights) / np.add.outer(weights, weights)
        )
        np.fill_diagonal(costs, np.inf)
        kept, gone = sorted(divmod(int(costs.argmin()), len(weights)))
        weights[kept] += weights[gone]
        centres[kept] += (centres[gone] - centres[kept]) * weights[gone] / weights[kept]
        weights, centres = np.delete(weights, gone), np.delete(centres, gone, axis=0)
        joined = np.where(joined == gone, kept, joined - (joined > gone))


def _silhouette(cells: Cells, cores: Ints, candidate: Candidate) -> float:
    """The simplified silhouette, each cell standing for records at its own spread."""
    squares = squared_distances(cells.means, candidate.centres) + cells.scatters[:, None]
    own = np.arange(len(squares)), candidate.joined[cores]
    within = np.sqrt(squares[own])
    squares[own] = np.inf
    other = np.sqrt(squares.min(axis=1))
    return float(np.average((other - within) / (np.maximum(within, other) + 1e-30), weights=cells.weights))


def _choose(cells: Cells, cores: Ints, candidates: list[Candidate], criterion: Criterion) -> Candidate:
    """`candidates` have k = 1, 2, ... None of the criteria can score the first."""
    if len(candidates) <= 2:
        return candidates[-1]
    if criterion == "silhouette":
        return max(candidates[1:], key=lambda candidate: _silhouette(cells, cores, candidate))
    squares = np.square(cells.means - candidates[0].centres).sum(axis=1) + cells.scatters
    between = np.array([candidate.between for candidate in candidates])
    within = np.maximum((cells.weights * squares).sum() - between, 1e-30)
    k = np.arange(2, len(candidates) + 1)
    if criterion == "calinski_harabasz":
        scores = between[1:] / (k - 1) / within[1:] * (cells.weights.sum() - k)
    else:  # where the log of the error bends most; beyond the last candidate it is taken as flat
        scores = np.diff(np.log(np.append(within, within[-1])), 2)
    return candidates[1 + int(scores.argmax())]


def vote(cells: Cells, first: Ints, second: Ints, k: int | None, criterion: Criterion) -> Ints:
    """Each cell's cluster. Cores stay whole, and each disputed cell joins the nearest centre."""
    cores = agreed(first, second, cells.weights)
    in_core = cores != NONE
    if not in_core.any() or cores.max() + 1 < (k or 1):
        return first
    settled, owners = Cells(*(part[in_core] for part in cells)), cores[in_core]
    weights = np.bincount(owners, settled.weights).astype(float)
    sums = np.zeros((len(weights), cells.means.shape[1]))
    np.add.at(sums, owners, settled.weights[:, None] * settled.means)
    candidates = list(_candidates(weights, sums / weights[:, None]))[::-1]
    chosen = candidates[k - 1] if k else _choose(settled, owners, candidates, criterion)
    nearest = squared_distances(cells.means, chosen.centres).argmin(axis=1)
    return np.where(in_core, chosen.joined[cores], np.where(first == NONE, NONE, nearest))
