"""The ids of the new components' clusters, and the births, splits and merges that follow."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from idestream_core.arrays import Floats, Ints
from idestream_core.jit.direct import direct
from idestream_core.jit.kernels import kernel
from idestream_core.models.clustering.ide.mixture import DORMANT, FREE, LIVE, Mixture, gap_between
from idestream_core.models.clustering.ide.window import Window
from idestream_core.models.clustering.lineage import Flows, Lineage, successors
from idestream_core.models.events import Event

COMPONENTS = 4  # for each cluster allowed; beyond that, dormant ones are forgotten


@direct
@kernel
def _gaps(mixture: Mixture, slots: Ints, others: Ints) -> Floats:
    gaps = np.empty((len(slots), len(others)))
    for i in range(len(slots)):
        for j in range(len(others)):
            gaps[i, j] = gap_between(mixture, slots[i], others[j])
    return gaps


class Naming:
    """One change to the components. Until it ends, a group that continues no cluster is -2 - group.

    It works on lists, since numpy's overhead would be most of a small search.
    """

    def __init__(self, mixture: Mixture) -> None:
        self.mixture = mixture
        self.status: list[int] = mixture.table["status"].tolist()
        self.clusters: list[int] = mixture.table["cluster"].tolist()
        self.successors: dict[int, int] = {}  # where each cluster has lost components to

    def _totals(self, slots: Iterable[int]) -> dict[int, float]:
        totals, records = defaultdict[int, float](float), self.mixture.table["total"].tolist()
        for slot in slots:
            totals[self.clusters[slot]] += records[slot]
        return totals

    def _slots(self, status: int) -> list[int]:
        return [slot for slot, its in enumerate(self.status) if its == status]

    def _members(self, cluster: int) -> list[int]:
        return [
            slot for slot, its in enumerate(self.clusters) if its == cluster and self.status[slot] != FREE
        ]

    def _in_use(self) -> list[int]:
        """The cluster of each component."""
        return [cluster for cluster, status in zip(self.clusters, self.status, strict=True) if status != FREE]

    def continue_clusters(
        self,
        slots: Ints,
        groups: list[int],
        flows: Flows,
        replaced: list[int],
        overlap: float,
        is_review: bool,
    ) -> None:
        """Name the new components as their records flowed, and free the ones that they replace.

        A new component may coincide with one that was not searched. Then the younger joins the older. A
        review's word on a split stands. Another search may have missed what lay between the parts, so they
        must lie further apart.
        """
        clusters, new = self.clusters, slots.tolist()
        olds = [slot for slot, status in enumerate(self.status) if status != FREE and slot not in new]
        totals = self._totals(olds)
        ids = Lineage.continuations(flows, totals)
        for slot, group in zip(new, groups, strict=True):
            clusters[slot] = ids.get(group, -2 - group)
        lost = {clusters[slot] for slot in replaced}
        self.successors = {
            old: ids.get(group, -2 - group) for old, group in successors(flows).items() if old in lost
        }
        for slot in replaced:
            self.status[slot] = FREE
        olds = [slot for slot in olds if self.status[slot] != FREE]
        for slot, gaps in zip(
            new, _gaps(self.mixture, slots, np.array(olds, np.int64)).tolist(), strict=True
        ):
            own = clusters[slot]
            near = [
                (gap, old)
                for gap, old in zip(gaps, olds, strict=True)
                if gap < 2 * overlap and clusters[old] != own
            ]
            if not near:
                continue
            gap, other = min(near)
            its = clusters[other]
            is_part = own < 0 and flows.get((its, -2 - own), 0) > flows.get((-1, -2 - own), 0)
            if gap < overlap and (totals[its] < totals[own] or (is_part and is_review)):
                self._move([other], its, own)
            elif gap < overlap or (is_part and not is_review):
                self._move([each for each in new if clusters[each] == own], own, its)

    def limit(self, most: int, window: Window) -> None:
        """Join the smallest live clusters to their neighbours, and forget the longest dormant components."""
        if len(self.status) <= most:
            return
        while len(totals := self._totals(live := self._slots(LIVE))) > most:
            smallest = min(totals, key=totals.__getitem__)
            own, others = self._members(smallest), [slot for slot in live if self.clusters[slot] != smallest]
            nearest = _gaps(self.mixture, np.array(own), np.array(others)).min(axis=0).argmin()
            self._move(own, smallest, self.clusters[others[nearest]])
        while len(set(in_use := self._in_use())) > most or len(in_use) > COMPONENTS * most:
            if not (dormant := self._slots(DORMANT)):
                break
            oldest = dormant[self.mixture.table["last"][dormant].argmin()]
            self.status[oldest] = FREE
            window.entries["component"][window.entries["component"] == oldest] = -1

    def conclude(self, lineage: Lineage, flows: Flows, row: int) -> list[Event]:
        """Issue the new ids. A cluster that has no live component left has merged into its successor."""
        events = []
        for name in sorted({cluster for cluster in self._in_use() if cluster < 0}, reverse=True):
            events.append(lineage.issue(flows, -2 - name, row))
            self._move(self._members(name), name, lineage.next_id - 1)
        live, known = {self.clusters[slot] for slot in self._slots(LIVE)}, set(self._in_use())
        for old, successor in sorted(self.successors.items()):
            if old >= 0 and old not in live and old != successor and successor in known:
                self._rename(self._members(old), successor)
                known.discard(old)
                events.append(lineage.event("merged", row, old, successor))
        self.mixture.table["status"], self.mixture.table["cluster"] = self.status, self.clusters
        return events

    def _rename(self, slots: list[int], cluster: int) -> None:
        for slot in slots:
            self.clusters[slot] = cluster

    def _move(self, slots: list[int], old: int, new: int) -> None:
        self._rename(slots, new)
        self.successors = {each: new if heir == old else heir for each, heir in self.successors.items()}
        self.successors[old] = new
