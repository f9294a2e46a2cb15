"""The search as IDE-Stream uses it: inside the clusters in doubt, and among the buffer's misfits."""

import numpy as np

from stream.arrays import Flags, Ints, indices
from stream.clustering.ide.entropy import MISFIT
from stream.clustering.ide.memory import CENTRE, FREE, PRECISION, STRANGER, Memory
from stream.clustering.ide.recent import Recent
from stream.clustering.ide.states import known_state, rules_inside
from stream.clustering.search import Search
from stream.clustering.search.borders import LEAST_SIZE

ABSENT = 0.2  # share of its usual records below which a cluster has gone since the misfits began


class Regrouping:
    """`groups` gives each recent record a slot, a number from `slots` on for a new group, or -1."""

    def __init__(self, memory: Memory, recent: Recent, search: Search) -> None:
        self.memory, self.recent, self.search = memory, recent, search
        self.wandering = bool(memory.clock[0]["wandering"])
        self.groups = recent.owner.copy()
        self.slots = self.count = len(memory.clusters)

    def regroup(self, suspects: Ints, since: int) -> Ints:
        """Search inside `suspects`, then among the misfits from record `since` on."""
        for slot in suspects.tolist():
            self._search_inside(slot)
        first_newcomer = self.count
        misfits = since + indices(self.recent.owner[since:] < 0)
        if len(misfits) >= LEAST_SIZE:
            parts = self._split(misfits, None)
            self._add(parts if self.wandering else [self.search.core(part) for part in parts])
            self.search.dissolve_haze(self.groups, first_newcomer, since)
        if not self.wandering:
            self._check_borders(first_newcomer, self._place_returns(first_newcomer))
        elif self.count > self.slots:
            self._place_states()
        return self.groups

    def _split(self, members: Ints, slot: int | None) -> list[Ints]:
        if self.wandering:
            self.search.wandering = rules_inside(self.memory, slot)
        return self.search.split(members)

    def _add(self, parts: list[Ints]) -> None:
        for members in parts:
            self.groups[members] = self.count
            self.count += 1

    def _search_inside(self, slot: int) -> None:
        members = indices(self.recent.owner == slot)
        if len(members) < 2 * LEAST_SIZE or len(parts := self._split(members, slot)) < 2:
            return
        self.groups[members] = -1
        first = self.count
        self._add(parts)
        # The id stays with the part that the cluster has stood for.
        centres, summary = self.recent.in_user_units(self.groups, self.count).mean, self.memory.vectors[slot]
        heir = ((centres[first:] - summary[CENTRE]) ** 2 * summary[PRECISION]).sum(axis=1).argmin()
        self.groups[parts[heir]] = slot

    def _place_states(self) -> None:
        """Hand each new group to the known state that it is, if there is one."""
        owner, found = self.recent.owner, self.recent.in_user_units(self.groups, self.count)
        for group in self.slots + indices(found.count[self.slots :]):
            members = self.groups == group
            parent = int(owner[members.argmax()])
            if parent >= 0 and not is_young(self.memory, parent, int((owner == parent).sum())):
                parent = -1
            if (slot := known_state(self.memory, found.mean[group], parent)) >= 0:
                self.groups[members] = slot

    def _place_returns(self, first_newcomer: int) -> Flags:
        """Hand new groups to the absent clusters that they fit. Returns which groups are absent ones."""
        clusters, vectors, owner = self.memory.clusters, self.memory.vectors, self.recent.owner
        absent = np.zeros(self.count + 1, np.bool_)
        newcomers = indices(self.groups >= first_newcomer)
        if not len(newcomers):
            return absent
        start = newcomers[len(newcomers) // 4]
        before = np.bincount(owner[:start] + 1, minlength=self.slots + 1)[1:]
        after = np.bincount(owner[start:] + 1, minlength=self.slots + 1)[1:]
        absent[: self.slots] = after * start <= ABSENT * before * (len(owner) - start)
        slots = indices(absent[: self.slots] & (clusters["status"] != FREE))
        if len(slots):
            size, mean, variance = self.recent.in_user_units(self.groups, self.count)
            for group in first_newcomer + indices(size[first_newcomer:]):
                squares = (mean[group] - vectors[slots, CENTRE]) ** 2 + variance[group]
                reach = np.sqrt((squares * vectors[slots, PRECISION]).sum(axis=1))
                score = (reach - clusters["reach"][slots]) * clusters["strictness"][slots]
                if score.min() < MISFIT:
                    self.groups[self.groups == group] = slots[score.argmin()]
        return absent

    def _check_borders(self, first_newcomer: int, absent: Flags) -> None:
        """Join the groups that no dip parts. A cluster that has gone can take in nothing."""
        groups, hidden = self.groups, absent[self.groups]
        joined = np.where(hidden, -1, groups)
        self.search.consolidate(joined, first_newcomer)
        strangers = self.memory.owners[self.recent.places] == STRANGER
        joined[strangers & (joined < first_newcomer)] = -1
        np.copyto(groups, joined, where=~hidden)


def is_young(memory: Memory, slot: int, recent_records: int) -> bool:
    """Whether a cluster's summary is mostly made of its recent records."""
    return bool(memory.clusters[slot]["count"] < 2 * recent_records)
