"""Mean shift with a flat kernel (Fukunaga and Hostetler, 1975), on weighted cells."""

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.models.clustering.consensus.cells import LEAST_SIZE, Cells, squared_distances

PROBES = 32  # cells whose neighbourhoods are measured for the bandwidth
MOST_CLIMBS = 64  # bounds the work on cells that are all far apart
MOST_STEPS = 30
STILL = 1e-4  # of the squared bandwidth: a climb has arrived when its step is this short


def bandwidth(cells: Cells, quantile: float) -> float:
    """The mean distance within which a record finds the share `quantile` of all records."""
    means, scatter = cells.means, cells.scatters
    running = cells.weights.cumsum()
    probes = running.searchsorted((np.arange(PROBES) + 0.5) / PROBES * running[-1])
    squares = squared_distances(means[probes], means) + scatter + scatter[probes, None]
    order = squares.argsort(axis=1)
    enough = (cells.weights[order].cumsum(axis=1) < quantile * running[-1]).sum(axis=1)
    each = np.arange(PROBES)
    return max(float(np.sqrt(squares[each, order[each, enough]]).mean()), 1e-6)


def _climb(means: Floats, weights: Floats, start: int, reach: float) -> tuple[Floats, float]:
    """The peak above cell `start`, as one row, and the weight within the squared distance `reach` of it."""
    peak, mass = means[start : start + 1], 0.0
    for _ in range(MOST_STEPS):
        near = weights * (squared_distances(peak, means)[0] <= reach)
        before, mass = peak, float(near.sum())
        peak = (near[:, None] * means).sum(axis=0, keepdims=True) / mass
        if np.square(peak - before).sum() <= STILL * reach:
            break
    return peak, mass


def mean_shift(cells: Cells, quantile: float) -> Ints:
    """Each cell's nearest peak of density. Climbs start from the heaviest cell that none has started near."""
    means, reach = cells.means, bandwidth(cells, quantile) ** 2
    waiting = cells.weights.copy()
    climbs: list[tuple[Floats, float]] = []
    while waiting.any() and len(climbs) < MOST_CLIMBS:
        start = int(waiting.argmax())
        climbs.append(_climb(means, cells.weights, start, reach))
        waiting[squared_distances(means[start : start + 1], means)[0] <= reach] = 0.0
    climbs.sort(key=lambda climb: -climb[1])
    peaks = climbs[0][0]
    for peak, mass in climbs[1:]:
        if mass >= LEAST_SIZE and squared_distances(peak, peaks).min() > reach:
            peaks = np.vstack([peaks, peak])
    nearest: Ints = squared_distances(means, peaks).argmin(axis=1)
    return nearest
