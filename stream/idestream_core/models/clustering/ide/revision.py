"""Put a search's components in the place of the old ones that it has seen enough of."""

from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Flags, Floats, Ints, indices
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import helper, kernel, routine
from idestream_core.models.clustering.ide.loop import ALARM, REVIEW, Memory
from idestream_core.models.clustering.ide.mixture import DORMANT, FREE, LIVE, Mixture, Records
from idestream_core.models.clustering.ide.window import Sample, hand_over
from idestream_core.models.clustering.lineage import Flows
from idestream_core.models.clustering.search import Finding
from idestream_core.models.clustering.search.points import Labels

QUORUM = 96  # records from which any component may be fitted again; a smaller one needs half of its own
REVIEW_QUORUM = 24  # less, since a review sees all that the window has
LATE = 0.7  # a component whose records lie this far towards a review's end, on average, is too new for it
LONGEST_WATCH = 16  # buffers
STUNTED = 1.5  # times the records that it was last fitted to, below which a component has not grown
NEVER = -(2**62)


class Plan(NamedTuple):
    labels: Labels  # each record's new component, or -1
    groups: Ints  # of each new component
    replaced: Flags  # of each old component
    moved: Floats  # old component x new: the records that fitted the first, if it is replaced
    flows: Floats  # old component x group: the records that fitted it. The last row has the misfits.


@direct
@kernel
def plan(
    table: Records, sample: Sample, finding: Finding, is_review: bool, is_whole: bool, least_size: float
) -> Plan:
    """An old component with few records in the sample stays as it is: they only show whom the others touch.

    If the search `is_whole`, every old component is replaced.
    """
    olds, size, count = len(table), len(finding.labels), len(finding.groups)
    moved, fitting, places = np.zeros((olds + 1, count)), np.zeros(olds + 1), np.zeros(olds + 1)
    for i in range(size):
        label, old = finding.labels[i], sample.components[i] if sample.fits[i] else olds
        if label >= 0 and finding.groups[label] >= 0:
            moved[old, label] += 1.0
            fitting[old] += 1.0
            places[old] += i / size
    last_group, quorum = 0, REVIEW_QUORUM if is_review else QUORUM
    for group in finding.groups:
        last_group = max(last_group, group)
    replaced, flows = np.empty(olds, np.bool_), np.zeros((olds + 1, last_group + 1))
    for k in range(olds):
        is_late = is_review and fitting[k] >= REVIEW_QUORUM and places[k] > LATE * fitting[k]
        is_seen = fitting[k] >= min(max(table[k].fitted, least_size) / 2, quorum) and not is_late
        replaced[k] = table[k].status != FREE and (is_whole or is_seen)
    renumbered, groups, kept = np.empty(count, np.int32), np.empty(count, np.int64), 0
    for label in range(count):
        lead = 0.0  # of the records that may shape it over those that may not
        for k in range(olds + 1):
            lead += moved[k, label] if k == olds or replaced[k] else -moved[k, label]
            flows[k if fitting[k] >= least_size / 2 else olds, finding.groups[label]] += moved[k, label]
        renumbered[label], groups[kept] = kept if lead > 0 else -1, finding.groups[label]
        kept += lead > 0
    found = Plan(np.empty(size, np.int32), groups[:kept], replaced, np.zeros((olds, kept)), flows)
    for i in range(size):
        found.labels[i] = renumbered[finding.labels[i]] if finding.labels[i] >= 0 else -1
    for k in range(olds):
        handed = 0.0
        for label in range(count):
            handed += moved[k, label] if renumbered[label] >= 0 else 0.0
        replaced[k] &= is_whole or 2 * handed > fitting[k]
        for label in range(count):
            if replaced[k] and renumbered[label] >= 0:
                found.moved[k, renumbered[label]] = moved[k, label]
    return found


def cluster_flows(table: Records, flows: Floats) -> Flows:
    """A plan's flows by the clusters' ids."""
    (olds, groups), clusters = flows.nonzero(), [*table["cluster"].tolist(), -1]
    by_id: dict[tuple[int, int], float] = {}
    for old, group, flow in zip(olds.tolist(), groups.tolist(), flows[olds, groups].tolist(), strict=True):
        by_id[clusters[old], group] = by_id.get((clusters[old], group), 0.0) + flow
    return by_id


def with_room(mixture: Mixture, count: int) -> tuple[Mixture, Ints]:
    """The mixture, perhaps in larger arrays, and `count` free slots of it."""
    free = indices(mixture.table["status"] == FREE)
    if len(free) < count:
        return with_room(mixture.resized(len(mixture.table) + count - len(free)), count)
    return mixture, free[:count]


@helper
def _given(moved: Floats, old: int) -> float:
    total = 0.0
    for label in range(moved.shape[1]):
        total += moved[old, label]
    return total


@routine
def _inherit(mixture: Mixture, slots: Ints, replaced: Flags, moved: Floats, seen: int) -> Ints:
    """Share what the old components have earned among the new ones in `slots`, as their records went.

    Returns the slot that is to take each component's other records.
    """
    table, heirs = mixture.table, np.empty(len(mixture.table), np.int64)
    for k in range(len(table)):
        heirs[k] = k
    for k in range(len(moved)):
        heir = 0
        for label in range(len(slots)):
            heir = label if moved[k, label] > moved[k, heir] else heir
        heirs[k] = slots[heir] if replaced[k] else k
    for label in range(len(slots)):
        new, strangers = table[slots[label]], table[slots[label]].fitted
        new.status, new.last, new.moved, new.patience, new.visits = DORMANT, 0, NEVER, 1.0, 0
        new.weight = new.total = new.wait = new.summed = new.blame = 0.0
        for k in range(len(moved)):
            old, records = table[k], moved[k, label]
            if records:
                share = records / _given(moved, k)
                new.weight, new.total = new.weight + share * old.weight, new.total + share * old.total
                new.last, new.moved = max(new.last, old.last), max(new.moved, old.moved)
                new.patience, new.wait = max(new.patience, old.patience), max(new.wait, old.wait)
                new.status = LIVE if old.status == LIVE else new.status
                strangers -= records
        if 2 * strangers > new.fitted:
            new.status, new.last = LIVE, seen
            new.weight, new.total = new.weight + strangers, new.total + strangers
    return heirs


@helper
def _schedule(memory: Memory, slots: Ints, moved: Floats, due: int, buffer: float, growth: float) -> None:
    """Set when each new component is searched again.

    A small one is when it has grown, unless the window is too short to hold more of its records.
    One that caused an alarm may be changing slowly, so it is watched at growing intervals.
    """
    table, shows_all = memory.mixture.table, memory.clock[0].rate >= 1 and not due & ALARM
    for label in range(len(slots)):
        new, inherited, parent = table[slots[label]], 0.0, 0
        for k in range(len(moved)):
            inherited, parent = (
                inherited + moved[k, label],
                k if moved[k, label] > moved[parent, label] else parent,
            )
        is_stunted = shows_all and inherited > 0 and _given(moved, parent) < STUNTED * table[parent].fitted
        wait = new.wait if due & REVIEW else new.wait * growth
        if due & ALARM:
            wait = buffer if 2 * inherited > new.fitted else 0.0
        new.wait = wait if wait <= LONGEST_WATCH * buffer else 0.0
        new.due = new.fitted + new.wait if new.wait else np.inf
        if growth * new.fitted < (2.0 * buffer if due & ALARM else buffer) and not is_stunted:
            new.due = min(new.due, growth * new.fitted)


@direct
@kernel
def succeed(
    memory: Memory, sample: Sample, plan: Plan, slots: Ints, due: int, buffer: float, growth: float
) -> None:
    """The new components in `slots` take the place of the old, but for the naming."""
    heirs = _inherit(memory.mixture, slots, plan.replaced, plan.moved, memory.clock[0].seen)
    _schedule(memory, slots, plan.moved, due, buffer, growth)
    hand_over(memory.window, sample, plan.labels, slots, heirs, memory.mixture)
