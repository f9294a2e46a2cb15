"""A model's clusters as an analyst asks about them: how large, when, and what sets each apart."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from idestream_consumers.reporting.history.changes import Moment
from idestream_consumers.reporting.history.columns import Columns
from idestream_consumers.reporting.history.rolling import recent_shares
from idestream_consumers.reporting.history.tally import MAX_LABELS, Counts
from idestream_core.columns.description import describe_cluster
from idestream_core.models.snapshot import ClusterView, Snapshot

if TYPE_CHECKING:
    from idestream_consumers.reporting.history.model import ModelHistory
    from idestream_consumers.reporting.history.partition import PartitionHistory
    from idestream_core.arrays import Floats, Ints
    from idestream_core.models.events import Event

NOTABLE = 0.25  # standard deviations from the overall mean at which a value is called high or low


class Trait(NamedTuple):
    """A cluster's mean of a feature. Of a category, the share of its commonest `value`."""

    feature: str
    mean: float
    overall: float  # the same of all clusters' records
    spread: float  # and their standard deviation
    value: str | None = None

    @property
    def direction(self) -> str:
        if not abs(self.mean - self.overall) > NOTABLE * self.spread > 0:
            return ""
        return "high" if self.mean > self.overall else "low"


class Profile:
    """The typical values of some clusters, by cluster and feature, beside those of all their records."""

    def __init__(self, columns: Columns, views: list[ClusterView]) -> None:
        self.columns, self.views = columns, views
        shares = np.array([[view.share] for view in views])
        self._centres = np.array([view.centre for view in views])
        self._means, spreads = self._centres.copy(), np.array([view.spread for view in views])
        with np.errstate(all="ignore"):
            weights = shares * np.isfinite(self._means)
            weights /= weights.sum(axis=0)
            mean = np.nansum(weights * self._means, axis=0)
            spread = np.sqrt(np.nansum(weights * (spreads**2 + (self._means - mean) ** 2), axis=0))
            # A constant feature differs by rounding alone, which must not look like a trait.
            spread = np.where(spread > 16 * np.spacing(abs(mean)), spread, 0.0)
        self._overall, self._spreads = np.tile(mean, (len(views), 1)), np.tile(spread, (len(views), 1))
        for category, name in enumerate(columns.categories):
            at = columns.features.index(name)
            known = [index for index, view in enumerate(views) if view.values is not None]
            self._means[:, at] = np.nan
            if known:
                codes = np.array([views[index].values[category] for index in known])  # type: ignore[index]
                overall = (weights[known, at] @ np.nan_to_num(codes))[codes.argmax(axis=1)]
                self._means[known, at], self._overall[known, at] = codes.max(axis=1), overall
                self._spreads[known, at] = np.sqrt(np.maximum(overall * (1 - overall), 0))

    def trait(self, cluster: int, at: int) -> Trait:
        name, centre = self.columns.features[at], self._centres[cluster, at]
        value = self.columns.value(name, centre) if name in self.columns.categories and centre >= 0 else None
        mean, overall, spread = (float(of[cluster, at]) for of in (self._means, self._overall, self._spreads))
        return Trait(name, mean, overall, spread, value)

    def known(self, cluster: int) -> Ints:
        """The features that have a typical value, those furthest from the overall one first."""
        with np.errstate(all="ignore"):
            distances = abs(self._means[cluster] - self._overall[cluster]) / self._spreads[cluster]
        known = self.singles[np.isfinite(self._means[cluster, self.singles])]
        order: Ints = known[np.argsort(-np.nan_to_num(distances[known], posinf=0), kind="stable")]
        return order

    @cached_property
    def singles(self) -> Ints:
        return np.array(self.columns.singles(), np.int64)

    def description(self, cluster: int) -> str:
        columns = self.columns
        if not columns.features:
            return ""
        together = Snapshot(columns.features, clusters=tuple(self.views))
        return describe_cluster(together, self.views[cluster].id, columns.categories, columns.vectors)


@dataclass(frozen=True)
class Regime:
    """A cluster over its whole life, a node of a map as it is now, or a predicted class."""

    id: int
    name: str
    colour: int | str  # its name in the style sheet
    share: float
    profile: Profile
    place: int  # in the profile
    live: bool = True
    end: Event | None = None  # that ended it, if that was seen
    records: int = 0
    share_now: float | None = None  # of the latest records, if they are kept
    first: Moment | None = None
    last: Moment | None = None
    label: str | None = None  # its commonest; of a node, the one that it has had of late
    label_share: float | None = None
    examples: list[int] = field(default_factory=list)

    @property
    def state(self) -> str:
        if self.live:
            return "live"
        return (
            f"merged into {self.end.related[0]}"
            if self.end and self.end.related and self.end.type == "merged"
            else "retired"
        )

    @cached_property
    def description(self) -> str:
        return self.profile.description(self.place)

    def traits(self, limit: int | None = None) -> list[Trait]:
        """The features that are furthest from the overall mean, furthest first."""
        return [self.trait(at) for at in self.profile.known(self.place)[:limit]]

    def trait(self, at: int) -> Trait:
        return self.profile.trait(self.place, at)


def regimes(partition: PartitionHistory, model: ModelHistory, device: int | None = None) -> list[Regime]:
    """Largest first. With --by, those of the device in this slot, since each has its own."""
    if partition.by_device and device is None:
        return []
    if model.is_map or not model.tally.records:
        found = _as_they_are(partition, model)
    else:
        found = _as_seen(partition, model, device or 0)
    return sorted(found, key=lambda regime: (-regime.share, regime.id))


def _as_seen(partition: PartitionHistory, model: ModelHistory, device: int) -> list[Regime]:
    """From the records that each was given in this run. A live cluster that got none is listed too."""
    counts, live = model.tally.counts, {cluster.id: cluster for cluster in model.snapshot.clusters}
    groups = counts.groups
    slots = np.flatnonzero((groups["device"] == device) & (groups["records"] > 0))
    if not len(slots):
        return []
    total = int(groups["records"][slots].sum()) if partition.by_device else model.tally.records
    views = _views(partition.columns, counts, slots, total)
    idle = live.keys() - {view.id for view in views} if _fits(partition, model) else set()
    profile = Profile(partition.columns, views + [replace(live[id_], share=0.0) for id_ in sorted(idle)])
    ids = [view.id for view in profile.views]
    colours, now = model.colours(ids, device), recent_shares(partition, model)
    labelled, commonest = counts.labels[slots].sum(axis=1), counts.labels[slots].argmax(axis=1)
    votes, examples = counts.labels[slots, commonest], np.sort(counts.examples["row"][slots]).tolist()
    found = []
    for place, group in enumerate(groups[slots].tolist()):
        id_, _, _, records, _, first_row, last_row, first_time, last_time, *_ = group
        end = model.ends.get(model.tally.key(id_, device))
        named = votes[place] > 0 and commonest[place] < MAX_LABELS
        found.append(
            Regime(
                id_,
                model.group_name(id_),
                colours[place],
                records / total,
                profile,
                place,
                live=end is None if partition.by_device or model.scorecard else id_ in live,
                end=end,
                records=records,
                share_now=None if now is None else now.get(id_, 0.0),
                first=Moment(first_row, first_time),
                last=Moment(last_row, last_time),
                label=partition.labels.texts[commonest[place]] if named else None,
                label_share=float(votes[place] / labelled[place]) if named else None,
                examples=[row for row in examples[place] if row >= 0],
            )
        )
    rest = range(len(found), len(ids))
    return found + [Regime(ids[at], str(ids[at]), colours[at], 0.0, profile, at) for at in rest]


def _views(columns: Columns, counts: Counts, slots: Ints, total: int) -> list[ClusterView]:
    groups, moments, codes = counts.groups[slots], counts.moments[slots], counts.codes[slots]
    with np.errstate(all="ignore"):
        centres: Floats = np.where(moments["weight"] > 0, moments["mean"], np.nan)
        spreads = np.sqrt(moments["squares"] / moments["weight"])
        shares = np.nan_to_num(codes / codes.sum(axis=2, keepdims=True))
    at = [columns.features.index(name) for name in columns.categories]
    centres[:, at], spreads[:, at] = np.where(codes.any(axis=2), codes.argmax(axis=2), np.nan), 0
    return [
        ClusterView(id_, records, records / total, 0.0, centre, spread, values if at else None)
        for id_, records, centre, spread, values in zip(
            groups["id"].tolist(), groups["records"].tolist(), centres, spreads, shares, strict=True
        )
    ]


def _as_they_are(partition: PartitionHistory, model: ModelHistory) -> list[Regime]:
    """From the model itself."""
    views = list(model.snapshot.clusters)
    if not views:
        return []
    columns = partition.columns if _fits(partition, model) else Columns(model.snapshot.features)
    profile, labels = Profile(columns, views), latest_labels(partition, model)
    colours = model.colours([view.id for view in views])
    return [
        Regime(view.id, str(view.id), colours[at], view.share, profile, at, label=labels.get(view.id))
        for at, view in enumerate(views)
    ]


def latest_labels(partition: PartitionHistory, model: ModelHistory) -> dict[int, str]:
    """By id, the label that leads among each group's latest records."""
    voted = model.tally.groups[model.tally.groups["lead"] > 0]
    return {id_: partition.labels.text(code) for id_, code in voted[["id", "label"]].tolist()}


def _fits(partition: PartitionHistory, model: ModelHistory) -> bool:
    return model.snapshot.features == partition.columns.features
