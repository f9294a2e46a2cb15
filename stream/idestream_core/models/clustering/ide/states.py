"""Streams whose records come in runs, as those of most sensors and logs do.

In a window of such a stream, every excursion looks like a cluster. So its clusters are taken to be
states: each stands for its whole long run, and two of them must lie well apart.
"""

import math

import numpy as np

from idestream_core.arrays import Floats
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import helper, hot_kernel, kernel
from idestream_core.models.clustering import scaling
from idestream_core.models.clustering.ide.memory import (
    ANCHOR,
    CENTRE,
    FREE,
    LIVE,
    PRECISION,
    VARIANCE,
    Memory,
)
from idestream_core.models.clustering.ide.summaries import CHI_VARIANCE, LONG_RUN, REFRESH, SLOWEST, sharpen
from idestream_core.models.clustering.search.borders import STEADIEST, Wandering

STICKY = 0.2  # share of the possible excess of records that stay in their predecessor's cluster
STICKY_PRIOR = 1000.0  # records of evidence against, so that one abrupt change does not make runs
FAR, FAR_RADII = 2.5, 1.6  # stream units, or radii of all the states together, that always make two states
NEAREST, NEAR_RADII = 0.3, 1.3  # ... and that never do
LINE_RADIUS = 1.3  # states that differ in one or two features lie on a line, where there is little room
WANDER = 5.0  # long-run standard deviations that make two states in between
CRISP = 1.6  # states that are this many times as sharp may be as many times as near
REJOIN = 0.85  # two states are one again at this share of the distance that parted them
PROVEN, REJOIN_PROVEN = 2 * LONG_RUN, 0.5  # ... or this, once both have held as many records
FINEST_SPREAD = 0.02  # stream units: so that a run of equal records has a size
STATE_SPREAD = 0.5  # ... and a state's, where states lie far enough apart
WANDERING_ROOM, STEADY_ROOM = 2.0, 0.15  # how fast the latter grows with the distance between states


@helper
def _mass(memory: Memory, slot: int) -> float:
    cluster = memory.clusters[slot]
    return min(cluster.count, LONG_RUN) if cluster.status != FREE else 0.0


@helper
def take_stock(memory: Memory) -> None:
    """After a search: derive what depends on all clusters, then calibrate those with `pending` at 0."""
    clock, clusters, vectors, usual = memory.clock[0], memory.clusters, memory.vectors, memory.usual
    total = independent = between = within = 0.0
    for j in range(len(usual)):
        usual[j] = 0.0
    for slot in range(len(clusters)):
        mass = _mass(memory, slot)
        total, independent = total + mass, independent + mass * clusters[slot].independence
        for j in range(len(usual) if mass else 0):
            usual[j] += mass * vectors[slot, VARIANCE, j]
    for j in range(len(usual)):
        usual[j] /= total
        unit, variance = memory.scale[scaling.UNIT, j], memory.scale[scaling.VARIANCE, j]
        if unit > 0:
            between += max(variance - usual[j], 0.0) / unit**2
            within += min(usual[j], variance) / unit**2
    clock.wandering = 2 * independent < total or clock.stays > STICKY * (clock.chances + STICKY_PRIOR)
    radius = math.sqrt(between)
    clock.far = max(FAR, FAR_RADII * math.sqrt(max(between, within)))
    clock.wander = math.sqrt(WANDER**2 + 2 * within)  # two records of one state are that second term apart
    clock.near = max(NEAREST, NEAR_RADII * (radius - LINE_RADIUS))
    room = WANDERING_ROOM if 2 * independent < total else STEADY_ROOM
    clock.finest = FINEST_SPREAD + clock.wandering * min(STATE_SPREAD, room * (clock.near - NEAREST))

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
        unit, gap = memory.scale[scaling.UNIT, j] ** 2, (centre[j] - memory.vectors[slot, CENTRE, j]) ** 2
        usual = memory.usual[j] + STEADIEST**2 * unit
        distance += gap / unit if unit > 0 else 0.0
        wander += gap / usual if unit > 0 else 0.0
    wander, nearness = wander / clock.wander**2, distance / clock.near**2
    return max(distance / clock.far**2, min(wander, nearness), min(wander / CRISP**2, nearness * CRISP**2))  # type: ignore[no-any-return]


@helper
def _nearest(memory: Memory, centre: Floats, excluded: int) -> tuple[float, int]:
    """How remote the nearest state is, from 1 on a different one, and its slot."""
    least, best = np.inf, -1
    for slot in range(len(memory.clusters)):
        if memory.clusters[slot].status != FREE and slot != excluded:
            remoteness = _remoteness(memory, centre, slot)
            if remoteness < least:
                least, best = remoteness, slot
    return math.sqrt(least), best


@helper
def same_state(memory: Memory, slot: int) -> int:
    """The slot of a state whose long run has come to cover the same ground as this one's, or -1."""
    if memory.clusters[slot].status != LIVE:
        return -1
    remoteness, other = _nearest(memory, memory.vectors[slot, CENTRE], slot)
    proven = min(memory.clusters[slot].count, memory.clusters[other].count) > PROVEN
    return other if remoteness < (REJOIN_PROVEN if proven else REJOIN) else -1


@direct
@hot_kernel
def next_reunion(memory: Memory, start: int) -> tuple[int, int]:
    """The first slot from `start` on that has a `same_state`, and that state; -1 if there is none."""
    for slot in range(start, len(memory.clusters)):
        other = same_state(memory, slot)
        if other >= 0:
            return slot, other
    return -1, -1


@helper
def known_state(memory: Memory, centre: Floats, excluded: int) -> int:
    """The slot of the state that a group at `centre` is, or -1 if it is a new one."""
    remoteness, slot = _nearest(memory, centre, excluded)
    return slot if remoteness < 1.0 else -1


@direct
@kernel
def rules_inside(memory: Memory, slot: int) -> Wandering:
    """What makes two states among the records of one cluster, or among misfits if `slot` is -1."""
    clock, total, others = memory.clock[0], 0.0, np.empty(len(memory.usual))
    for other in range(len(memory.clusters)):
        total += _mass(memory, other)
    share = _mass(memory, slot) / total if slot >= 0 else 0.0
    for j in range(len(others)):
        unit, usual = memory.scale[scaling.UNIT, j], memory.usual[j]
        usual -= share * memory.vectors[slot, VARIANCE, j] if share else 0.0
        others[j] = max(usual, 0.0) / unit**2 if unit > 0 else 0.0
    return Wandering(others, share, clock.near / CRISP, clock.far, clock.wander)
