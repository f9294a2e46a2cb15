"""What a search does to the clusters: regroup the recent records, then rewrite the summaries to match."""

from typing import NamedTuple

import numpy as np

from stream.arrays import Flags, Floats, Ints
from stream.clustering.ide.entropy import MISFIT
from stream.clustering.ide.loop import Memory
from stream.clustering.ide.recent import Recent, places, straighten
from stream.clustering.ide.summaries import (
    CENTRE,
    DORMANT,
    FREE,
    LIVE,
    PRECISION,
    SLOWEST,
    VARIANCE,
    WANDER_RATE,
    recalibrate,
)
from stream.clustering.lineage import Lineage
from stream.clustering.search import Search
from stream.clustering.search.borders import FAR, LEAST_SIZE, WANDER, WITNESSES
from stream.clustering.search.dip import FINEST
from stream.clustering.search.geometry import Moments, moments
from stream.events import Event

REWRITE = 0.1  # share of its recent records that a cluster must gain or lose for its summary to be remade
LONGEST_PATIENCE = 64.0
LONGEST_MEMORY = 1 / WANDER_RATE


def regroup(search: Search, recent: Recent, suspects: Flags, since: int) -> Ints:
    """Each recent record's group, after a search among the misfits from `since` and inside `suspects`."""
    groups, known = recent.owner.copy(), len(suspects)
    count = known
    for slot in np.flatnonzero(suspects).tolist():
        members = np.flatnonzero(recent.owner == slot)
        parts = sorted(search.split(members), key=len, reverse=True)
        if len(parts) > 1:
            groups[members] = -1
            groups[parts[0]] = slot
            for count, part in enumerate(parts[1:], count + 1):  # noqa: B020
                groups[part] = count - 1
    for number, part in enumerate(search.split(since + np.flatnonzero(groups[since:] < 0)), count):
        groups[part] = number
    search.dissolve_haze(groups, count, since)
    search.consolidate(groups, known)
    return groups


def _resembled(memory: Memory, recent: Recent, mean: Floats, variance: Floats, absent: Ints) -> int | None:
    """The slot among `absent` whose cluster a new group, in the user's units, is a return of."""
    if not len(absent):
        return None
    clusters, vectors, usual = memory.summaries
    gap = (mean - vectors[absent, CENTRE]) ** 2
    reach = np.sqrt(((gap + variance) * vectors[absent, PRECISION]).sum(axis=1))
    score = (reach - clusters["reach"][absent]) * clusters["strictness"][absent]
    squared_unit = np.where(recent.unit > 0, recent.unit**2, np.inf)
    wander = (gap / (usual + 10 * FINEST * squared_unit)).sum(axis=1)
    wandered = (clusters["independent"][absent] == 0) & (wander < WANDER**2)
    alike = (score < MISFIT / 2) | (wandered & ((gap / squared_unit).sum(axis=1) < FAR**2))
    return int(absent[alike][score[alike].argmin()]) if alike.any() else None


def _blend(memory: Memory, slot: int, count: float, mean: Floats, variance: Floats) -> None:
    """Add records to a summary, as BETULA does."""
    clusters, vectors, _ = memory.summaries
    share = count / (count + min(clusters["count"][slot], 1 / clusters["rate"][slot]))
    gap = mean - vectors[slot, CENTRE]
    vectors[slot, CENTRE] += share * gap
    vectors[slot, VARIANCE] += share * (variance - vectors[slot, VARIANCE] + (1 - share) * gap**2)
    clusters["count"][slot] += count


def in_user_units(recent: Recent, groups: Ints, count: int) -> Moments:
    size, mean, variance = moments(recent.points, groups, count)
    return Moments(size, recent.zero + mean * recent.unit, variance * recent.unit**2)


def wake(memory: Memory, slot: int) -> None:
    cluster = memory.summaries.cluster[slot : slot + 1]
    cluster["status"], cluster["knocks"], cluster["last"] = LIVE, 0.0, memory.clock["seen"]
    cluster["patience"] = np.minimum(2 * cluster["patience"], LONGEST_PATIENCE)


class Revision(NamedTuple):
    events: list[Event]
    owner: Ints  # each recent record's slot from now on


def revise(memory: Memory, recent: Recent, groups: Ints, lineage: Lineage, row: int) -> Revision:
    """Make the summaries those of `groups`. There must be a free slot for each new one."""
    clusters, vectors, usual = memory.summaries
    count, seen = int(groups.max()) + 1, int(memory.clock["seen"][0])
    independent = straighten(recent.points, groups, count)
    found = in_user_units(recent, groups, count)
    slots = len(clusters)
    overlap = np.bincount((recent.owner + 1) * (count + 1) + groups + 1, minlength=(slots + 1) * (count + 1))
    overlap = overlap.reshape(slots + 1, count + 1)
    held, inherited = overlap[1:].sum(axis=1), overlap[1:, 1:]

    previous = np.where(recent.owner >= 0, clusters["id"][recent.owner], -1)
    absent = np.flatnonzero((clusters["status"] != FREE) & (held == 0))
    returning = {}
    for group in np.flatnonzero(inherited.max(axis=0) < np.maximum(held @ (inherited > 0), 1)).tolist():
        slot = _resembled(memory, recent, found.mean[group], found.variance[group], absent)
        if slot is not None:
            returning[group] = int(clusters["id"][slot])
    ids, events = lineage.hand_down(previous, groups, row, returning=returning)

    slot_of = {int(clusters["id"][slot]): int(slot) for slot in np.flatnonzero(clusters["status"] != FREE)}
    events = [e for e in events if e.type != "revived" or clusters["status"][slot_of[e.cluster]] == DORMANT]
    for event in events:
        if event.type == "merged":
            clusters["status"][slot_of[event.cluster]] = FREE
    renewed, placed = np.zeros(slots, np.bool_), np.full(count + 1, -1)
    for group, cluster in enumerate(ids):
        size = found.count[group]
        if cluster in slot_of:
            slot = slot_of[cluster]
        else:
            slot = int(np.flatnonzero(clusters["status"] == FREE)[0])
            clusters[slot] = 0
            clusters[["id", "status", "patience", "last"]][slot] = (cluster, LIVE, 1.0, seen)
        placed[group] = slot
        if clusters["status"][slot] == DORMANT:
            wake(memory, slot)
        own = inherited[slot, group] if cluster in slot_of else 0
        if size >= WITNESSES or cluster not in slot_of:
            clusters["independent"][slot] = independent[group]
            clusters["rate"][slot] = (
                max(clusters["rate"][slot], SLOWEST) if independent[group] else WANDER_RATE
            )
        lost, gained = held[slot] - own > REWRITE * held[slot], size - own > REWRITE * size
        if cluster not in slot_of or (size >= LEAST_SIZE and (lost or (gained and independent[group]))):
            vectors[slot, CENTRE], vectors[slot, VARIANCE] = found.mean[group], found.variance[group]
            clusters[["count", "weight", "searched"]][slot] = (size, size, 0.0)
            renewed[slot] = True
        elif size > own:
            extra = in_user_units(recent, np.where((groups == group) & (recent.owner != slot), 0, -1), 1)
            _blend(memory, slot, size - own, extra.mean[0], extra.variance[0])
            clusters["last"][slot] = seen

    owner = placed[groups]
    memory.window.owner[places(memory)] = owner
    in_use = clusters["status"] != FREE
    memory.clock["slots"] = np.flatnonzero(in_use)[-1] + 1
    mass = np.minimum(clusters["count"], LONGEST_MEMORY) * in_use
    usual[:] = (vectors[:, VARIANCE] * mass[:, None]).sum(axis=0) / mass.sum()
    recalibrate(memory.summaries, memory.scale, renewed)
    return Revision(events, owner)
