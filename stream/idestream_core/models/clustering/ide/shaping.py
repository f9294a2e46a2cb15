"""From what a component has measured to the covariance that it uses: no finer than the resolution."""

import math

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import helper, hot_kernel
from idestream_core.models.clustering.ide.loop import Memory
from idestream_core.models.clustering.ide.mixture import (
    CENTRE,
    FACTOR,
    FREE,
    LIVE,
    LOADING,
    LOG_VARIANCE,
    MOST_FACTORS,
    PRECISION,
    SCATTER,
    VARIANCE,
    WANDER,
    Mixture,
    pool,
    rank,
    rough_log,
)
from idestream_core.models.clustering.ide.window import bounded
from idestream_core.models.clustering.search.space import Metric


@helper
def shape(mixture: Mixture, k: int, resolution: Floats, ridge: float) -> None:
    """Invert diagonal plus low rank by Woodbury's identity, one loading at a time."""
    component, rows = mixture.table[k], mixture.vectors[k]
    for unused in range(LOADING + component.factors, LOADING + MOST_FACTORS):
        for j in range(len(resolution)):
            rows[unused, j] = rows[unused - LOADING + FACTOR, j] = 0.0
    volume = 0.0
    for j in range(len(resolution)):
        floor = resolution[j] ** 2 + (1e-12 * rows[CENTRE, j]) ** 2 + 1e-60  # a constant needs a variance too
        floor, own = floor + rows[WANDER, j], rows[SCATTER, j]
        own -= rows[LOADING, j] ** 2 + rows[LOADING + 1, j] ** 2 + rows[LOADING + 2, j] ** 2
        own = max(own, ridge * rows[SCATTER, j]) + floor
        rows[VARIANCE, j], rows[PRECISION, j] = rows[SCATTER, j] + floor, 1.0 / own
        rows[LOG_VARIANCE, j] = rough_log(rows[VARIANCE, j]) if own < np.inf else 0.0
        volume += 0.5 * rough_log(own) if own < np.inf else 0.0
    for factor in range(component.factors):
        pulled, loading, stretch = rows[FACTOR + factor], rows[LOADING + factor], 1.0
        for j in range(len(pulled)):
            pulled[j] = loading[j] * rows[PRECISION, j]
        for earlier in range(FACTOR, FACTOR + factor):
            along = 0.0
            for j in range(len(pulled)):
                along += rows[earlier, j] * loading[j]
            for j in range(len(pulled)):
                pulled[j] -= along * rows[earlier, j]
        for j in range(len(pulled)):
            stretch += pulled[j] * loading[j]
        for j in range(len(pulled)):
            pulled[j] *= 1.0 / math.sqrt(stretch)
        volume += 0.5 * rough_log(stretch)
    component.volume = volume


@direct
@hot_kernel
def reshape(memory: Memory, metric: Metric, variances: Floats, ridge: float) -> None:
    """For after a change to the components.

    Each gets today's resolution, and the stream's mean and variance where it has none.
    """
    clock, mixture, window = memory.clock[0], memory.mixture, memory.window
    for k in range(len(mixture.table)):
        if mixture.table[k].status == FREE:
            continue
        rows = mixture.vectors[k]
        for j in range(len(variances)):
            if rows[SCATTER, j] == np.inf and variances[j] < np.inf:
                for place in range(len(window.entries)):
                    if window.entries[place].component == k:
                        shift = rows[CENTRE, j] - metric.centre[j]
                        window.offsets[place, j] = bounded(window.offsets[place, j] + shift)
                rows[CENTRE, j], rows[SCATTER, j] = metric.centre[j], variances[j]
        shape(mixture, k, metric.floor, ridge)
    rank(mixture)
    pool(mixture)
    if mixture.table[clock.previous].status != LIVE:
        clock.previous = mixture.order[0]
