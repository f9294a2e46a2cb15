"""The ids of the new components' clusters, and the births, splits and merges that follow."""

import math
from collections import defaultdict

import numpy as np

from idestream_core.arrays import Flags, Ints, indices
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import hot_kernel
from idestream_core.models.clustering.ide.mixture import (
    CENTRE,
    DORMANT,
    FREE,
    LIVE,
    Mixture,
    squared_distance,
)
from idestream_core.models.clustering.ide.window import Window
from idestream_core.models.clustering.lineage import Flows, Lineage, successors
from idestream_core.models.events import Event

COMPONENTS = 4  # for each cluster allowed; beyond that, dormant ones are forgotten


@direct
@hot_kernel
def nearest(mixture: Mixture, slots: Ints, others: Ints) -> tuple[int, float]:
    """Which of `others` is nearest to one of `slots`, and how far: the geometric mean of the two views."""
    table, best, least, numbers = mixture.table, -1, np.inf, mixture.vectors.shape[2]
    for k in slots:
        for other in others:
            chance, gap = numbers / table[k].fitted + numbers / table[other].fitted, 1.0
            for viewer, viewed in ((k, other), (other, k)):
                square = (
                    squared_distance(
                        mixture.vectors[viewer], table[viewer].factors, mixture.vectors[viewed, CENTRE]
                    )
                    - chance
                )
                for j in range(mixture.surprises.shape[1]):
                    for code in range(mixture.surprises.shape[2]):
                        own = mixture.surprises[viewed, j, code]
                        square += math.exp(-0.5 * own) * (mixture.surprises[viewer, j, code] - own)
                gap *= math.sqrt(math.sqrt(max(square, 1.0)))
            if best < 0 or gap < least:
                best, least = other, gap
    return best, least


class Naming:
    """One change to the components. Until it ends, a group that continues no cluster is -2 - group."""

    def __init__(self, mixture: Mixture) -> None:
        self.mixture, self.status, self.clusters = mixture, mixture.table["status"], mixture.table["cluster"]
        self.successors: dict[int, int] = {}  # where each cluster has lost components to

    def totals(self, among: Flags) -> dict[int, float]:
        totals = defaultdict[int, float](float)
        for cluster, total in zip(
            self.clusters[among].tolist(), self.mixture.table["total"][among].tolist(), strict=True
        ):
            totals[cluster] += total
        return totals

    def continue_clusters(
        self, slots: Ints, groups: Ints, flows: Flows, replaced: Ints, overlap: float, is_review: bool
    ) -> None:
        """Name the new components as their records flowed, and free the ones that they replace.

        A new component may coincide with one that was not searched. Then the younger joins the older. A
        review's word on a split stands. Another search may have missed what lay between the parts, so they
        must lie further apart.
        """
        is_old = self.status != FREE
        is_old[slots] = False
        totals = self.totals(is_old)
        ids = Lineage.continuations(flows, totals)
        self.clusters[slots] = [ids.get(group, -2 - group) for group in groups.tolist()]
        lost = set(self.clusters[replaced].tolist())
        self.successors = {
            old: ids.get(group, -2 - group) for old, group in successors(flows).items() if old in lost
        }
        self.status[replaced], is_old[replaced] = FREE, False
        for slot in slots[:, None] if is_old.any() else ():
            own = int(self.clusters[slot[0]])
            other, gap = nearest(self.mixture, slot, indices(is_old & (self.clusters != own)))
            if other < 0:
                continue
            its = int(self.clusters[other])
            is_part = own < 0 and flows.get((its, -2 - own), 0) > flows.get((-1, -2 - own), 0)
            if gap < overlap and (totals[its] < totals[own] or (is_part and is_review)):
                self._move(np.array([other]), its, own)
            elif gap < overlap * (2 if is_part and not is_review else 1):
                self._move(slots[self.clusters[slots] == own], own, its)

    def limit(self, most: int, window: Window) -> None:
        """Join the smallest live clusters to their neighbours, and forget the longest dormant components."""
        table = self.mixture.table
        if np.count_nonzero(self.status) <= most:
            return
        is_live = self.status == LIVE
        while len(totals := self.totals(is_live)) > most:
            smallest = min(totals, key=totals.__getitem__)
            own = (self.clusters == smallest) & (self.status != FREE)
            other, _ = nearest(self.mixture, indices(own), indices(is_live & ~own))
            self._move(indices(own), smallest, int(self.clusters[other]))
        while len(dormant := indices(self.status == DORMANT)):
            in_use = self.clusters[self.status != FREE].tolist()
            if len(set(in_use)) <= most and len(in_use) <= COMPONENTS * most:
                break
            oldest = dormant[table["last"][dormant].argmin()]
            self.status[oldest], table["weight"][oldest] = FREE, 0.0
            window.entries["component"][window.entries["component"] == oldest] = -1

    def conclude(self, lineage: Lineage, flows: Flows, row: int) -> list[Event]:
        """Issue the new ids. A cluster that has no live component left has merged into its successor."""
        in_use, events = self.status != FREE, []
        self.mixture.table["weight"][~in_use] = 0.0
        for name in sorted(set(self.clusters[in_use & (self.clusters < 0)].tolist()), reverse=True):
            events.append(lineage.issue(flows, -2 - name, row))
            self._move(indices(self.clusters == name), name, lineage.next_id - 1)
        live, known = set(self.clusters[self.status == LIVE].tolist()), set(self.clusters[in_use].tolist())
        for old, successor in sorted(self.successors.items()):
            if old >= 0 and old not in live and old != successor and successor in known:
                self.clusters[self.clusters == old] = successor
                known.discard(old)
                events.append(lineage.event("merged", row, old, successor))
        return events

    def _move(self, slots: Ints, old: int, new: int) -> None:
        self.clusters[slots] = new
        self.successors = {each: new if heir == old else heir for each, heir in self.successors.items()} | {
            old: new
        }
