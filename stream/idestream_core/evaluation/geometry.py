"""How compact and how far apart the clusters are, for streams with no labels."""

from __future__ import annotations

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.evaluation.windows import WindowedFigures
from idestream_core.models.clustering.scaling import LARGEST

GEOMETRY_FIGURES = ("silhouette", "davies_bouldin", "squared_error")
PROBES = 100  # records per window whose silhouette is taken, each against the whole window
_BLOCK = 2**21  # distances held at once


class GeometryFigures(WindowedFigures):
    """With `scale`, each number is measured in its standard deviation over the windows so far.

    The last `categories` features are codes. Two records that differ in one are 1 apart in it.
    """

    def __init__(self, scale: bool = True, categories: int = 0) -> None:
        super().__init__()
        self._scale, self._categories = scale, categories
        self._moments: tuple[int, Floats, Floats] | None = None  # records, mean, squared deviations

    def _measure(self, values: Floats, clusters: Ints) -> dict[str, float]:
        numbers, codes = np.hsplit(values, [values.shape[1] - self._categories])
        x = _fill_gaps(numbers, clusters)
        x = (x - x.mean(axis=0)) / self._units(x)
        x = np.hstack([x, *(_fill_gaps(_one_hot(column), clusters) * np.sqrt(0.5) for column in codes.T)])
        found = {"squared_error": squared_error(x, clusters)}
        if len(np.unique(clusters)) > 1:
            probes = (
                np.random.default_rng(self.windows).permutation(len(x))[:PROBES] if self.windows else None
            )
            found["silhouette"] = silhouette(x, clusters, probes)
            found["davies_bouldin"] = davies_bouldin(x, clusters)
        return found

    def _units(self, x: Floats) -> Floats:
        if not self._scale:
            return np.ones(x.shape[1])
        count, mean, squares = self._moments or (0, x[0], np.zeros(x.shape[1]))
        moved = mean + (x - mean).sum(axis=0) / (count + len(x))
        squares = squares + ((x - mean) * (x - moved)).sum(axis=0)
        self._moments = count + len(x), moved, squares
        return np.sqrt(np.where(squares > 0, squares / (count + len(x)), 1.0))


def squared_error(x: Floats, clusters: Ints) -> float:
    """The mean squared distance from a record to the mean of its cluster."""
    index, _, centres = _group(x, clusters)
    return float(np.square(x - centres[index]).sum() / len(x))


def davies_bouldin(x: Floats, clusters: Ints) -> float:
    """Each cluster's overlap with its worst neighbour, averaged (Davies and Bouldin, 1979)."""
    index, sizes, centres = _group(x, clusters)
    scatter = np.bincount(index, np.linalg.norm(x - centres[index], axis=1)) / sizes
    apart = _distances(centres, centres)
    np.fill_diagonal(apart, 0)
    return float(((scatter[:, None] + scatter) / np.where(apart > 0, apart, np.inf)).max(axis=1).mean())


def silhouette(x: Floats, clusters: Ints, probes: Ints | None = None) -> float:
    """The mean silhouette (Rousseeuw, 1987) of the records at `probes`, or of all, among all records.

    >>> round(silhouette(np.array([[0.0], [1.0], [10.0], [11.0]]), np.array([0, 0, 1, 1])), 3)
    0.9
    """
    index, sizes, _ = _group(x, clusters)
    by_cluster = x[np.argsort(index, kind="stable")]
    probes = np.arange(len(x)) if probes is None else probes
    total = 0.0
    for block in np.array_split(probes, -(-len(probes) * len(x) // _BLOCK)):
        sums = np.add.reduceat(_distances(x[block], by_cluster), sizes.cumsum() - sizes, axis=1)
        own = np.arange(len(block)), index[block]
        others = sizes[index[block]] - 1
        within = sums[own] / np.maximum(others, 1)
        sums[own] = np.inf
        nearest = (sums / sizes).min(axis=1)
        larger = np.maximum(within, nearest)
        counted = (others > 0) & (larger > 0)  # a record alone in its cluster scores 0
        total += float(((nearest - within)[counted] / larger[counted]).sum())
    return total / len(probes)


def _group(x: Floats, clusters: Ints) -> tuple[Ints, Ints, Floats]:
    """Each record's cluster counted from 0, and the clusters' sizes and means."""
    _, index, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    sums = np.add.reduceat(x[np.argsort(index, kind="stable")], sizes.cumsum() - sizes)
    return index, sizes, sums / sizes[:, None]


def _distances(a: Floats, b: Floats) -> Floats:
    origin = b.mean(axis=0)  # far from the origin the squares below would cancel
    a, b = a - origin, b - origin
    squares = np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T
    distances: Floats = np.sqrt(np.maximum(squares, 0))
    return distances


def _one_hot(codes: Floats) -> Floats:
    """A column for each code that occurs. A gap is one in all of them."""
    is_gap = np.isnan(codes)
    return np.where(is_gap[:, None], np.nan, codes[:, None] == np.unique(codes[~is_gap]))


def _fill_gaps(x: Floats, clusters: Ints) -> Floats:
    """A gap takes its cluster's mean, or else the window's, so that it adds no distance of its own."""
    known = np.abs(x) < LARGEST
    if known.all():
        return x
    zeroed = np.where(known, x, 0.0)
    index, _, means = _group(zeroed, clusters)
    shares = _group(known.astype(float), clusters)[2]
    overall = zeroed.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    fill = np.where(shares > 0, means / np.where(shares > 0, shares, 1), overall)
    return np.where(known, x, fill[index])
