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
    levels, size, total = 0, 0, 0.0
    for i in range(len(readings)):
        if i == 0 or readings[i] - readings[i - 1] >= gap:
            levels, size, total = levels + 1, 0, 0.0
        size, total = size + 1, total + readings[i]
        places[levels - 1] = total / size
    if levels < LEAST_LEVELS:
        return 0.0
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
            for halvings in range(4):
                if gap > 0:
                    step = _lattice_step(readings, gap / (1 << halvings), places)
                    steps[LATTICE, j] = max(steps[LATTICE, j], step)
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
        total = offsets = squares = within = heaviest = origin = 0.0
        low, high = np.inf, -np.inf
        for k in range(len(mixture.table)):
            count, rows = mixture.table[k].count, mixture.vectors[k]
            centre, variance = rows[CENTRE, j], rows[SCATTER, j]
            if mixture.table[k].status != FREE and variance < np.inf:
                origin, total, within = origin if total else centre, total + count, within + count * variance
                offsets, squares = (
                    offsets + count * (centre - origin),
                    squares + count * (centre - origin) ** 2,
                )
                reach = 2.0 * math.sqrt(variance)
                low, high = min(low, centre - reach), max(high, centre + reach)
                if count > heaviest:
                    heaviest, metric.centre[j] = count, centre
        mean, between = origin + offsets / total, squares - offsets * (offsets / total)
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
