"""Cluster summaries: a weight, a centre and a variance per feature, in the user's own units."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream.arrays import Floats
from stream.features.scaling import LARGEST, Scale
from stream.kernels import helper, hot_kernel

FREE, LIVE, DORMANT = 0, 1, 2

CLUSTER = np.dtype(
    [
        ("id", "i8"),
        ("status", "i8"),
        ("count", "f8"),  # records behind the summary
        ("weight", "f8"),  # the same, faded
        ("last", "i8"),  # when its latest record came
        ("patience", "f8"),  # how slowly it fades; doubled at each return
        ("knocks", "f8"),  # faded count of the records that fit it while dormant
        ("rate", "f8"),  # how fast the centre follows its records
        ("independent", "i8"),  # whether its records scatter afresh each time, rather than wander
        ("volume", "f8"),  # log determinant of its covariance, in stream units
        ("rarity", "f8"),  # -2 log of its share
        ("reach", "f8"),  # mean distance of its records
        ("reach_variance", "f8"),
        ("strictness", "f8"),  # 1 / standard deviation of that distance
        ("pending", "i8"),  # records until the next refresh
        ("searched", "f8"),  # `count` when it was last searched
        ("doubt", "f8"),  # entropy of its records since the warning began
    ]
)

CENTRE, PRECISION, VARIANCE, ANCHOR = range(4)  # a summary's vectors; ANCHOR is the centre at last refresh

REFRESH = 32  # records between two updates of a cluster's precision and rate
FINEST_SPREAD = 0.02  # stream units: no cluster is sharper, so a run of equal records has a size
BLUR = 0.1  # share of the usual variance added to each cluster's own
PRIOR_RECORDS = 8.0  # a young cluster's variance leans on the usual one as if on this many records
CHI_VARIANCE = 0.5  # of the distance to a Gaussian's centre, in any number of dimensions
SPREAD_RATE = 1 / 256  # how fast variances follow independent records
SLOWEST, FASTEST = 1 / 128, 1 / 6  # bounds on how fast a centre follows independent records
WANDER_RATE = 1 / 4096  # a wandering cluster stands for all the places where it has been
LAGGING = 2.0  # squared mean error, over its value by chance, at which a centre speeds up


class Summaries(NamedTuple):
    cluster: NDArray[Any]  # CLUSTER records
    vectors: Floats  # [cluster, CENTRE..ANCHOR, feature]
    usual: Floats  # each feature's variance within a cluster, over all clusters

    @classmethod
    def empty(cls, slots: int, features: int) -> "Summaries":
        return cls(np.zeros(slots, CLUSTER), np.zeros((slots, 4, features)), np.zeros(features))


@helper
def squared_distance(vectors: Floats, slot: int, x: Floats) -> float:
    """From a complete record to a cluster, in that cluster's standard deviations."""
    total = 0.0
    for j in range(len(x)):
        gap = x[j] - vectors[slot, CENTRE, j]
        total += gap * gap * vectors[slot, PRECISION, j]
    return total


@helper
def partial_distance(vectors: Floats, slot: int, x: Floats, scale: Scale) -> tuple[float, float]:
    """The same over the features present, and the log determinant over those."""
    total = volume = 0.0
    for j in range(len(x)):
        precision = vectors[slot, PRECISION, j]
        if abs(x[j]) < LARGEST and precision > 0:
            total += (x[j] - vectors[slot, CENTRE, j]) ** 2 * precision
            volume -= math.log(precision * scale[j].unit ** 2)
    return total, volume


@helper
def sharpen(summaries: Summaries, slot: int, scale: Scale) -> None:
    """Derive a cluster's precision and volume from its variance."""
    cluster, vectors = summaries.cluster[slot], summaries.vectors
    trust = cluster.count / (cluster.count + PRIOR_RECORDS)
    volume, product = 0.0, 1.0
    for j in range(vectors.shape[2]):
        unit = scale[j].unit ** 2
        variance = trust * vectors[slot, VARIANCE, j] + (1.0 - trust + BLUR) * summaries.usual[j]
        variance += FINEST_SPREAD**2 * unit
        vectors[slot, PRECISION, j] = 1.0 / variance if unit > 0 else 0.0
        product *= variance / unit if unit > 0 else 1.0
        if not 1e-100 < product < 1e100:
            volume, product = volume + math.log(product), 1.0
    cluster.volume = volume + math.log(product)
    cluster.strictness = 1.0 / math.sqrt(max(cluster.reach_variance, CHI_VARIANCE))


@helper
def _adapt_rate(cluster: Any, vectors: Floats, slot: int) -> None:
    """Speed up a centre that its records keep pulling the same way, and slow down one at rest."""
    moved = scatter = 0.0
    for j in range(vectors.shape[2]):
        moved += (vectors[slot, CENTRE, j] - vectors[slot, ANCHOR, j]) ** 2 * vectors[slot, PRECISION, j]
        scatter += vectors[slot, VARIANCE, j] * vectors[slot, PRECISION, j]
        vectors[slot, ANCHOR, j] = vectors[slot, CENTRE, j]
    if cluster.independent:
        rate = max(cluster.rate, 1.0 / cluster.count)
        by_chance = scatter * rate * (1.0 - (1.0 - rate) ** REFRESH)
        pace = min(max(math.sqrt(moved / (LAGGING * by_chance + 1e-12)), 0.85), 2.0)
        cluster.rate = min(max(rate * pace, SLOWEST), FASTEST)


@helper
def absorb(summaries: Summaries, slot: int, x: Floats, complete: bool, reach: float, scale: Scale) -> None:
    """Learn a record that lies at distance `reach` from the cluster."""
    cluster, vectors = summaries.cluster[slot], summaries.vectors
    cluster.count += 1.0
    cluster.weight += 1.0
    even = 1.0 / cluster.count
    rate, spread_rate = max(even, cluster.rate), max(even, min(cluster.rate, SPREAD_RATE))
    for j in range(len(x)):
        if complete or abs(x[j]) < LARGEST:
            gap = x[j] - vectors[slot, CENTRE, j]
            vectors[slot, CENTRE, j] += rate * gap
            vectors[slot, VARIANCE, j] += spread_rate * (gap * gap - vectors[slot, VARIANCE, j])
    if complete:
        surprise = reach - cluster.reach
        cluster.reach += spread_rate * surprise
        cluster.reach_variance += spread_rate * (surprise * surprise - cluster.reach_variance)
    cluster.pending -= 1
    if cluster.pending <= 0:
        cluster.pending = REFRESH
        _adapt_rate(cluster, vectors, slot)
        sharpen(summaries, slot, scale)


@hot_kernel
def recalibrate(summaries: Summaries, scale: Scale, renewed: NDArray[np.bool_]) -> None:
    """After a search: sharpen every cluster, and expect of the `renewed` what a Gaussian would do."""
    for slot in range(len(summaries.cluster)):
        cluster, vectors = summaries.cluster[slot], summaries.vectors
        if cluster.status == FREE:
            continue
        sharpen(summaries, slot, scale)
        if renewed[slot]:
            scatter = 0.0
            for j in range(vectors.shape[2]):
                scatter += vectors[slot, VARIANCE, j] * vectors[slot, PRECISION, j]
                vectors[slot, ANCHOR, j] = vectors[slot, CENTRE, j]
            # New records lie further out than those that the summary was made from.
            optimism = 2.0 / cluster.count
            cluster.reach = math.sqrt(scatter) * (1.0 + optimism)
            cluster.reach_variance = CHI_VARIANCE + scatter * optimism**2
            cluster.pending = REFRESH
