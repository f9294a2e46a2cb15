"""A model's regimes as an analyst asks about them: how large, when, and what sets each apart."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from idestream_consumers.reporting.history.tally import MAX_LABELS

if TYPE_CHECKING:
    from idestream_consumers.reporting.history.model import ModelHistory
    from idestream_consumers.reporting.history.partition import PartitionHistory
    from idestream_core.arrays import Floats

NOTABLE = 0.25  # standard deviations from the overall mean at which a value is called high or low


class Moment(NamedTuple):
    row: int
    time: int  # microseconds, or NO_TIME


class Trait(NamedTuple):
    feature: str
    value: float
    overall: float  # the mean of all regimes' records
    spread: float  # and their standard deviation

    @property
    def direction(self) -> str:
        if not abs(self.value - self.overall) > NOTABLE * self.spread > 0:
            return ""
        return "high" if self.value > self.overall else "low"


class Profile(NamedTuple):
    """The features of all regimes together."""

    features: tuple[str, ...]
    means: Floats
    spreads: Floats


@dataclass(frozen=True)
class Regime:
    """A cluster over its whole life, or a predicted class."""

    id: int
    name: str
    colour: int | str  # its name in the style sheet
    records: int
    share: float
    share_now: float | None  # None unless it is a live cluster
    state: str
    first: Moment | None
    last: Moment | None
    label: str | None  # its commonest
    label_share: float
    means: Floats
    among: Profile

    def traits(self, limit: int) -> list[Trait]:
        """The features that are furthest from the overall mean, furthest first."""
        with np.errstate(all="ignore"):
            distances = np.nan_to_num(abs(self.means - self.among.means) / self.among.spreads, posinf=0)
        known = np.flatnonzero(np.isfinite(self.means))
        return [self.trait(at) for at in known[np.argsort(-distances[known], kind="stable")[:limit]]]

    def trait(self, at: int) -> Trait:
        among = self.among
        return Trait(among.features[at], *(float(of[at]) for of in (self.means, among.means, among.spreads)))


def regimes(partition: PartitionHistory, model: ModelHistory) -> list[Regime]:
    """Every regime seen, largest first. Before any record has been seen, the model's live clusters."""
    if partition.by_device and not model.classifies:
        return []
    found = _seen(partition, model) if model.tally.records else _live(model)
    return sorted(found, key=lambda regime: (-regime.share, regime.id))


def _seen(partition: PartitionHistory, model: ModelHistory) -> list[Regime]:
    tally = model.tally
    weights = tally.moments["weight"]
    means = np.where(weights > 0, tally.moments["mean"], np.nan)
    among = _profile(partition.features, weights, tally.moments["mean"], tally.moments["squares"])
    live = {cluster.id: cluster.share for cluster in model.snapshot.clusters}
    labelled, commonest = tally.labels.sum(axis=1), tally.labels[:, :MAX_LABELS].argmax(axis=1)
    found = []
    for slot, group in enumerate(tally.groups.tolist()):
        id_, colour, records, _, first_row, last_row, first_time, last_time, _ = group
        if not records:
            continue
        votes = tally.labels[slot, commonest[slot]]
        name = class_name(model, id_) if model.classifies else str(id_)
        found.append(
            Regime(
                id=id_,
                name=name,
                colour=f"-{name}" if "sentiment" in model.snapshot.grids else colour,  # as on the map
                records=records,
                share=records / tally.records,
                share_now=live.get(id_),
                state="live" if id_ in live else _end(model, id_),
                first=Moment(first_row, first_time),
                last=Moment(last_row, last_time),
                label=partition.labels.texts[commonest[slot]] if votes else None,
                label_share=float(votes / labelled[slot]) if votes else 0.0,
                means=means[slot],
                among=among,
            )
        )
    return found


def _live(model: ModelHistory) -> list[Regime]:
    clusters = model.snapshot.clusters
    if not clusters:
        return []
    shares = np.array([[cluster.share] for cluster in clusters])
    centres = np.array([cluster.centre for cluster in clusters])
    spreads = np.array([cluster.spread for cluster in clusters])
    among = _profile(model.snapshot.features, shares * np.isfinite(centres), centres, shares * spreads**2)
    return [
        Regime(
            id=cluster.id,
            name=str(cluster.id),
            colour=model.colour(cluster.id),
            records=0,
            share=cluster.share,
            share_now=cluster.share,
            state="live",
            first=None,
            last=None,
            label=None,
            label_share=0.0,
            means=cluster.centre,
            among=among,
        )
        for cluster in clusters
    ]


def _profile(features: tuple[str, ...], weights: Floats, means: Floats, squares: Floats) -> Profile:
    with np.errstate(all="ignore"):
        total = weights.sum(axis=0)
        mean = np.nansum(weights / total * means, axis=0)
        variance = np.nansum(squares + weights * (means - mean) ** 2, axis=0) / total
        # A constant feature differs by rounding alone, which must not look like a trait.
        spread = np.where(np.sqrt(variance) > 16 * np.spacing(abs(mean)), np.sqrt(variance), 0.0)
    return Profile(features, mean, spread)


def class_name(model: ModelHistory, id_: int) -> str:
    return model.classes.texts[id_] if id_ < len(model.classes.texts) else "(other classes)"


def _end(model: ModelHistory, id_: int) -> str:
    return f"merged into {model.merged_into[id_]}" if id_ in model.merged_into else "retired"
