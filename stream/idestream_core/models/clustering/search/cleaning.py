"""What points need before a search: no gaps, no lattice, no outliers, and their structure to the fore."""

import math

import numpy as np

from idestream_core.arrays import Ints
from idestream_core.jit.kernels import helper, inlined, routine, uniform
from idestream_core.models.clustering.search.geometry import Points, gather, moments, squared_distance

DONORS = 64  # records asked for each missing value
FEW_STATES = 24  # with no more distinct records than this, each is a state of its own and not a count
LATTICE_STEPS = 4  # a feature is counted, not measured, once it has made its smallest step this often
TRIM = 4.0  # standard deviations of the distance to the centre beyond which a point is set aside
MANY_FEATURES = 16  # from here on, distances alone hardly show clusters that touch
POWER_STEPS = 5
LOCAL_FLOOR = 0.01  # in squared stream units: zooming in further would only magnify rounding


@inlined
def _unlikeness(point: Points, donor: Points) -> float:
    """The squared distance over the features that `point` has; one that the donor lacks counts as usual."""
    total = np.float32(0.0)
    for j in range(len(point)):
        square = (point[j] - donor[j]) ** 2
        total += square if square == square else np.float32(2.0 * (point[j] == point[j]))
    return float(total)


@routine
def fill_gaps(points: Points, groups: Ints) -> None:
    """Copy each missing value from the most similar record, of its group if possible.

    A mean would form a cluster.
    """
    size, width = points.shape
    gaps, nearest, filling = np.empty(width, np.int64), np.empty(width), np.empty(width)
    for i in range(size):
        count = 0
        for j in range(width):
            gaps[count], nearest[count], filling[count] = j, np.inf, 0.0
            count += math.isnan(points[i, j])
        for donor in range(i % (size // DONORS + 1), size if count else 0, size // DONORS + 1):
            distance = _unlikeness(points[i], points[donor]) + 1e9 * (groups[donor] != groups[i])
            for k in range(count):
                if distance < nearest[k] and not math.isnan(points[donor, gaps[k]]):
                    nearest[k], filling[k] = distance, points[donor, gaps[k]]
        for k in range(count):
            points[i, gaps[k]] = filling[k]


@helper
def _has_few_states(points: Points, states: Ints) -> bool:
    count = 0
    for i in range(len(points)):
        known = False
        for k in range(count):
            known = known or squared_distance(points, i, points, states[k]) == 0
        if not known:
            if count == len(states):
                return False
            states[count] = i
            count += 1
    return True


@helper
def _find_steps(points: Points, step: Points) -> bool:
    """Each feature's smallest change from one point to the next. False if all are too fine to matter."""
    for j in range(len(step)):
        step[j] = np.inf
    for i in range(1, len(points)):
        coarse = np.int32(0)
        for j in range(len(step)):
            change = abs(points[i, j] - points[i - 1, j])
            change = change if change > 0 else np.float32(np.inf)
            least = change if change < step[j] else step[j]
            step[j], coarse = least, coarse | (least * least > np.float32(LOCAL_FLOOR))
        if not coarse:
            return False
    return True


@routine
def dither(points: Points) -> None:
    """Spread counts and flags over their step, or the gaps between whole numbers would pass for dips."""
    size, width = points.shape
    step, rng = np.empty(width, np.float32), np.empty(1, np.uint64)
    if _has_few_states(points, np.empty(FEW_STATES, np.int64)) or not _find_steps(points, step):
        return
    for j in range(width):
        steps, rng[0] = 0, 0  # seeded by the values, so that the order of the columns does not matter
        for i in range(1, size if LOCAL_FLOOR < step[j] ** 2 < np.inf else 0):
            change = points[i, j] - points[i - 1, j]
            steps += (change != 0) & (abs(change) < np.float32(1.01) * step[j])
            rng[0] += np.uint64(i * (change > 0))
        for i in range(size if steps >= LATTICE_STEPS else 0):
            points[i, j] += step[j] * (uniform(rng) - 0.5)


@helper
def _stress_modes(points: Points, second: Points, third: Points, fourth: Points) -> None:
    """Stretch the features that have two modes, so that dozens with one cannot drown them.

    Kurtosis less squared skewness, less 1, is 2 for a Gaussian and 0 for two points (Pearson).
    """
    size, width = points.shape
    for j in range(width):
        second[j] = third[j] = fourth[j] = 0.0
    for i in range(size):
        for j in range(width):
            square = points[i, j] * points[i, j]
            second[j] += square
            third[j] += square * points[i, j]
            fourth[j] += square * square
    error = 2.0 * math.sqrt(24.0 / size)
    for j in range(width):
        variance = second[j] / size + 1e-6
        shape = max(fourth[j] / size / variance**2 - (third[j] / size) ** 2 / variance**3 - 1.0, 0.0)
        second[j] = max((2.0 + error) / (shape + error), 1.0) if variance > 0.5 else 1.0
    for i in range(size):
        for j in range(width):
            points[i, j] *= second[j]


@helper
def _stress_axis(points: Points, axis: Points, turned: Points) -> None:
    """Stretch the principal axis if it stands out, so that close clusters show in many dimensions."""
    size, width = points.shape
    total = along = 0.0
    for j in range(width):
        turned[j] = points[0, j] + points[size // 2, j] - points[size - 1, j]
    for _ in range(POWER_STEPS):
        length = 1e-30
        for j in range(width):
            length += turned[j] ** 2
        for j in range(width):
            axis[j], turned[j] = turned[j] / math.sqrt(length), 0.0
        total = along = 0.0
        for i in range(size):
            point, shadow, square = points[i], np.float32(0.0), np.float32(0.0)
            for j in range(width):
                shadow += point[j] * axis[j]
                square += point[j] * point[j]
            for j in range(width):
                turned[j] += shadow * point[j]
            total, along = total + float(square), along + float(shadow * shadow)
    by_chance = total / width * (1.0 + math.sqrt(width / size)) ** 2  # Marchenko and Pastur's edge
    if by_chance < along < total / 3:
        stretch = np.float32(math.sqrt(total / 2 / along) - 1.0)
        for i in range(size):
            point, shadow = points[i], np.float32(0.0)
            for j in range(width):
                shadow += point[j] * axis[j]
            for j in range(width):
                point[j] += stretch * shadow * axis[j]


@inlined
def _zoomed_square(point: Points, centre: Points, zooming: Points) -> float:
    square = np.float32(0.0)
    for j in range(len(point)):
        square += ((point[j] - centre[j]) * zooming[j]) ** 2
    return float(square)


@routine
def zoom(points: Points, members: Ints) -> tuple[Points, Ints]:
    """Drop the outliers among `members`. Returns the rest in their own units, and which they are."""
    size, width = len(members), points.shape[1]
    local, kept = gather(points, members), np.empty(size, np.int64)
    for i in range(size):
        kept[i] = 0
    centre, zooming, reach = np.empty(width, np.float32), np.empty(width, np.float32), np.empty(size)
    for _ in range(3):
        found = moments(local, kept, 1)
        for j in range(width):
            centre[j], zooming[j] = found.mean[0, j], 1.0 / math.sqrt(found.variance[0, j] + LOCAL_FLOOR)
        total = squares = 0.0
        for i in range(size):
            distance = _zoomed_square(local[i], centre, zooming)
            reach[i] = math.sqrt(distance)
            total, squares = total + (kept[i] == 0) * reach[i], squares + (kept[i] == 0) * distance
        mean = total / found.count[0]
        limit = mean + TRIM * math.sqrt(max(squares / found.count[0] - mean * mean, 0.5))
        dropped = 0
        for i in range(size):
            if kept[i] == 0 and reach[i] > limit:
                kept[i], dropped = -1, dropped + 1
        if dropped == 0:
            break
    count = 0
    for i in range(size):
        if kept[i] == 0:
            kept[count] = members[i]
            for j in range(width):
                local[count, j] = (local[i, j] - centre[j]) * zooming[j]
            count += 1
    _stress_modes(local[:count], centre, zooming, np.empty(width, np.float32))
    if width >= MANY_FEATURES and count >= 2 * width:
        _stress_axis(local[:count], centre, zooming)
    return local[:count], kept[:count]
