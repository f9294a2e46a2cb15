"""Mean shift with a flat kernel (Fukunaga and Hostetler, 1975), on weighted leaves."""

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.kernels import kernel
from idestream_core.models.clustering.birch.grouping import Leaves
from idestream_core.models.clustering.birch.tree import MEAN, VARIANCE
from idestream_core.models.clustering.search.borders import LEAST_DISTANCE, LEAST_SIZE
from idestream_core.models.clustering.search.geometry import squared_distance, squared_distances

PROBES = 32  # leaves whose neighbourhoods are measured for the bandwidth
MOST_CLIMBS = 64  # bounds the work on leaves that are all far apart
MOST_STEPS = 30
STILL = 1e-4  # of the squared bandwidth: a climb has arrived when its step is this short


def bandwidth(leaves: Leaves, quantile: float) -> float:
    """The mean distance within which a record finds the share `quantile` of all records."""
    means, scatter = leaves.moments[:, MEAN].copy(), leaves.moments[:, VARIANCE].sum(axis=1)
    running = leaves.weights.cumsum()
    probes = running.searchsorted((np.arange(PROBES) + 0.5) / PROBES * running[-1])
    squares = squared_distances(means[probes], means) + scatter + scatter[probes, None]
    order = squares.argsort(axis=1)
    enough = (leaves.weights[order].cumsum(axis=1) < quantile * running[-1]).sum(axis=1)
    each = np.arange(PROBES)
    return max(float(np.sqrt(squares[each, order[each, enough]]).mean()), LEAST_DISTANCE)


@kernel
def _climb(means: Singles, weights: Floats, start: int, reach: float) -> tuple[Singles, float]:
    """The peak above leaf `start`, as one row, and the weight within the squared distance `reach` of it."""
    peak, total = np.empty((1, means.shape[1]), np.float32), np.empty(means.shape[1])
    for j in range(len(total)):
        peak[0, j], total[j] = means[start, j], 0.0
    mass = 0.0
    for _ in range(MOST_STEPS):
        mass = step = 0.0
        for i in range(len(means)):
            if squared_distance(means, i, peak, 0) <= reach:
                mass += weights[i]
                for j in range(len(total)):
                    total[j] += weights[i] * means[i, j]
        for j in range(len(total) if mass > 0 else 0):
            step += (total[j] / mass - peak[0, j]) ** 2
            peak[0, j], total[j] = total[j] / mass, 0.0
        if step <= STILL * reach:
            break
    return peak, mass


def mean_shift(leaves: Leaves, quantile: float) -> Ints:
    """Each leaf's nearest peak of density. Climbs start from the heaviest leaf that none has started near."""
    means, reach = leaves.moments[:, MEAN].copy(), bandwidth(leaves, quantile) ** 2
    waiting = leaves.weights.copy()
    climbs: list[tuple[Singles, float]] = []
    while waiting.any() and len(climbs) < MOST_CLIMBS:
        start = int(waiting.argmax())
        climbs.append(_climb(means, leaves.weights, start, reach))
        waiting[squared_distances(means[start : start + 1], means)[0] <= reach] = 0.0
    climbs.sort(key=lambda climb: -climb[1])
    peaks = climbs[0][0]
    for peak, mass in climbs[1:]:
        if mass >= LEAST_SIZE and squared_distances(peak, peaks).min() > reach:
            peaks = np.vstack([peaks, peak])
    nearest: Ints = squared_distances(means, peaks).argmin(axis=1)
    return nearest
