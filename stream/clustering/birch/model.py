"""Incremental BIRCH: a CF-tree that fades, and macro-clusters of its leaves with lasting ids."""

from __future__ import annotations

import math
import time
from typing import Annotated

import numpy as np
from msgspec import Meta

from stream.arrays import Flags, Floats, Ints
from stream.clustering.base import WARM_UP, Assignments, Clusterer
from stream.clustering.birch import grouping, loop
from stream.clustering.birch.dormant import Dormant
from stream.clustering.birch.grouping import Leaves
from stream.clustering.birch.macro import Clusters, claim_strays
from stream.clustering.birch.rebuild import FADED, rebuild
from stream.clustering.birch.tree import MEAN, NONE, VARIANCE, Tree
from stream.clustering.lineage import Lineage
from stream.features.frame import UNIT, new_frame, to_raw
from stream.features.scaling import new_scale
from stream.kernels import random_state
from stream.model import Parameters, Setup
from stream.snapshot import ClusterView, Snapshot
from stream.state import State

SEARCH_GROWTH, LONGEST_WAIT = 4, 65_536  # all clusters are searched each time the stream has grown this much
SEARCH_PRICE, SAVINGS = 1, 64


class BirchParameters(Parameters, frozen=True):
    """`max_leaves` bounds the tree. `n_clusters` fixes k, which the search otherwise finds.

    A record's weight halves every `half_life` records; 0 switches fading off. With `trim`, leaves far
    from every cluster belong to none.
    """

    max_leaves: Annotated[int, Meta(ge=8, le=1_000_000)] = 1000
    n_clusters: Annotated[int, Meta(ge=1, le=256)] | None = None
    half_life: Annotated[float, Meta(ge=0, le=1e18)] = 2000.0
    trim: bool = True

    def __post_init__(self) -> None:
        if 0 < self.half_life < 500:
            raise ValueError("half_life is 0 (no fading) or at least 500 records")
        if (self.n_clusters or 1) > self.max_leaves // 2:
            raise ValueError("max_leaves must be at least twice n_clusters")


class BirchModel(Clusterer):
    """A record gets its leaf's cluster or, if it fits no leaf, the cluster with the nearest centre."""

    name = "birch"
    parameter_type = BirchParameters

    def __init__(self, parameters: BirchParameters, setup: Setup) -> None:
        super().__init__(parameters, setup)
        self.parameters, dims = parameters, len(setup.features)
        self._heads = np.zeros(1, loop.HEAD)
        head = self._head = self._heads[0]
        head["separately"], head["max_leaves"] = setup.scale, parameters.max_leaves
        head["fading"] = math.log(2) / parameters.half_life if parameters.half_life else 0.0
        self._scale, self._frame = new_scale(dims), new_frame(dims)
        self._tree = Tree.empty(dims)
        self._clusters = Clusters.empty(0, self._tree)
        self._probe = np.zeros((loop.PRESENT + 1, self._tree.moments.shape[2]), np.float32)
        self._probe[loop.PRESENT] = 1.0
        self._held: Floats | None = np.empty((0, dims))  # the warm-up's records, until it ends
        self._lineage, self._dormant = Lineage(self.name), Dormant(dims)
        self._rng = random_state(setup.seed)
        self._last_row = self._searches = self._rebuilds = 0
        self._search_seconds = 0.0

    def assign(self, x: Floats, rows: Ints, learn: bool, out: Assignments) -> None:
        start = 0 if self._held is None else self._warm_up(x, rows, learn, out)
        while True:
            last = loop.run(
                self._heads,
                self._scale,
                self._frame,
                self._tree,
                self._clusters,
                self._probe,
                x,
                start,
                learn,
                *out,
            )
            if last < 0:
                break
            self._attend(int(rows[last]))
            start = last + 1
        if learn and len(rows):
            self._last_row = rows.item(-1)

    def settle(self) -> None:
        if self._held is None:
            self._search(self._last_row, loop.SEARCH)
        elif len(self._held):
            self._open(self._held, self._last_row)

    def _warm_up(self, x: Floats, rows: Ints, learn: bool, out: Assignments) -> int:
        assert self._held is not None
        count = min(len(x), WARM_UP - len(self._held)) if learn else len(x)
        out.cluster[:count], out.score[:count], out.outlier[:count] = -1, 0.0, False
        if learn:
            self._held = np.vstack([self._held, x[:count]])
            if len(self._held) == WARM_UP:
                self._open(self._held, int(rows[count - 1]))
        return count

    def _open(self, held: Floats, row: int) -> None:
        self._held = None
        loop.learn_units(self._heads, self._scale, self._frame, held)
        self.assign(held, np.full(len(held), row), True, Assignments.empty(len(held)))
        self._search(row, loop.SEARCH)

    def _attend(self, row: int) -> None:
        due, self._head["due"] = int(self._head["due"]), 0
        if due & loop.RETIREMENT and self._retire(row) and self.parameters.n_clusters:
            due |= loop.SEARCH
        if due & loop.PRUNING or self._tree.head["leaves"][0] == self.parameters.max_leaves:
            self._tree = rebuild(self._tree, self.parameters.max_leaves)
            self._rebuilds += 1
        self._tree = self._tree.with_room(self.parameters.max_leaves)
        if due & (loop.STRAYS | loop.REVIEW | loop.SEARCH):
            self._search(row, due)

    def _retire(self, row: int) -> bool:
        """Retire the clusters without a pulse, but never the last, and let their leaves fade at once."""
        table, leaves = self._clusters.table, self._tree.used().leaves
        stays = table["pulse"] >= loop.LEAST_PULSE
        stays[table["pulse"].argmax()] = True
        self._bury(np.flatnonzero(~stays), row)
        leaves["weight"][np.append(~stays, False)[leaves["cluster"]]] = FADED / 2
        leaves["cluster"] = np.append(np.where(stays, stays.cumsum() - 1, NONE), NONE)[leaves["cluster"]]
        self._clusters = Clusters(table[stays], self._clusters.moments[stays])
        return not stays.all()

    def _bury(self, which: Ints, row: int) -> None:
        self._dormant.add(self._clusters, which, self._frame)
        for cluster in self._clusters.table["id"][which].tolist():
            self.events.append(self._lineage.event("retired", row, cluster))

    def _search(self, row: int, due: int) -> None:
        began, head, tree = time.perf_counter(), self._head, self._tree.used()
        claim_strays(self._tree, self._clusters, self._probe[loop.PRESENT], False)
        # Strays from before the present run of outliers are background noise.
        is_news = tree.leaves["visited"] >= (head["evidence_since"] if self.parameters.trim else 0)
        pool = np.flatnonzero(((tree.leaves["cluster"] != NONE) | is_news) & (tree.leaves["weight"] >= FADED))
        if len(pool):
            moments = tree.moments[pool][:, :, : len(self._scale)].copy()
            leaves = Leaves(
                tree.leaves["weight"][pool], moments, tree.leaves["cluster"][pool].astype(np.int64)
            )
            suspects = loop.for_review(self._clusters.table) | bool(due & loop.SEARCH)
            groups = np.full(len(tree.leaves), NONE)
            groups[pool] = self._group(leaves, suspects)
            if groups.max() != NONE:
                self._adopt(groups, self._clusters.table["id"][~suspects], row)
        seen = int(head["seen"])
        if due & loop.SEARCH:
            head["next_search"] = min(SEARCH_GROWTH * seen, seen + LONGEST_WAIT)
        head["evidence"], head["evidence_since"] = 0.0, seen
        head["next_upkeep"] = seen + loop.SHORTEST_PERIOD
        self._searches += 1
        self._search_seconds += time.perf_counter() - began

    def _group(self, leaves: Leaves, suspects: Flags) -> Ints:
        """Each leaf's group, or NONE."""
        if self.parameters.n_clusters or not len(suspects):
            return grouping.partition(leaves, self.parameters.n_clusters, self._rng)
        return grouping.revise(leaves, suspects, self._rng)

    def _adopt(self, groups: Ints, unsearched: Ints, row: int) -> None:
        """Make the groups of leaves the clusters, with the ids that they inherit."""
        old, leaves = self._clusters, self._tree.used().leaves
        owners = leaves["cluster"].copy()
        is_used = np.bincount(groups + 1)[1:] > 0
        groups = np.append(is_used.cumsum() - 1, NONE)[groups]
        leaves["cluster"] = groups
        new = Clusters.empty(int(is_used.sum()), self._tree)
        claim_strays(self._tree, new, self._probe[loop.PRESENT], not self.parameters.trim)

        previous = np.append(old.table["id"], NONE)[owners]
        returning = self._dormant.resembling(new, np.arange(len(new.table)), self._frame)
        ids, events = self._lineage.hand_down(previous, groups, row, leaves["weight"].copy(), returning)
        self.events.extend(events)
        for event in events:
            if event.type == "revived" and event.cluster is not None:
                self._dormant.forget(event.cluster)
        accounted = {*ids, *(event.cluster for event in events)}
        old_ids = old.table["id"].tolist()
        if gone := [index for index, cluster in enumerate(old_ids) if cluster not in accounted]:
            self._bury(np.array(gone), row)

        table = new.table
        table["id"] = ids
        table["pulse"] = table["searched_weight"] = table["weight"]
        table["searched_square"] = table["square"]
        for index, cluster in enumerate(ids):
            if cluster in old_ids:
                before = old.table[old_ids.index(cluster)]
                table["pulse"][index] = before["pulse"] + max(table["weight"][index] - before["weight"], 0.0)
                if cluster in unsearched:
                    table["searched_weight"][index] = before["searched_weight"]
                    table["searched_square"][index] = before["searched_square"]
        self._clusters = new

    @property
    def next_id(self) -> int:
        return self._lineage.next_id

    def skip_ids(self, next_id: int) -> None:
        self._lineage.next_id = max(self._lineage.next_id, next_id)

    def leaves(self) -> tuple[Floats, Floats, Floats]:
        """The leaves' weights, and their means and variances in the user's units."""
        tree = self._tree.used()
        variances = tree.moments[:, VARIANCE, : len(self._scale)] * np.square(self._frame[UNIT])
        return tree.leaves["weight"].copy(), to_raw(self._frame, tree.moments[:, MEAN]), variances

    def snapshot(self) -> Snapshot:
        (table, moments), units = self._clusters, self._frame[UNIT].copy()
        variances, total = moments[:, VARIANCE, : len(units)].astype(float), table["weight"].sum()
        columns = table["id"], table["weight"], table["weight"] / (total or 1.0), variances.sum(axis=1) ** 0.5
        vectors = to_raw(self._frame, moments[:, MEAN]), np.sqrt(variances) * units
        clusters = map(ClusterView, *(column.tolist() for column in columns), *vectors)
        return Snapshot(
            self.setup.features,
            units,
            tuple(sorted(clusters, key=lambda cluster: cluster.id)),
            {"leaves": float(self._tree.head["leaves"][0])},
            {"searches": self._searches, "search_seconds": self._search_seconds, "rebuilds": self._rebuilds},
        )

    def get_state(self) -> State:
        return {
            "head": self._heads,
            "scale": self._scale,
            "frame": self._frame,
            "tree": self._tree.used()._asdict(),
            "clusters": self._clusters._asdict(),
            "held": self._held,
            "dormant": self._dormant.get_state(),
            "rng": self._rng,
            "counts": [self.next_id, self._last_row, self._searches, self._rebuilds],
        }

    def set_state(self, state: State) -> None:
        self._heads[:], self._scale[:], self._frame[:] = state["head"], state["scale"], state["frame"]
        self._rng[:], self._held = state["rng"], state["held"]
        if self._held is None:
            tree = Tree(*(state["tree"][name].copy() for name in Tree._fields))
            self._tree = tree.with_room(self.parameters.max_leaves)
        self._clusters = Clusters(*(state["clusters"][name].copy() for name in Clusters._fields))
        self._dormant.set_state(state["dormant"])
        self._lineage.next_id, self._last_row, self._searches, self._rebuilds = state["counts"]
