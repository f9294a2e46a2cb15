"""Streams whose records come in runs, as those of most sensors and logs do.

In a window of such a stream, every excursion looks like a cluster. So its clusters are taken to be
states: each stands for its whole long run, and two of them must lie well apart.
"""

import math

import numpy as np

from stream.arrays import Floats
from stream.clustering.ide.memory import ANCHOR, CENTRE, FREE, PRECISION, VARIANCE, Memory
from stream.clustering.ide.summaries import CHI_VARIANCE, LONG_RUN, REFRESH, SLOWEST, sharpen
from stream.clustering.search.borders import STEADIEST, WANDER, Wandering
from stream.kernels import helper, hot_kernel

STICKY = 0.2  # share of the possible excess of records that stay in their predecessor's cluster
STICKY_PRIOR = 1000.0  # records of evidence against, so that one abrupt change does not make runs
FAR = 2.5  # stream units that always make two states; or the radius of all states, if that is more
NEAR_SHARE, NEAR_OFFSET, NEAREST = 0.8, 1.1, 0.3  # states are never nearer than this function of that radius
REJOIN = 0.75  # two states are one again at this share of the distance that parted them
FINEST_SPREAD = 0.02  # stream units: so that a run of equal records has a size
STATE_SPREAD = 0.4  # ... and a state's, where states lie far enough apart


@helper
def _mass(memory: Memory, slot: int) -> float:
    cluster = memory.clusters[slot]
    return min(cluster.count, LONG_RUN) if cluster.status != FREE else 0.0  # type: ignore[no-any-return]


@hot_kernel
def take_stock(memory: Memory) -> None:
    """After a search: derive what depends on all clusters, then calibrate those with `pending` at 0."""
    clock, clusters, vectors, usual = memory.clock[0], memory.clusters, memory.vectors, memory.usual
    total = independent = between = 0.0
    for j in range(len(usual)):
        usual[j] = 0.0
    for slot in range(len(clusters)):
        mass = _mass(memory, slot)
        total, independent = total + mass, independent + mass * clusters[slot].independence
        for j in range(len(usual)):
            usual[j] += mass * vectors[slot, VARIANCE, j]
    for j in range(len(usual)):
        usual[j] /= total
        if memory.scale[j].unit > 0 and usual[j] < memory.scale[j].variance:
            between += (memory.scale[j].variance - usual[j]) / memory.scale[j].unit ** 2
    clock.wandering = 2 * independent < total or clock.stays > STICKY * (clock.chances + STICKY_PRIOR)
    clock.far = max(FAR, math.sqrt(between))
    clock.near = max(NEAREST, NEAR_SHARE * (math.sqrt(between) - NEAR_OFFSET))
    clock.finest = FINEST_SPREAD + clock.wandering * min(STATE_SPREAD, 0.7 * (clock.near - NEAREST))

    for slot in range(len(clusters)):
        cluster = clusters[slot]
        if cluster.status == FREE:
            continue
        cluster.rate = 1 / LONG_RUN if clock.wandering else max(cluster.rate, SLOWEST)
        sharpen(memory, slot)
        if cluster.pending == 0:
            scatter = 0.0
            for j in range(len(usual)):
                scatter += vectors[slot, VARIANCE, j] * vectors[slot, PRECISION, j]
                vectors[slot, ANCHOR, j] = vectors[slot, CENTRE, j]
            # New records lie further out than those that the summary was made from.
            optimism = 2.0 / cluster.count
            cluster.reach = math.sqrt(scatter) * (1.0 + optimism)
            cluster.reach_variance = CHI_VARIANCE + scatter * optimism**2
            cluster.strictness = 1.0 / math.sqrt(cluster.reach_variance)
            cluster.pending, cluster.searched_volume = REFRESH, cluster.volume


@helper
def _remoteness(memory: Memory, centre: Floats, slot: int) -> float:
    """The squared distance from `centre` to a state, over the least that makes two states."""
    clock = memory.clock[0]
    distance = wander = 0.0
    for j in range(len(centre)):
        unit = memory.scale[j].unit ** 2
        if unit > 0:
            gap = (centre[j] - memory.vectors[slot, CENTRE, j]) ** 2
            distance += gap / unit
            wander += gap / (memory.usual[j] + STEADIEST**2 * unit)
    return max(distance / clock.far**2, min(wander / WANDER**2, distance / clock.near**2))  # type: ignore[no-any-return]


@hot_kernel
def nearest_state(memory: Memory, centre: Floats, excluded: int) -> tuple[float, int]:
    """How remote the nearest state is, from 1 on a different one, and its slot."""
    least, best = np.inf, -1
    for slot in range(len(memory.clusters)):
        if memory.clusters[slot].status != FREE and slot != excluded:
            remoteness = _remoteness(memory, centre, slot)
            if remoteness < least:
                least, best = remoteness, slot
    return math.sqrt(least), best


def rules_inside(memory: Memory, slot: int | None) -> Wandering:
    """What makes two states among the records of one cluster, or among misfits."""
    clock, unit, share, others = memory.clock[0], memory.scale["unit"], 0.0, memory.usual
    if slot is not None:
        masses = np.minimum(memory.clusters["count"], LONG_RUN) * (memory.clusters["status"] != FREE)
        share = float(masses[slot] / masses.sum())
        others = np.maximum(others - share * memory.vectors[slot, VARIANCE], 0.0)
    return Wandering(
        others / np.where(unit > 0, unit**2, 1.0), share, float(clock["near"]), float(clock["far"])
    )
