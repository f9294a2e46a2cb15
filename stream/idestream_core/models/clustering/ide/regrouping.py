"""The search as IDE-Stream uses it: inside the clusters in doubt, and among the buffer's misfits.

Its groups give each recent record a slot, a number beyond the slots for a new group, or -1.
"""

import math

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import helper, hot_kernel, kernel
from idestream_core.models.clustering.ide.entropy import MISFIT
from idestream_core.models.clustering.ide.memory import FREE, PRECISION, STRANGER, Memory
from idestream_core.models.clustering.ide.recent import Recent, in_user_units
from idestream_core.models.clustering.ide.states import known_state, rules_inside
from idestream_core.models.clustering.ide.summaries import squared_distance
from idestream_core.models.clustering.search import Search
from idestream_core.models.clustering.search.borders import STEADY
from idestream_core.models.clustering.search.geometry import Moments, renumber

ABSENT = 0.2  # share of its usual records below which a cluster has gone since the misfits began

_in_user_units = direct(kernel(in_user_units))


def regroup(memory: Memory, recent: Recent, search: Search, suspects: Ints, since: int) -> None:
    """Search inside `suspects`, then among the misfits from record `since` on."""
    wandering, groups = memory.clock[0]["wandering"], search.groups
    for slot in suspects.tolist():
        if parts := search.split(slot, 0, rules_inside(memory, slot) if wandering else STEADY):
            _leave_to_heir(memory, _measure(memory, search), groups, slot, parts.start)
    newcomers = search.split(-1, since, rules_inside(memory, -1) if wandering else STEADY)
    for group in () if wandering else newcomers:
        search.trim_to_core(group)
    search.dissolve_haze(newcomers.start, since)
    if wandering:
        if search.count > len(memory.clusters):
            _place_states(memory, recent, _measure(memory, search), groups)
        return
    # Join the groups that no dip parts. A cluster that has gone can take in nothing.
    absent, hidden = np.zeros(len(memory.clusters)), groups.copy()
    if newcomers:
        _place_returns(memory, recent, _measure(memory, search), groups, newcomers.start, absent)
    _hide(groups, absent, hidden)
    search.consolidate(newcomers.start)
    _unhide(memory, recent, groups, hidden, newcomers.start)


def _measure(memory: Memory, search: Search) -> Moments:
    return _in_user_units(memory.scale, search.points, search.groups, search.count)


@helper
def is_young(memory: Memory, slot: int, recent_records: float) -> bool:
    """Whether a cluster's summary is mostly made of its recent records."""
    return bool(memory.clusters[slot].count < 2 * recent_records)


@direct
@hot_kernel
def _leave_to_heir(memory: Memory, found: Moments, groups: Ints, slot: int, first: int) -> None:
    """The slot stays with the part that its cluster has stood for."""
    heir, least = first, np.inf
    for part in range(first, len(found.count)):
        square = squared_distance(memory.vectors, slot, found.mean[part])
        if square < least:
            heir, least = part, square
    renumber(groups, heir, slot)


@direct
@hot_kernel
def _place_states(memory: Memory, recent: Recent, found: Moments, groups: Ints) -> None:
    """Hand each new group to the known state that it is, if there is one."""
    for group in range(len(memory.clusters), len(found.count)):
        if found.count[group] == 0:
            continue
        parent, held = -1, 0.0
        for i in range(len(groups)):
            parent = recent.owner[i] if groups[i] == group else parent
        for owner in recent.owner:
            held += owner == parent
        excluded = parent if parent >= 0 and is_young(memory, parent, held) else -1
        slot = known_state(memory, found.mean[group], excluded)
        if slot >= 0:
            renumber(groups, group, slot)


@helper
def _misfit(memory: Memory, found: Moments, group: int, slot: int) -> float:
    """The score that the group's records would have in a cluster."""
    square = squared_distance(memory.vectors, slot, found.mean[group])
    for j in range(len(memory.origin)):
        square += found.variance[group, j] * memory.vectors[slot, PRECISION, j]
    return float((math.sqrt(square) - memory.clusters[slot].reach) * memory.clusters[slot].strictness)


@helper
def _mark_absent(owner: Ints, groups: Ints, first_newcomer: int, absent: Floats) -> None:
    """Set to 1 the slots whose records ceased when the newcomers began, if there are any of those."""
    newcomers = start = 0
    for group in groups:
        newcomers += group >= first_newcomer
    if newcomers == 0:
        return
    waiting = newcomers // 4
    while waiting or groups[start] < first_newcomer:
        waiting -= groups[start] >= first_newcomer
        start += 1
    for i in range(len(owner)):
        if owner[i] >= 0:  # its rate before, times the share, less its rate since
            absent[owner[i]] += ABSENT * (len(owner) - start) if i < start else -start
    for slot in range(len(absent)):
        absent[slot] = absent[slot] >= 0


@direct
@hot_kernel
def _place_returns(
    memory: Memory, recent: Recent, found: Moments, groups: Ints, first_newcomer: int, absent: Floats
) -> None:
    """Hand new groups to the absent clusters that they fit, and mark those in `absent`."""
    _mark_absent(recent.owner, groups, first_newcomer, absent)
    for group in range(first_newcomer, len(found.count)):
        best, least = group, MISFIT
        for slot in range(len(absent) if found.count[group] else 0):
            if absent[slot] and memory.clusters[slot].status != FREE:
                score = _misfit(memory, found, group, slot)
                best, least = (slot, score) if score < least else (best, least)
        renumber(groups, group, best)


@direct
@hot_kernel
def _hide(groups: Ints, absent: Floats, hidden: Ints) -> None:
    """Move the records of absent clusters from `groups` to `hidden`."""
    for i in range(len(groups)):
        hidden[i] = -1
        if 0 <= groups[i] < len(absent) and absent[groups[i]]:
            hidden[i], groups[i] = groups[i], -1


@direct
@hot_kernel
def _unhide(memory: Memory, recent: Recent, groups: Ints, hidden: Ints, first_newcomer: int) -> None:
    """A stranger may found a cluster, but not join one that is known."""
    for i in range(len(groups)):
        if hidden[i] >= 0:
            groups[i] = hidden[i]
        elif memory.owners[recent.places[i]] == STRANGER and groups[i] < first_newcomer:
            groups[i] = -1
