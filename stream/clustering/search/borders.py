"""Join neighbouring groups until a real border is left between every pair."""

import math

import numpy as np

from stream.arrays import Flags, Floats, Ints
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
IN_RUNS = 0.5  # mixing below which two groups may be one state that wandered
WANDER = 4.0  # ... unless they are this many long-run standard deviations apart
FAR = 2.5  # ... or this many stream units
NEIGHBOURS = 3  # borders checked for each group, nearest first


@helper
def _is_border(seen: Contrast, size: float, wander: float) -> bool:
    if seen.distance < LEAST_DISTANCE:
        return False
    if seen.distance >= FAR and seen.separation >= PLAIN_SEPARATION and seen.evidence >= PLAIN_EVIDENCE:
        return True
    if seen.mixing < IN_RUNS and wander < WANDER:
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
def consolidate(points: Points, groups: Ints, count: int, known: Flags, usual: Floats) -> int:
    """Join groups in place, the closest first, and number them from 0. Returns how many are left.

    A group that is too small becomes -1. Two `known` groups stay apart on less evidence than it took
    to part them. `usual` is each feature's long-run variance within a cluster.
    """
    found = moments(points, groups, count)
    closeness, checked = np.empty((count, count)), np.empty(count, np.int64)
    for a in range(count):
        checked[a] = 0
        if found.count[a] < LEAST_SIZE and not known[a]:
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
        if known[a] and known[b] and least < WITNESSES:
            closeness[b, a] = 0.0
            continue
        seen = contrast(points, groups, found, a, b)
        if known[a] and known[b]:
            apart = seen.separation >= OVERLAP or seen.evidence >= PLAIN_EVIDENCE
        else:
            wander = 0.0
            for j in range(len(usual)):
                wander += (found.mean[a, j] - found.mean[b, j]) ** 2 / (usual[j] + 10 * FINEST)
            apart = _is_border(seen, found.count[a] + found.count[b], math.sqrt(wander))
        if apart:
            closeness[b, a] = 0.0
            checked[a], checked[b] = checked[a] + 1, checked[b] + 1
            continue
        _join(found, groups, a, b)
        known[a], checked[a] = known[a] or known[b], 0
        for other in range(count):
            closeness[max(a, other), min(a, other)] = _closeness(found, a, other)

    left = 0
    for group in range(count):
        checked[group] = left if found.count[group] > 0 else -1
        left += found.count[group] > 0
    for i in range(len(groups)):
        if groups[i] >= 0:
            groups[i] = checked[groups[i]]
    return left
