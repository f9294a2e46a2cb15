"""Link components into clusters, wherever no valley lies between them."""

import math

import numpy as np

from idestream_core.arrays import Floats, Ints, Singles
from idestream_core.jit.kernels import helper, routine
from idestream_core.models.clustering.search.gaussians import (
    LEAD,
    RUNNER_UP,
    WINNER,
    Gaussians,
    log_volume,
    whiten_between,
)
from idestream_core.models.clustering.search.valley import Line, new_line, valley
from idestream_core.models.clustering.tuning import Tuning

FLAT = 4.0  # densities differ too widely in more dimensions, so they are compared as in this many
SHOULDER = 0.5  # a component at this share of its cluster's peak still counts as high as the peak
BEYOND_DOUBT = 20.0  # a lead in cost that leaves the runner-up no share of a point
LIGHT = 0.1  # of all points; a larger component is never noise


@routine
def overlaps(results: Singles, size: int, sizes: Floats) -> Floats:
    """For each pair of components, the points that could be either's, as a share of the smaller."""
    shared = np.zeros((len(sizes), len(sizes)))
    for i in range(size):
        first, second, lead = int(results[WINNER, i]), int(results[RUNNER_UP, i]), float(results[LEAD, i])
        if lead < BEYOND_DOUBT and max(first, second) < len(sizes) and sizes[first] and sizes[second]:
            doubt = 1.0 / (1.0 + math.exp(0.5 * lead))
            shared[min(first, second), max(first, second)] += doubt / min(sizes[first], sizes[second])
    return shared


@helper
def _largest(shared: Floats, used: Ints) -> tuple[int, int]:
    best = 0, 0
    for index, first in enumerate(used):
        for second in used[index + 1 :]:
            best = (first, second) if shared[first, second] > shared[best] else best
    return best


@helper
def _highest_covered(gaussians: Gaussians, k: int, heights: Floats, ridge: float, line: Line) -> float:
    log_volume(gaussians.sizes[k], gaussians.scatters[k], gaussians.pooled, ridge, line.factor)
    highest, reach = 0.0, (math.sqrt(len(line.factor)) + 1.0) ** 2
    for other in range(len(heights)):
        if (
            heights[other] > highest
            and whiten_between(gaussians.means, k, other, line.factor, line.offsets) < reach
        ):
            highest = heights[other]
    return highest


@routine
def link(gaussians: Gaussians, shared: Floats, tuning: Tuning) -> Ints:
    """Each component's group, or -1 if it is noise. The pairs that have most `shared` are tried first.

    A valley is measured against the highest peaks of the two groups so far. Or a thin bridge, which has
    no valley on either side, would tie two clusters together.
    """
    count, dims, sizes = len(gaussians.sizes), len(gaussians.pooled), gaussians.sizes
    groups, own, used = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int64)
    heights, peaks, line, size = np.empty(count), np.empty(count), new_line(dims), 0
    for k in range(count):
        volume = log_volume(sizes[k], gaussians.scatters[k], gaussians.pooled, tuning.ridge, line.factor)
        heights[k] = peaks[k] = sizes[k] * math.exp(-volume * min(1.0, FLAT / dims))
        groups[k] = own[k] = used[size] = k
        size += sizes[k] > 0
    needed = tuning.link_evidence - tuning.thinning * math.log(max(dims / 2, 1.0))
    while True:
        first, second = _largest(shared, used[:size])
        if shared[first, second] <= tuning.contact:
            break
        kept, gone, shared[first, second] = groups[first], groups[second], 0.0
        lower = SHOULDER * min(peaks[kept], peaks[gone])
        lifts = max(lower / heights[first], 1.0), max(lower / heights[second], 1.0)
        if (
            kept != gone
            and valley(gaussians, first, second, lifts, (own, gaussians.means), line, tuning) <= needed
        ):
            peaks[kept] = max(peaks[kept], peaks[gone])
            for k in range(count):
                groups[k] = kept if groups[k] == gone else groups[k]
    for k in range(count):
        is_noise = sizes[k] < min(tuning.least_size, len(gaussians.offsets) / 4)
        if not is_noise and sizes[k] < LIGHT * len(gaussians.offsets):
            highest = max(peaks[groups[k]], _highest_covered(gaussians, k, heights, tuning.ridge, line))
            is_noise = heights[k] * tuning.faint < highest
        own[k] = -1 if is_noise else groups[k]
    return own


@routine
def silhouette(gaussians: Gaussians, groups: Ints) -> float:
    """The groups' simplified silhouette, each component standing for its points; 0 for one group."""
    count, dims, sizes, total, weight = (
        len(gaussians.sizes),
        len(gaussians.pooled),
        gaussians.sizes,
        0.0,
        1e-30,
    )
    centres, members = np.zeros((count, dims)), np.zeros(count)
    for k in range(count):
        if groups[k] >= 0:
            members[groups[k]] += sizes[k]
            for j in range(dims):
                centres[groups[k], j] += sizes[k] * gaussians.means[k, j]
    for k in range(count):
        within, between = 0.0, np.inf
        for group in range(count if groups[k] >= 0 else 0):
            if members[group]:
                square = 1e-30
                for j in range(dims):
                    square += (gaussians.means[k, j] - centres[group, j] / members[group]) ** 2
                    square += gaussians.scatters[k, j, j] / sizes[k]
                within, between = (square, between) if group == groups[k] else (within, min(between, square))
        if between < np.inf:
            total += sizes[k] * (math.sqrt(between) - math.sqrt(within)) / math.sqrt(max(within, between))
            weight += sizes[k]
    return total / weight
