"""Join neighbouring groups until a real border is left between every pair."""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.jit.kernels import helper, routine
from idestream_core.models.clustering.search.dip import FINEST, Contrast, contrast, least_separation
from idestream_core.models.clustering.search.geometry import Moments, Points, moments, renumber

LEAST_SIZE = 10  # records; ten beside an empty valley give just enough evidence
EVIDENCE = 13.0  # a dip of 3.6 standard deviations on both sides
PLAIN_SEPARATION = 7.0  # standard deviations at which a weaker dip will do
PLAIN_EVIDENCE = 6.0
LEAST_DISTANCE = 0.1  # stream units; closer groups are detail, however sharp
OVERLAP = 2.9  # the halves of one Gaussian are 2.65 standard deviations apart: known clusters join here
SURELY = 1.2  # ... and need no look at their points when their moments promise this much more
WITNESSES = 24  # records that each of two known clusters needs before they may be joined
NEIGHBOURS = 3  # borders checked for each group, nearest first
STATE_SEPARATION = 6.0  # standard deviations between two states, along the line between them
STEADIEST = 0.04  # stream units; no long-run standard deviation counts as less


class Wandering(NamedTuple):
    """What tells two states from one that has wandered, in a stream whose records come in runs."""

    variance: Floats  # per feature, the long-run variance within the other clusters, times their share
    share: float  # of the cluster being searched
    near: float  # stream units below which two groups are one state
    far: float  # stream units that make two states of any parted groups; 0 for independent records
    wander: float  # long-run standard deviations that do


STEADY = Wandering(np.zeros(0), 0.0, 0.0, 0.0, 0.0)


@helper
def _is_border(seen: Contrast, found: Moments, a: int, b: int, wandering: Wandering) -> bool:
    if seen.distance < max(LEAST_DISTANCE, wandering.near):
        return False
    size = found.count[a] + found.count[b]
    if wandering.far > 0:
        if seen.distance >= wandering.far:
            return seen.separation >= STATE_SEPARATION and seen.evidence >= EVIDENCE
        wander = 0.0
        for j in range(len(wandering.variance)):
            own = (found.count[a] * found.variance[a, j] + found.count[b] * found.variance[b, j]) / size
            usual = wandering.variance[j] + wandering.share * own + STEADIEST**2
            wander += (found.mean[a, j] - found.mean[b, j]) ** 2 / usual
        if wander < wandering.wander**2:
            return False
    # Records that repeat their predecessors bring less evidence than their number.
    dependence = max(seen.dependence - 2.0 / math.sqrt(size), 0.0)
    evidence = seen.evidence * (1.0 - dependence) / (1.0 + dependence)
    return evidence >= (PLAIN_EVIDENCE if seen.separation >= PLAIN_SEPARATION else EVIDENCE)


@helper
def _closeness(found: Moments, a: int, b: int) -> float:
    distance = radius_a = radius_b = 0.0
    for j in range(found.mean.shape[1]):
        distance += (found.mean[a, j] - found.mean[b, j]) ** 2
        radius_a += found.variance[a, j]
        radius_b += found.variance[b, j]
    return (math.sqrt(radius_a) + math.sqrt(radius_b) + LEAST_DISTANCE) / math.sqrt(distance + FINEST**2)


@helper
def _join(found: Moments, groups: Ints, a: int, b: int) -> None:
    share = found.count[b] / (found.count[a] + found.count[b])
    for j in range(found.mean.shape[1]):
        gap = found.mean[b, j] - found.mean[a, j]
        found.mean[a, j] += share * gap
        found.variance[a, j] += share * (found.variance[b, j] - found.variance[a, j] + (1 - share) * gap**2)
    found.count[a] += found.count[b]
    found.count[b] = 0.0
    renumber(groups, b, a)


@helper
def _closest_due(closeness: Floats, checked: Ints) -> tuple[int, int]:
    """The next pair to look at, or -1 twice."""
    lower = higher = -1
    best = 0.0
    for one in range(len(checked)):
        for other in range(one):
            if closeness[one, other] > best and min(checked[one], checked[other]) < NEIGHBOURS:
                lower, higher, best = other, one, closeness[one, other]
    return lower, higher


@routine
def consolidate(points: Points, groups: Ints, count: int, first_new: int, wandering: Wandering) -> int:
    """Join groups in place, the closest first, and count those left. A new one that is too small becomes -1.

    Groups below `first_new` are known clusters: they stay apart on less evidence than it took to part
    them, and keep their number when they take in a new group.
    """
    found, present, left = moments(points, groups, count), np.empty(count, np.int64), 0
    for group in range(count):
        if found.count[group] < LEAST_SIZE and group >= first_new:
            found.count[group] = 0.0
        present[left] = group
        left += found.count[group] > 0
    closeness, checked = np.empty((left, left)), np.empty(left, np.int64)  # by place in `present`
    for one in range(left):
        checked[one] = 0
        for other in range(one):
            closeness[one, other] = _closeness(found, present[one], present[other])
    while True:
        one, other = _closest_due(closeness, checked)
        if one < 0:
            break
        a, b = present[one], present[other]
        closeness[other, one] = 0.0
        if b < first_new and min(found.count[a], found.count[b]) < WITNESSES:
            continue
        apart = b < first_new and least_separation(found, a, b) >= SURELY * OVERLAP
        if not apart:
            seen = contrast(points, groups, found, a, b)
            if b < first_new:
                apart = seen.separation >= OVERLAP or seen.evidence >= PLAIN_EVIDENCE
            else:
                apart = _is_border(seen, found, a, b, wandering)
        if apart:
            checked[one], checked[other] = checked[one] + 1, checked[other] + 1
            continue
        if b < first_new and found.count[b] > found.count[a]:
            one, other = other, one
        _join(found, groups, present[one], present[other])
        checked[one], left = 0, left - 1
        for third in range(len(checked)):
            closeness[max(other, third), min(other, third)] = 0.0
            if found.count[present[third]]:
                closeness[max(one, third), min(one, third)] = _closeness(found, present[one], present[third])

    for i in range(len(groups)):
        if groups[i] >= 0 and found.count[groups[i]] == 0:
            groups[i] = -1
    return left
