"""Join neighbouring groups until a real border is left between every pair."""

import math
from typing import NamedTuple

import numpy as np

from stream.arrays import Floats, Ints
from stream.clustering.search.dip import FINEST, Contrast, contrast
from stream.clustering.search.geometry import Moments, Points, moments
from stream.kernels import helper, kernel

LEAST_SIZE = 10  # records; ten beside an empty valley give just enough evidence
EVIDENCE = 13.0  # a dip of 3.6 standard deviations on both sides
PLAIN_SEPARATION = 7.0  # standard deviations at which a weaker dip will do
PLAIN_EVIDENCE = 6.0
LEAST_DISTANCE = 0.1  # stream units; closer groups are detail, however sharp
OVERLAP = 2.9  # the halves of one Gaussian are 2.65 standard deviations apart: known clusters join here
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
    for i in range(len(groups)):
        if groups[i] == b:
            groups[i] = a


@kernel
def consolidate(points: Points, groups: Ints, count: int, first_new: int, wandering: Wandering) -> None:
    """Join groups in place, the closest first. A new group that is too small becomes -1.

    Groups below `first_new` are known clusters: they stay apart on less evidence than it took to part
    them, and keep their number when they take in a new group.
    """
    found = moments(points, groups, count)
    closeness, checked = np.empty((count, count)), np.empty(count, np.int64)
    for a in range(count):
        checked[a] = 0
        if found.count[a] < LEAST_SIZE and a >= first_new:
            found.count[a] = 0.0
        for b in range(a):
            closeness[a, b] = _closeness(found, a, b)
    while True:
        a = b = -1
        best = 0.0
        for one in range(count):
            for other in range(one):
                due = min(checked[one], checked[other]) < NEIGHBOURS and closeness[one, other] > best
                if due and found.count[one] > 0 and found.count[other] > 0:
                    a, b, best = other, one, closeness[one, other]
        if a < 0:
            break
        least = min(found.count[a], found.count[b])
        if b < first_new and least < WITNESSES:
            closeness[b, a] = 0.0
            continue
        seen = contrast(points, groups, found, a, b)
        if b < first_new:
            apart = seen.separation >= OVERLAP or seen.evidence >= PLAIN_EVIDENCE
        else:
            apart = _is_border(seen, found, a, b, wandering)
        if apart:
            closeness[b, a] = 0.0
            checked[a], checked[b] = checked[a] + 1, checked[b] + 1
            continue
        if b < first_new and found.count[b] > found.count[a]:
            a, b = b, a
        _join(found, groups, a, b)
        checked[a] = 0
        for other in range(count):
            closeness[max(a, other), min(a, other)] = _closeness(found, a, other)

    for i in range(len(groups)):
        if groups[i] >= 0 and found.count[groups[i]] == 0:
            groups[i] = -1
