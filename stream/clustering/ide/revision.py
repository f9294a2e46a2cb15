"""The life of the summaries: made to match a search's groups, retired, woken and merged."""

import numpy as np

from stream.arrays import Floats, Ints, indices
from stream.clustering.ide.memory import (
    AGE,
    CENTRE,
    DORMANT,
    FREE,
    LIVE,
    NO_OWNER,
    VARIANCE,
    VELOCITY,
    Memory,
)
from stream.clustering.ide.recent import Recent, independence, straighten
from stream.clustering.ide.regrouping import is_young
from stream.clustering.ide.states import next_reunion
from stream.clustering.ide.summaries import FASTEST, LONG_RUN, SLOWEST
from stream.clustering.lineage import Lineage
from stream.clustering.search.borders import LEAST_SIZE, WITNESSES
from stream.events import Event

REWRITE = 0.1  # share of its recent records that a cluster must gain or lose for its summary to be remade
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
            mass = clusters["count"][gone] * min(1.0, LONG_RUN / clusters["count"][heir])
            self._blend(heir, mass, memory.vectors[gone, CENTRE], memory.vectors[gone, VARIANCE])
            if clusters[heir]["status"] == DORMANT:
                self.wake(heir)
            clusters[heir]["weight"] += clusters[gone]["weight"]
            self._release(gone, heir)
            ids = clusters["id"][[gone, heir]].tolist()
            self.events.append(self.lineage.event("merged", self.row, *ids))
            slot, other = next_reunion(memory, slot + 1)

    def adopt(self, recent: Recent, groups: Ints, steps: Floats) -> None:
        """Make the summaries those of `groups`. Each group beyond the known clusters needs a free slot.

        `steps` has, for each known cluster, the motion that was taken out of its records.
        """
        clusters, owner, known = self.memory.clusters, recent.owner, len(steps)
        count = max(int(groups.max()) + 1, known)
        size, independent = independence(recent.points, groups, count)
        own_steps = (
            np.zeros((count, steps.shape[1])) if self.wandering else straighten(recent.points, groups, count)
        )
        moved = groups != owner
        found = recent.in_user_units(groups, count)
        gained = recent.in_user_units(np.where(moved, groups, -1), count)
        held = np.bincount(owner + 1, minlength=count + 1)[1:]
        lost = held - size + gained.count
        slots = self._hand_down(owner, groups, size, held, known)

        for group in indices((size > 0) & (gained.count + lost > 0)).tolist():
            slot, shrank = slots[group], lost[group] > REWRITE * held[group]
            cluster = clusters[slot]
            if cluster["status"] == DORMANT:
                self.wake(slot)
            if self.wandering:
                outdated = shrank and is_young(self.memory, slot, held[group])
            else:
                outdated = shrank or gained.count[group] > REWRITE * size[group]
            if group >= known or (outdated and size[group] >= LEAST_SIZE):
                self._rewrite(slot, size[group], found.mean[group], found.variance[group])
                parent = owner[groups == group].max()
                inherited = steps[parent] * held[parent] / size[group] if parent >= 0 else 0.0
                self._set_motion(slot, (own_steps[group] + inherited) * recent.unit)
                if size[group] >= WITNESSES:
                    cluster["independence"] = independent[group]
            elif gained.count[group]:
                self._blend(slot, gained.count[group], gained.mean[group], gained.variance[group])
            if gained.count[group]:
                cluster["last"] = self.seen
        self.memory.owners[recent.places[moved]] = slots[groups[moved]]

    def _hand_down(self, owner: Ints, groups: Ints, size: Floats, held: Ints, known: int) -> Ints:
        """Give each new group an id and a slot, and free those that were joined. Returns slots by group."""
        clusters, slots = self.memory.clusters, np.append(np.arange(len(size)), NO_OWNER)
        present = indices(size)
        if not size[known:].any() and not held[size == 0].any():
            return slots
        numbers = np.append(np.cumsum(size > 0) - 1, -1)
        kept = {number: int(clusters[slot]["id"]) for number, slot in enumerate(present) if slot < known}
        previous = np.append(clusters["id"], -1)[owner]
        ids, events = self.lineage.hand_down(previous, numbers[groups], self.row, kept=kept)
        self.events += events
        for slot in indices((held > 0) & (size == 0)).tolist():
            if (heir := int(groups[owner == slot].max())) >= 0:
                self._release(slot, heir if heir < known else NO_OWNER)
        for group in present[len(kept) :].tolist():
            slots[group] = slot = int((clusters["status"] == FREE).argmax())
            clusters[slot] = 0
            self.memory.levels[:, :, len(self.memory.scale) + slot] = 0.0
            cluster = clusters[slot]
            cluster["id"], cluster["status"], cluster["born"] = ids[numbers[group]], LIVE, self.seen
            cluster["commonness"] = 1.0
            cluster["patience"], cluster["rate"], cluster["independence"] = 1.0, SLOWEST, not self.wandering
        return slots

    def _release(self, slot: int, heir: int) -> None:
        self.memory.clusters[slot]["status"] = FREE
        self.memory.owners[self.memory.owners == slot] = heir
        self._forget_share(slot)
        if heir >= 0:
            self._forget_share(heir)

    def _forget_share(self, slot: int) -> None:
        """A share that moved because a border was redrawn is no drift."""
        self.memory.levels[:, AGE, len(self.memory.scale) + slot] = -1

    def _rewrite(self, slot: int, count: float, mean: Floats, variance: Floats) -> None:
        cluster, vectors = self.memory.clusters[slot], self.memory.vectors[slot]
        vectors[CENTRE], vectors[VARIANCE] = mean, variance
        cluster["count"], cluster["weight"], cluster["searched"], cluster["pending"] = count, count, 0.0, 0
        self._forget_share(slot)

    def _set_motion(self, slot: int, step: Floats) -> None:
        """Start a travelling cluster at speed, before it can lose its records to a neighbour."""
        vectors = self.memory.vectors[slot]
        vectors[VELOCITY] = step
        speed = np.sqrt((step**2 / np.where(step != 0, vectors[VARIANCE] + step**2, 1.0)).sum())
        self.memory.clusters[slot]["rate"] = min(max(speed, SLOWEST), FASTEST)

    def _blend(self, slot: int, count: float, mean: Floats, variance: Floats) -> None:
        """Add records to a summary, as BETULA does."""
        cluster, vectors = self.memory.clusters[slot], self.memory.vectors[slot]
        share = count / (count + min(cluster["count"], 1 / cluster["rate"]))
        gap = mean - vectors[CENTRE]
        vectors[CENTRE] += share * gap
        vectors[VARIANCE] += share * (variance - vectors[VARIANCE] + (1 - share) * gap**2)
        cluster["count"] += count
