"""How fine a difference in each feature can mean something."""

import math

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import helper, kernel
from idestream_core.models.clustering.ide.mixture import CENTRE, FREE, LARGEST, SCATTER, Mixture
from idestream_core.models.clustering.search.space import Metric

FINEST, LATTICE = 0, 1  # the rows of `steps`
LEAST_LEVELS = 5  # evenly spaced, that make a lattice; fewer could be states
UNSCALED_FLOOR = 2.0  # times the deviation of the average feature; components are then nearly round
FORGETTING = 0.8  # of a lattice's step, at each search that does not see it


@helper
def _lattice_step(readings: Floats, gap: float, places: Floats) -> float:
    """Part the sorted readings at each `gap`. If most parts are evenly spaced, return the spacing."""
    levels = size = 0
    for i in range(len(readings)):
        if i == 0 or readings[i] - readings[i - 1] >= gap:
            levels, size = levels + 1, 0
            places[levels - 1] = 0.0
        size += 1
        places[levels - 1] += (readings[i] - places[levels - 1]) / size
    for level in range(1, levels):
        step, alike = places[level] - places[level - 1], 0
        for other in range(1, levels):
            alike += abs(places[other] - places[other - 1] - step) < 0.12 * step
        if alike >= max(LEAST_LEVELS - 1, 0.5 * levels):
            return float(step)
    return 0.0


@direct
@kernel
def read_steps(columns: Floats, steps: Floats) -> None:
    """Note the finest gap between two readings, and a coarser step that they keep to but for some jitter.

    Each of `columns` is a feature's readings, sorted.
    """
    places, levels, least, most = np.empty(columns.shape[1]), 0, columns.shape[1], 0
    for j in range(len(columns)):
        size = repeats = 0
        while size < columns.shape[1] and columns[j, size] < LARGEST:
            size += 1
        readings = columns[j, :size]
        for i in range(1, size):
            gap = readings[i] - readings[i - 1]
            repeats += gap == 0
            steps[FINEST, j] = gap if 0 < gap < steps[FINEST, j] else steps[FINEST, j]
        steps[LATTICE, j] *= FORGETTING
        if size and 8 * repeats >= size >= repeats + LEAST_LEVELS:
            gap = (readings[size - 1 - size // 8] - readings[size // 8]) / 3
            for _ in range(4):
                steps[LATTICE, j] = max(steps[LATTICE, j], _lattice_step(readings, gap, places))
                gap /= 2
        levels = max(levels, size - repeats)
        if size - repeats == 2:
            lower = 0
            while readings[lower] == readings[0]:
                lower += 1
            least, most = min(least, lower, size - lower), max(most, min(lower, size - lower))
    if levels == 2 and least == most:  # just two different records: a step is all that they can show
        for j in range(len(columns)):
            steps[FINEST, j] = 1e-30 if steps[FINEST, j] < np.inf else np.inf


@direct
@kernel
def measure(
    mixture: Mixture, steps: Floats, grain: float, span: float, separately: bool
) -> tuple[Metric, Floats]:
    """Over all components, dormant ones too. Also returns each feature's variance, infinite if unseen."""
    numbers, coarsest, pooled = steps.shape[1], 0.0, 0.0
    metric = Metric(np.zeros(numbers), np.zeros(numbers), np.zeros(numbers), np.zeros(numbers), separately)
    variances = np.zeros(numbers)
    for j in range(numbers):
        total = mean = within = between = heaviest = 0.0
        low, high = np.inf, -np.inf
        for k in range(len(mixture.table)):
            count, centre, variance = (
                mixture.table[k].count,
                mixture.vectors[k, CENTRE, j],
                mixture.vectors[k, SCATTER, j],
            )
            if mixture.table[k].status != FREE and variance < np.inf:
                total, mean = total + count, mean if total else centre
                offset = centre - mean
                mean += offset * count / total
                within, between = within + count * variance, between + count * offset * (centre - mean)
                low, high = (
                    min(low, centre - 2.0 * math.sqrt(variance)),
                    max(high, centre + 2.0 * math.sqrt(variance)),
                )
                if count > heaviest:
                    heaviest, metric.centre[j] = count, centre
        variances[j] = (within + abs(between)) / total if total else np.inf
        if total and within > (1e-10 * mean) ** 2 * total:
            metric.widest[j] = span * math.sqrt(within / total)
            metric.resolution[j] = grain * min(high - low, metric.widest[j])
        coarsest, pooled = max(coarsest, metric.resolution[j]), pooled + within / max(total, 1.0) / numbers
    for j in range(numbers):
        step = max(steps[FINEST, j] if steps[FINEST, j] < np.inf else 0.0, steps[LATTICE, j])
        metric.resolution[j] = max(0.5 * step, metric.resolution[j] if separately else coarsest)
        # Unscaled, a feature of small numbers must count for little however steady it is.
        metric.floor[j] = max(metric.resolution[j], 0.0 if separately else UNSCALED_FLOOR * math.sqrt(pooled))
    return metric, variances
