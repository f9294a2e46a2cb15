"""The arithmetic of a revision: summaries rewritten from records, blended and released."""

import math

import numpy as np

from stream.arrays import Floats, Ints
from stream.clustering.ide.memory import (
    AGE,
    CENTRE,
    FREE,
    NO_OWNER,
    SCALES,
    VARIANCE,
    VELOCITY,
    Memory,
)
from stream.clustering.ide.recent import Recent, in_user_units, independence, straighten
from stream.clustering.ide.regrouping import is_young
from stream.clustering.ide.summaries import FASTEST, LONG_RUN, SLOWEST
from stream.clustering.search.borders import LEAST_SIZE, WITNESSES
from stream.clustering.search.geometry import Moments
from stream.direct import direct
from stream.features.scaling import UNIT
from stream.kernels import helper, hot_kernel, kernel

REWRITE = 0.1  # share of its recent records that a cluster must gain or lose for its summary to be remade


@helper
def _forget_share(memory: Memory, slot: int) -> None:
    """A share that moved because a border was redrawn is no drift."""
    for scale in range(SCALES):
        memory.levels[scale, AGE, len(memory.origin) + slot] = -1


@helper
def _blend(memory: Memory, slot: int, count: float, mean: Floats, variance: Floats) -> None:
    """Add records to a summary, as BETULA does."""
    cluster, vectors = memory.clusters[slot], memory.vectors[slot]
    share = count / (count + min(cluster.count, 1 / cluster.rate))
    for j in range(len(mean)):
        gap = mean[j] - vectors[CENTRE, j]
        vectors[CENTRE, j] += share * gap
        vectors[VARIANCE, j] += share * (variance[j] - vectors[VARIANCE, j] + (1 - share) * gap**2)
    cluster.count += count


@helper
def _rewrite(memory: Memory, slot: int, found: Moments, group: int) -> None:
    cluster, vectors = memory.clusters[slot], memory.vectors[slot]
    for j in range(len(memory.origin)):
        vectors[CENTRE, j], vectors[VARIANCE, j] = found.mean[group, j], found.variance[group, j]
        vectors[VELOCITY, j] = 0.0
    cluster.count = cluster.weight = found.count[group]
    cluster.searched, cluster.pending, cluster.rate = 0.0, 0, SLOWEST
    _forget_share(memory, slot)


@helper
def _add_motion(memory: Memory, slot: int, step: Floats, times: float) -> None:
    """Start a travelling cluster at speed, before it can lose its records to a neighbour."""
    vectors, square = memory.vectors[slot], 0.0
    for j in range(len(step)):
        velocity = vectors[VELOCITY, j] + times * step[j] * memory.scale[UNIT, j]
        vectors[VELOCITY, j] = velocity
        square += velocity**2 / (vectors[VARIANCE, j] + velocity**2) if velocity else 0.0
    memory.clusters[slot].rate = min(max(math.sqrt(square), SLOWEST), FASTEST)


@direct
@kernel
def remake(memory: Memory, recent: Recent, groups: Ints, slots: Ints, known: int) -> None:
    """Bring the summaries in `slots` into line with their groups, of which those from `known` on are new."""
    points, owner, count, wandering = recent.points, recent.owner, len(slots), memory.clock[0].wandering
    size, independent = independence(points, groups, count)
    steps = recent.steps if wandering else straighten(points, groups, count)
    moved, held, parent = np.empty(len(groups), np.int64), np.empty(count), np.empty(count, np.int64)
    for group in range(count):
        held[group], parent[group] = 0.0, -1
    for i in range(len(groups)):
        group, moved[i] = groups[i], -1
        if owner[i] >= 0:
            held[owner[i]] += 1
        if group >= 0:
            parent[group] = max(parent[group], owner[i])
        if group != owner[i]:
            moved[i], memory.owners[recent.places[i]] = group, slots[group] if group >= 0 else NO_OWNER
    found, gained = in_user_units(memory, points, groups, count), in_user_units(memory, points, moved, count)

    for group in range(count):
        slot, lost = slots[group], held[group] - size[group] + gained.count[group]
        if size[group] == 0 or gained.count[group] + lost == 0:
            continue
        shrank = lost > REWRITE * held[group]
        if wandering:
            outdated = shrank and is_young(memory, slot, held[group])
        else:
            outdated = shrank or gained.count[group] > REWRITE * size[group]
        if group >= known or (outdated and size[group] >= LEAST_SIZE):
            _rewrite(memory, slot, found, group)
            if not wandering:
                _add_motion(memory, slot, steps[group], 1.0)
                if parent[group] >= 0:
                    _add_motion(memory, slot, recent.steps[parent[group]], held[parent[group]] / size[group])
            if size[group] >= WITNESSES:
                memory.clusters[slot].independence = independent[group]
        elif gained.count[group]:
            _blend(memory, slot, gained.count[group], gained.mean[group], gained.variance[group])
        if gained.count[group]:
            memory.clusters[slot].last = memory.clock[0].seen


@direct
@hot_kernel
def release(memory: Memory, slot: int, heir: int, blend: bool) -> None:
    """Free a slot, and leave its records to `heir`, which may be none. With `blend`, its summary too."""
    gone = memory.clusters[slot]
    if blend:
        mass = gone.count * min(1.0, LONG_RUN / memory.clusters[heir].count)
        _blend(memory, heir, mass, memory.vectors[slot, CENTRE], memory.vectors[slot, VARIANCE])
        memory.clusters[heir].weight += gone.weight
    gone.status = FREE
    for place in range(len(memory.owners)):
        if memory.owners[place] == slot:
            memory.owners[place] = heir
    _forget_share(memory, slot)
    if heir >= 0:
        _forget_share(memory, heir)
