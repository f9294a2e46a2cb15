"""The arithmetic of a revision: summaries rewritten from records, blended and released."""

import math
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import helper, hot_kernel, kernel
from idestream_core.models.clustering.ide.memory import (
    AGE,
    CENTRE,
    FREE,
    NO_OWNER,
    SCALES,
    VARIANCE,
    VELOCITY,
    Memory,
)
from idestream_core.models.clustering.ide.recent import Recent, in_user_units, independence, straighten
from idestream_core.models.clustering.ide.regrouping import is_young
from idestream_core.models.clustering.ide.summaries import FASTEST, LONG_RUN, SLOWEST
from idestream_core.models.clustering.scaling import UNIT
from idestream_core.models.clustering.search.borders import LEAST_SIZE, WITNESSES
from idestream_core.models.clustering.search.geometry import Moments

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


class Outcome(NamedTuple):
    """What a search has made of each group."""

    found: Moments  # of its records, in the user's units
    gained: Moments  # ... and of those that it did not have before
    independent: Floats
    steps: Floats
    held: Floats  # records that it had before
    parent: Ints  # a slot that it has records from, or -1


@helper
def _hand_over(
    memory: Memory, recent: Recent, groups: Ints, slots: Ints, moved: Ints, held: Floats, parent: Ints
) -> None:
    """Give the records their new owners. `moved` gets the group of each that has one it had not."""
    for group in range(len(slots)):
        held[group], parent[group] = 0.0, -1
    for i in range(len(groups)):
        group, owner, moved[i] = groups[i], recent.owner[i], -1
        if owner >= 0:
            held[owner] += 1
        if group >= 0:
            parent[group] = max(parent[group], owner)
        if group != owner:
            moved[i], memory.owners[recent.places[i]] = group, slots[group] if group >= 0 else NO_OWNER


@helper
def _update(memory: Memory, recent: Recent, outcome: Outcome, slots: Ints, known: int) -> None:
    (found, gained, independent, steps, held, parent), wandering = outcome, memory.clock[0].wandering
    size = found.count
    for group in range(len(slots)):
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
@kernel
def remake(memory: Memory, recent: Recent, groups: Ints, slots: Ints, known: int) -> None:
    """Bring the summaries in `slots` into line with their groups, of which those from `known` on are new."""
    points, count, scale = recent.points, len(slots), memory.scale
    _, independent = independence(points, groups, count)
    steps = recent.steps if memory.clock[0].wandering else straighten(points, groups, count)
    moved, held, parent = np.empty(len(groups), np.int64), np.empty(count), np.empty(count, np.int64)
    _hand_over(memory, recent, groups, slots, moved, held, parent)
    found, gained = in_user_units(scale, points, groups, count), in_user_units(scale, points, moved, count)
    _update(memory, recent, Outcome(found, gained, independent, steps, held, parent), slots, known)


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
