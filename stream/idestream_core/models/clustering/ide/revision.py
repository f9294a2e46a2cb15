"""The life of the summaries: made to match a search's groups, retired, woken and merged."""

from collections import Counter

import numpy as np

from idestream_core.arrays import Ints
from idestream_core.models.clustering.ide.memory import (
    DORMANT,
    FREE,
    LIVE,
    NO_OWNER,
    VELOCITY,
    Memory,
    with_free_slots,
)
from idestream_core.models.clustering.ide.recent import Recent
from idestream_core.models.clustering.ide.remaking import release, remake
from idestream_core.models.clustering.ide.states import next_reunion
from idestream_core.models.clustering.lineage import Flows, Lineage, by_id, flows_between
from idestream_core.models.events import Event

LONGEST_PATIENCE = 64.0  # in fading times; a state that keeps returning stops retiring in between


class Revision:
    """Changes to the clusters at one record, and the events that tell of them."""

    def __init__(self, memory: Memory, lineage: Lineage, row: int) -> None:
        self.memory, self.lineage, self.row = memory, lineage, row
        self.seen, self.wandering = int(memory.clock[0]["seen"]), bool(memory.clock[0]["wandering"])
        self.events: list[Event] = []

    def retire(self, slot: int) -> None:
        cluster = self.memory.clusters[slot]
        cluster["status"], cluster["weight"], cluster["share"] = DORMANT, 0.0, 0.0
        self.memory.owners[self.memory.owners == slot] = NO_OWNER
        self.memory.vectors[slot, VELOCITY] = 0.0
        self.events.append(self.lineage.event("retired", self.row, int(cluster["id"])))

    def wake(self, slot: int) -> None:
        cluster = self.memory.clusters[slot]
        clock = self.memory.clock[0]
        clock["entropy"] = max(clock["entropy"] - cluster["knocks"], 0.0)  # those misfits are explained
        cluster["status"], cluster["knocks"], cluster["last"] = LIVE, 0.0, self.seen
        cluster["patience"] = min(2 * cluster["patience"], LONGEST_PATIENCE)
        self.events.append(self.lineage.event("revived", self.row, int(cluster["id"])))

    def rejoin_states(self) -> None:
        """Merge the states whose long runs have come to cover the same ground."""
        memory, clusters = self.memory, self.memory.clusters
        slot, other = next_reunion(memory, 0)
        while slot >= 0:
            gone, heir = sorted((slot, other), key=clusters["count"].__getitem__)
            if clusters[heir]["status"] == DORMANT:
                self.wake(heir)
            release(memory, gone, heir, True)
            ids = clusters["id"][[gone, heir]].tolist()
            self.events.append(self.lineage.event("merged", self.row, *ids))
            slot, other = next_reunion(memory, slot + 1)

    def adopt(self, recent: Recent, groups: Ints, count: int, most: int) -> None:
        """Make the summaries those of `groups`, which lie below `count`, in at most `most` slots."""
        known = len(self.memory.clusters)
        flows = self._make_room(recent, groups, count, most)
        slots = self._hand_down(flows, count, known)
        for group in sorted({group for owner, group in flows if owner != group and 0 <= group < known}):
            if self.memory.clusters[group]["status"] == DORMANT:
                self.wake(group)
        remake(self.memory, recent, groups, slots, known)

    def _make_room(self, recent: Recent, groups: Ints, count: int, most: int) -> Flows:
        """Free a slot for each new group. The smallest ones, if too many, stay where they were."""
        known, flows = len(self.memory.clusters), flows_between(recent.owner, groups, count)
        sizes = Counter[int]()
        for (_, group), size in flows.items():
            sizes[group] += int(size)
        new = [group for group, _ in sizes.most_common() if group >= known]
        if not new:
            return flows
        self.memory, free = with_free_slots(self.memory, len(new), most, sizes)
        for group in new[free:]:
            np.copyto(groups, recent.owner, where=groups == group)
        return flows_between(recent.owner, groups, count) if new[free:] else flows

    def _hand_down(self, flows: Flows, count: int, known: int) -> Ints:
        """Give each new group an id and a slot, and free those that were joined. Returns slots by group."""
        ids, slots = self.memory.clusters["id"], np.arange(count)
        kept = {group: int(ids[group]) for _, group in flows if 0 <= group < known}
        given, events = self.lineage.hand_down(by_id(flows, ids), self.row, kept=kept)
        self.events += events
        heirs = {owner: group for owner, group in sorted(flows) if min(owner, group) >= 0}
        for slot in sorted(heirs.keys() - kept.keys()):
            release(self.memory, slot, heirs[slot] if heirs[slot] < known else NO_OWNER, False)
        for group in sorted(given.keys() - kept.keys()):
            slots[group] = self._found(given[group])
        return slots

    def _found(self, cluster_id: int) -> int:
        clusters = self.memory.clusters
        slot: int = clusters["status"].tolist().index(FREE)
        clusters[slot] = 0
        self.memory.levels[:, :, len(self.memory.origin) + slot] = 0.0
        cluster = clusters[slot]
        cluster["id"], cluster["status"], cluster["born"] = cluster_id, LIVE, self.seen
        cluster["commonness"] = cluster["patience"] = 1.0
        cluster["independence"] = not self.wandering
        return slot
