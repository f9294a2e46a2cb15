"""Put a search's components in the place of the old ones that it has seen enough of."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from idestream_core.arrays import Flags, Floats, Ints, indices
from idestream_core.jit.kernels import kernel
from idestream_core.models.clustering.ide.mixture import DORMANT, FREE, LIVE, Mixture, Records
from idestream_core.models.clustering.ide.window import Sample
from idestream_core.models.clustering.lineage import Flows
from idestream_core.models.clustering.search import Finding
from idestream_core.models.clustering.search.points import Labels
from idestream_core.models.clustering.tuning import Tuning

QUORUM = 96  # records from which any component may be fitted again; a smaller one needs half of its own
LATE = 0.7  # a component whose records lie this far towards a review's end, on average, is too new for it
LONGEST_WATCH = 16  # buffers
NEVER = -(2**62)


class Plan(NamedTuple):
    labels: Labels  # each record's new component, or -1
    groups: Ints  # of each new component
    replaced: Flags  # of each old component
    moved: Floats  # old component x new: the records that fitted the first, if it is replaced
    flows: Flows  # from clusters to groups


def plan(
    mixture: Mixture, sample: Sample, finding: Finding, is_review: bool, is_whole: bool, tuning: Tuning
) -> Plan:
    """An old component with few records in the sample stays as it is: they only show whom the others touch.

    If the search `is_whole`, every old component is replaced.
    """
    table, size, count = mixture.table, len(finding.labels), len(finding.groups)
    groups = np.append(finding.groups, -1)
    labels = np.where(groups[finding.labels] >= 0, finding.labels, count)
    olds = np.where(sample.fits, sample.components, len(table))
    moved = np.bincount(olds * (count + 1) + labels, minlength=(len(table) + 1) * (count + 1))
    moved = moved.reshape(len(table) + 1, count + 1)[:, :count]
    fitting = moved[:-1].sum(axis=1)
    replaced = fitting >= (table["fitted"] / 2).clip(tuning.least_size / 2, QUORUM)
    if is_review:
        places = np.bincount(olds, np.arange(size) * (labels < count), len(table) + 1)[:-1]
        replaced &= (fitting < QUORUM / 3) | (places < LATE * size * fitting)
    if is_whole:
        replaced = table["status"] != FREE
    is_kept = 2 * moved[:-1][~replaced].sum(axis=0) < moved.sum(axis=0)
    if not is_whole:
        replaced &= 2 * moved[:-1, is_kept].sum(axis=1) > fitting

    flows = Counter[tuple[int, int]]()
    clusters = np.append(np.where(fitting >= tuning.least_size / 2, table["cluster"], -1), -1)
    sources, targets = moved.nonzero()
    for pair, flow in zip(
        zip(clusters[sources].tolist(), groups[targets].tolist(), strict=True),
        moved[sources, targets].tolist(),
        strict=True,
    ):
        flows[pair] += flow
    renumbered = np.append(np.where(is_kept, is_kept.cumsum() - 1, -1), -1).astype(np.int32)
    inherited = np.ascontiguousarray(moved[:-1, is_kept] * replaced[:, None], np.float64)
    return Plan(renumbered[labels], finding.groups[is_kept], replaced, inherited, flows)


def with_room(mixture: Mixture, count: int) -> tuple[Mixture, Ints]:
    """The mixture, perhaps in larger arrays, and `count` free slots of it."""
    free = indices(mixture.table["status"] == FREE)
    if len(free) < count:
        return with_room(mixture.resized(len(mixture.table) + count - len(free)), count)
    return mixture, free[:count]


@kernel
def inherit(mixture: Mixture, slots: Ints, replaced: Flags, moved: Floats, seen: int) -> Ints:
    """Share what the old components have earned among the new ones in `slots`, as their records went.

    Returns the slot that is to take each component's other records.
    """
    table, heirs, given = mixture.table, np.empty(len(mixture.table), np.int64), np.zeros(len(moved))
    for k in range(len(table)):
        heirs[k] = k
    for k in range(len(moved)):
        heir = 0
        for label in range(len(slots)):
            given[k], heir = given[k] + moved[k, label], label if moved[k, label] > moved[k, heir] else heir
        heirs[k] = slots[heir] if replaced[k] else k
    for label in range(len(slots)):
        new, strangers = table[slots[label]], table[slots[label]].fitted
        new.status, new.last, new.moved, new.patience, new.visits = DORMANT, 0, NEVER, 1.0, 0
        new.weight = new.total = new.wait = new.summed = new.blame = 0.0
        for k in range(len(moved)):
            old, records = table[k], moved[k, label]
            if records:
                new.weight += old.weight * records / given[k]
                new.total += old.total * records / given[k]
                new.last, new.moved = max(new.last, old.last), max(new.moved, old.moved)
                new.patience, new.wait = max(new.patience, old.patience), max(new.wait, old.wait)
                new.status = LIVE if old.status == LIVE else new.status
                strangers -= records
        if 2 * strangers > new.fitted:
            new.status, new.last = LIVE, seen
            new.weight, new.total = new.weight + strangers, new.total + strangers
    return heirs


def schedule(table: Records, slots: Ints, plan: Plan, is_alarm: bool, tuning: Tuning) -> None:
    """Set when each new component is searched again.

    A small one is when it has grown. One that caused an alarm may be changing slowly, so it is watched
    at growing intervals.
    """
    fitted, waits = table["fitted"][slots], tuning.growth * table["wait"][slots]
    if is_alarm:
        waits = tuning.buffer * (2 * plan.moved.sum(axis=0) > fitted)
    table["wait"][slots] = waits = waits * (waits <= LONGEST_WATCH * tuning.buffer)
    grown = tuning.growth * fitted
    due = np.where(waits > 0, fitted + waits, np.inf)
    table["due"][slots] = np.where(grown < tuning.buffer * (1 + is_alarm), np.minimum(grown, due), due)
