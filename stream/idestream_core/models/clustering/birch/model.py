"""Incremental BIRCH: a CF-tree that fades, and macro-clusters of its leaves with lasting ids."""

from __future__ import annotations

import math
import time
from typing import Annotated

import numpy as np
from msgspec import Meta

from idestream_core.arrays import Flags, Floats, Ints
from idestream_core.data.state import State
from idestream_core.jit.kernels import random_state
from idestream_core.models.base import Parameters, Setup
from idestream_core.models.clustering.base import WARM_UP, Assignments, Clusterer
from idestream_core.models.clustering.birch import grouping, loop, timing
from idestream_core.models.clustering.birch.grouping import Leaves
from idestream_core.models.clustering.birch.macro import tidy
from idestream_core.models.clustering.birch.probes import Probes
from idestream_core.models.clustering.birch.rebuild import rebuild
from idestream_core.models.clustering.birch.roster import Roster
from idestream_core.models.clustering.birch.tree import MEAN, NONE, VARIANCE, Tree
from idestream_core.models.clustering.frame import UNIT, new_frame, to_raw
from idestream_core.models.clustering.scaling import new_scale
from idestream_core.models.snapshot import ClusterView, Snapshot

CHURN = 0.25  # new leaves per record, at which a lower threshold would only bring the next rebuild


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
    """A record gets its leaf's cluster or, if it lies outside that cluster's core, the likeliest one."""

    name = "birch"
    parameter_type = BirchParameters

    def __init__(self, parameters: BirchParameters, setup: Setup) -> None:
        super().__init__(parameters, setup)
        self.parameters = parameters
        dims = self._dims = len(setup.features)
        self._heads = np.zeros(1, loop.HEAD)
        head = self._head = self._heads[0]
        head["separately"], head["trim"] = setup.scale, parameters.trim
        head["max_leaves"] = parameters.max_leaves
        head["fading"] = math.log(2) / parameters.half_life if parameters.half_life else 0.0
        self._scale, self._frame = new_scale(dims), new_frame(dims)
        self._tree = Tree.empty(dims, parameters.max_leaves)
        self._roster = Roster(self.name, self._tree, self._frame, self.events)
        self._probes = Probes.empty(self._tree)
        self._held: Floats | None = np.empty((0, dims))  # the warm-up's records, until it ends
        self._rng = random_state(setup.seed)
        self._last_row = self._searches = self._rebuilds = 0
        self._search_seconds = 0.0

    def assign(self, x: Floats, rows: Ints, learn: bool, out: Assignments) -> None:
        start = 0 if self._held is None else self._warm_up(x, rows, learn, out)
        while True:
            learnt = self._heads, self._scale, self._frame, self._tree, self._roster.live, self._probes
            last = loop.run(learnt, x, start, learn, out)
            if last < 0:
                break
            self._attend(int(rows[last]))
            start = last + 1
        if learn and len(rows):
            self._last_row = rows.item(-1)

    def settle(self) -> None:
        if self._held is None:
            self._search(self._last_row, timing.SEARCH)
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
        self._search(row, timing.SEARCH)

    def _attend(self, row: int) -> None:
        due, self._head["due"] = int(self._head["due"]), 0
        if due & timing.RETIREMENT:
            self._roster.retire(self._tree, row)
            due |= timing.GROWN if self.parameters.n_clusters else 0
        if due & timing.PRUNING or self._tree.head["leaves"][0] == self.parameters.max_leaves:
            self._tree = rebuild(self._tree, self.parameters.max_leaves, self._is_churning())
            self._rebuilds += 1
        elif due & timing.ROOM:
            self._tree = self._tree.with_room(self.parameters.max_leaves)
        if due & timing.ANY_SEARCH:
            self._search(row, due)

    def _is_churning(self) -> bool:
        period = max(self._head["seen"] - self._head["timing"]["last_upkeep"], timing.SHORTEST_PERIOD)
        return bool(self._head["created"] > CHURN * period)

    def _search(self, row: int, due: int) -> None:
        began, trim = time.perf_counter(), self.parameters.trim
        tidy(self._tree, self._roster.live, trim)
        since = int(self._head["timing"]["evidence_since"]) if trim else 0
        pool, leaves = grouping.searchable(self._tree, since)
        if len(pool):
            suspects = timing.suspects(self._roster.live.table, due)
            groups = np.full(self._tree.head[0]["leaves"], NONE)
            groups[pool], searched = self._group(leaves, suspects)
            if groups.max() != NONE:
                self._roster.adopt(self._tree, groups, searched, trim, row)
        timing.note_search(self._heads["timing"], int(self._head["seen"]), due)
        self._searches += 1
        self._search_seconds += time.perf_counter() - began

    def _group(self, leaves: Leaves, suspects: Flags) -> tuple[Ints, Flags]:
        """Each leaf's group or NONE, and which of the clusters were looked into."""
        if self.parameters.n_clusters or not len(suspects):
            return grouping.partition(leaves, self.parameters.n_clusters, self._rng), np.ones_like(suspects)
        centres = self._roster.live.moments[:, MEAN, : self._dims].copy()
        return grouping.revise(leaves, centres, suspects, self._rng), suspects

    @property
    def next_id(self) -> int:
        return self._roster.lineage.next_id

    def skip_ids(self, next_id: int) -> None:
        self._roster.lineage.next_id = max(self._roster.lineage.next_id, next_id)

    def leaves(self) -> tuple[Floats, Floats, Floats]:
        """The leaves' weights, and their means and variances in the user's units."""
        tree = self._tree.used()
        variances = tree.moments[:, VARIANCE, : self._dims] * np.square(self._frame[UNIT])
        return tree.leaves["weight"].copy(), to_raw(self._frame, tree.moments[:, MEAN]), variances

    def snapshot(self) -> Snapshot:
        (table, moments), units = self._roster.live, self._frame[UNIT].copy()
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
            "held": self._held,
            "roster": self._roster.get_state(),
            "rng": self._rng,
            "counts": [self._last_row, self._searches, self._rebuilds],
        }

    def set_state(self, state: State) -> None:
        self._heads[:], self._scale[:], self._frame[:] = state["head"], state["scale"], state["frame"]
        self._rng[:], self._held = state["rng"], state["held"]
        self._tree = Tree.copied(state["tree"]).with_room(self.parameters.max_leaves)
        self._roster.set_state(state["roster"])
        self._last_row, self._searches, self._rebuilds = state["counts"]
