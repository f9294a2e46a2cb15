"""The live macro-clusters and their ids, through searches, retirement and return."""

from collections import deque

import numpy as np

from idestream_core.arrays import Flags, Ints
from idestream_core.data.state import State
from idestream_core.jit.kernels import hot_kernel
from idestream_core.models.clustering.birch.dormant import Dormant
from idestream_core.models.clustering.birch.macro import LEAST_PULSE, Clusters, tidy
from idestream_core.models.clustering.birch.rebuild import FADED
from idestream_core.models.clustering.birch.tree import NONE, Records, Tree
from idestream_core.models.clustering.frame import Frame
from idestream_core.models.clustering.lineage import Lineage, by_id, flows_between
from idestream_core.models.events import Event

SPLIT_SHRINK = 0.8  # a cluster whose mean squared radius a search cut further than this is a new shape


class Roster:
    def __init__(self, model: str, tree: Tree, frame: Frame, events: deque[Event]) -> None:
        self.live = Clusters.empty(0, tree)
        self.lineage = Lineage(model)
        self._dormant = Dormant(frame)
        self._events = events

    def retire(self, tree: Tree, row: int) -> None:
        """Retire the clusters without a pulse, but never the last, and let their leaves fade at once."""
        pulses = self.live.table["pulse"].tolist()
        strongest = pulses.index(max(pulses))
        stays = [index for index, pulse in enumerate(pulses) if pulse >= LEAST_PULSE or index == strongest]
        self._bury(set(range(len(pulses))).difference(stays), row)
        leaves = tree.used().leaves
        _renumber(leaves, leaves["cluster"].copy(), _places(stays, len(pulses)))
        self.live = Clusters(self.live.table.take(stays), self.live.moments.take(stays, axis=0))

    def adopt(self, tree: Tree, groups: Ints, searched: Flags, trim: bool, row: int) -> None:
        """Make the groups of leaves the clusters. `searched` marks the old ones that were looked into."""
        old, leaves = self.live.table, tree.used().leaves
        previous = leaves["cluster"].copy()
        if groups.tobytes() == previous.tobytes():
            _carry_over(old.copy(), searched, old, old["id"].copy())
            return
        count = int(groups.max()) + 1
        flows = flows_between(previous, groups, count, leaves["weight"])
        used = sorted({group for _, group in flows if group >= 0})
        _renumber(leaves, groups, _places(used, count))
        new = Clusters.empty(len(used), tree)
        tidy(tree, new, trim)

        returning = {used[index]: cluster for index, cluster in self._dormant.resembling(new).items()}
        given, events = self.lineage.hand_down(by_id(flows, old["id"]), row, returning)
        ids = list(given.values())
        self._events.extend(events)
        self._dormant.forget(ids)
        accounted = {*ids, *(event.cluster for event in events)}
        gone = {index for index, cluster in enumerate(old["id"].tolist()) if cluster not in accounted}
        self._bury(gone, row)
        new.table["id"] = ids
        parents = {
            event.cluster: event.related[0] for event in events if event.type == "split" and event.related
        }
        _carry_over(old, searched, new.table, np.array([parents.get(cluster, cluster) for cluster in ids]))
        self.live = new

    def _bury(self, which: set[int], row: int) -> None:
        for index in sorted(which):
            self._dormant.add(self.live, index)
            self._events.append(self.lineage.event("retired", row, self._dormant.ids[-1]))

    def get_state(self) -> State:
        return self.live._asdict() | {"dormant": self._dormant.get_state(), "next_id": self.lineage.next_id}

    def set_state(self, state: State) -> None:
        self.live = Clusters(state["table"].copy(), state["moments"].copy())
        self._dormant.set_state(state["dormant"])
        self.lineage.next_id = state["next_id"]


def _places(staying: list[int], count: int) -> Ints:
    """For each index below `count`, what it becomes once only `staying` are left, or NONE."""
    places = {index: place for place, index in enumerate(staying)}
    return np.array([places.get(index, -1) for index in range(count)], np.int64)


@hot_kernel
def _renumber(leaves: Records, groups: Ints, places: Ints) -> None:
    """Put each leaf in its group's place. One whose group has none fades at once."""
    for index in range(len(leaves)):
        leaves[index].cluster = NONE if groups[index] == NONE else places[groups[index]]
        if leaves[index].cluster == NONE and groups[index] != NONE:
            leaves[index].weight = FADED / 2


@hot_kernel
def _carry_over(old: Records, searched: Flags, new: Records, parents: Ints) -> None:
    """Hand each cluster's pulse, and what searches have found of it, to the clusters that come of it."""
    for index in range(len(new)):
        cluster = new[index]
        cluster.pulse = cluster.searched_weight = cluster.weight
        cluster.searched_square = cluster.square
        for former in range(len(old)):
            before = old[former]
            if before.id != parents[index]:
                continue
            cluster.searched_weight = before.searched_weight
            if searched[former]:  # the parts of a large cluster are not young, however small
                cluster.searched_weight = max(before.searched_weight, before.weight / 2, cluster.weight)
            if before.id == cluster.id:
                cluster.pulse = before.pulse + max(cluster.weight - before.weight, 0.0)
                is_same_shape = before.searched_square > cluster.square > SPLIT_SHRINK * before.square
                if is_same_shape or not searched[former]:
                    cluster.searched_square = before.searched_square
