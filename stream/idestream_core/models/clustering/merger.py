"""One clustering over many partitions, made from the summaries of their own clusters."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from idestream_core.arrays import Floats
from idestream_core.data.names import fold
from idestream_core.models.clustering.lineage import Lineage
from idestream_core.models.events import Event
from idestream_core.models.snapshot import ClusterView, Snapshot

MODEL = "merge"
JOIN = 2.0  # in standard deviations: two equal Gaussians any closer make a single peak
LEAVE = 3.0  # clusters that share an id part only further out, so that ids do not flicker
LEAST_SPREAD = 0.05  # in units: a feature that is constant within a cluster must not decide alone
SHARE_SPREAD = 0.25  # of a value's share: clusters join unless a third of their records differ in it
REMEMBERED = 4096  # retired local clusters, by which one that returns is recognised


class Local(NamedTuple):
    partition: int
    cluster: int


class Summary(msgspec.Struct):
    """One cluster of one partition. Those still live when the partition last reported share its `row`."""

    cluster: int
    row: int
    live: bool
    weight: float
    features: list[str]
    centre: list[float]
    spread: list[float]
    units: list[float]
    categories: list[str] = []  # each has features NAME=VALUE, which are shares; any other value's is 0


class _Aligned(NamedTuple):
    """Summaries over the union of their features, NaN where one lacks a feature."""

    weights: Floats
    centres: Floats
    variances: Floats
    units: Floats


class Merger:
    """`ids` maps every local cluster to its global one. It and `next_id` are all that a restart needs."""

    def __init__(self, ids: Mapping[Local, int] | None = None, next_id: int = 0) -> None:
        self.ids = dict(ids or {})
        self._lineage = Lineage(MODEL, next_id)
        self._summaries: dict[Local, Summary] = {}  # oldest first
        self._strides: dict[Local, float] = {}  # how far each moved between its last two summaries
        self._latest_rows: dict[int, int] = {}
        self._names: dict[str, str] = {}  # folded -> as first spelt
        self._live: set[int] = set()
        self._counts: Counter[str] = Counter(summaries=0, remapped=0)

    @property
    def next_id(self) -> int:
        return self._lineage.next_id

    def update(self, summaries: Iterable[tuple[int, Summary]]) -> tuple[dict[Local, int], list[Event]]:
        """Take (partition, summary) pairs, in each partition's order. Return the changes to `ids`."""
        for partition, summary in summaries:
            local = Local(partition, summary.cluster)
            if earlier := self._summaries.pop(local, None):
                self._strides[local] = _stride(earlier, summary)
            self._summaries[local] = summary
            self._latest_rows[partition] = summary.row
            self._counts["summaries"] += 1
            for name in summary.features:
                self._names.setdefault(fold(name), name)
        # A retired cluster keeps its place in the map: its records have long been written.
        active = [local for local in self._summaries if self._is_live(local) or local not in self.ids]
        active.sort(key=lambda local: (local not in self.ids, -self._summaries[local].weight, local))
        changes, events = self._regroup(active) if active else ({}, [])
        self._counts["remapped"] += len(changes.keys() & self.ids.keys())
        self.ids |= changes
        live = {self.ids[local] for local in active if self._is_live(local)}
        ended = self._live - live - {event.cluster for event in events if event.type == "merged"}
        events += [self._lineage.event("retired", self._row, cluster) for cluster in sorted(ended)]
        self._live = live
        for local in [local for local in self._summaries if not self._is_live(local)][:-REMEMBERED]:
            del self._summaries[local]
            self._strides.pop(local, None)
        return changes, events

    def snapshot(self) -> Snapshot:
        live = [local for local in self._summaries if self._is_live(local)]
        gauges = {"partitions": float(len(self._latest_rows)), "local_clusters": float(len(live))}
        if not live:
            return Snapshot(gauges=gauges, counters=dict(self._counts))
        aligned = self._align(live)
        units = np.nan_to_num(np.fmax.reduce(aligned.units))
        members = defaultdict(list)
        for index, local in enumerate(live):
            members[self.ids[local]].append(index)
        clusters = tuple(_pool(cluster, aligned, members[cluster], units) for cluster in sorted(members))
        return Snapshot(tuple(self._names.values()), units, clusters, gauges, dict(self._counts))

    @property
    def _row(self) -> int:
        return sum(self._latest_rows.values())

    def _is_live(self, local: Local) -> bool:
        summary = self._summaries[local]
        return summary.live and summary.row == self._latest_rows[local.partition]

    def _regroup(self, active: list[Local]) -> tuple[dict[Local, int], list[Event]]:
        """The heaviest cluster of each group leads it, and the others join the nearest leader in reach."""
        previous = np.array([self.ids.get(local, -1) for local in active])
        in_use = set(previous.tolist())
        dormant = [local for local in self._summaries if local in self.ids and self.ids[local] not in in_use]
        aligned = self._align(active + dormant)
        leaders: list[int] = []
        groups = np.empty(len(active), np.int64)
        # Partitions report at different moments, so a travelling cluster is seen a stride apart.
        strides = np.array([self._strides.get(local, 0.0) for local in active])
        for index, former in enumerate(previous):
            slack = np.maximum(strides[leaders], strides[index])
            reach = np.where((previous[leaders] == former) & (former >= 0), LEAVE + slack, JOIN)
            if (group := _nearest(aligned, index, leaders, reach)) is None:
                group = len(leaders)
                leaders.append(index)
            groups[index] = group
        returning = {}
        for group in set(groups.tolist()) - set(groups[previous >= 0].tolist()):
            found = _nearest(aligned, leaders[group], range(len(active), len(aligned.weights)), JOIN)
            if found is not None:
                returning[group] = self.ids[dormant[found]]
        flows = Counter(zip(previous.tolist(), groups.tolist(), strict=True))
        ids, events = self._lineage.hand_down(flows, self._row, returning)
        successors = {
            event.cluster: event.related[0] for event in events if event.type == "merged" and event.related
        }
        wanted = (
            {local: successors[old] for local, old in self.ids.items() if old in successors}
            if successors
            else {}
        )
        wanted |= {local: ids[group] for local, group in zip(active, groups.tolist(), strict=True)}
        return {local: new for local, new in wanted.items() if self.ids.get(local) != new}, events

    def _align(self, locals_: Sequence[Local]) -> _Aligned:
        columns = {name: index for index, name in enumerate(self._names)}
        table = np.full((3, len(locals_), len(columns)), np.nan)
        summaries = [self._summaries[local] for local in locals_]
        for index, summary in enumerate(summaries):
            prefixes = tuple(f"{fold(name)}=" for name in summary.categories)
            shares = [at for name, at in columns.items() if name.startswith(prefixes)]
            table[:, index, shares] = [[0.0], [SHARE_SPREAD], [1.0]]
            own = [columns[fold(name)] for name in summary.features]
            table[:, index, own] = summary.centre, summary.spread, summary.units
        weights = np.array([max(summary.weight, 1.0) for summary in summaries])
        return _Aligned(weights, table[0], np.square(table[1]), table[2])


def _squared_gaps(one: _Aligned, others: _Aligned) -> Floats:
    """Per feature, in the narrower cluster's variance, so that one which spans several swallows none."""
    least = np.square(LEAST_SPREAD * np.maximum(others.units, one.units))
    least += np.square(1e-9 * others.centres) + 1e-300  # what rounding alone may move a constant by
    with np.errstate(over="ignore"):
        gaps: Floats = np.square(others.centres - one.centres) / (
            np.minimum(others.variances, one.variances) + least
        )
    return gaps


def _stride(earlier: Summary, later: Summary) -> float:
    if earlier.features != later.features:
        return 0.0
    before, after = (
        _Aligned(np.ones(1), np.array(one.centre), np.square(one.spread), np.array(one.units))
        for one in (earlier, later)
    )
    return float(np.sqrt(_squared_gaps(before, after).sum()))


def _nearest(aligned: _Aligned, one: int, others: Sequence[int], reach: Floats | float) -> int | None:
    """Which of `others` is nearest within `reach`, on the features that both have."""
    if not others:
        return None
    own, theirs = (_Aligned(*(part[rows] for part in aligned)) for rows in ([one], list(others)))
    squares = _squared_gaps(own, theirs)
    shared = np.count_nonzero(~np.isnan(squares), axis=1)
    # Two means of the same cluster differ by chance: allow twice the expected square.
    chance = 2 * shared * (1 / theirs.weights + 1 / own.weights)
    gaps = np.where(shared > 0, np.nansum(squares, axis=1) - chance, np.inf)
    near = gaps <= np.square(reach)
    return int(np.where(near, gaps, np.inf).argmin()) if near.any() else None


def _pool(cluster: int, aligned: _Aligned, members: list[int], units: Floats) -> ClusterView:
    weights = aligned.weights[members, None] * ~np.isnan(aligned.centres[members])
    totals = weights.sum(axis=0)
    shares = weights / np.where(totals > 0, totals, np.nan)
    centre = np.where(totals > 0, np.nansum(shares * aligned.centres[members], axis=0), np.nan)
    variance = np.nansum(
        shares * (aligned.variances[members] + np.square(aligned.centres[members] - centre)), axis=0
    )
    radius = float(np.sqrt((variance[units > 0] / np.square(units[units > 0])).sum()))
    weight = float(aligned.weights[members].sum())
    return ClusterView(cluster, weight, weight / aligned.weights.sum(), radius, centre, np.sqrt(variance))
