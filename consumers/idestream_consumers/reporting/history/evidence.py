"""The records on both sides of a change's start, in the features that it names."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from idestream_consumers.reporting.history.records import joined
from idestream_consumers.reporting.words import NAMED_FEATURES

if TYPE_CHECKING:
    from idestream_consumers.reporting.history.columns import Columns
    from idestream_consumers.reporting.history.records import Records
    from idestream_consumers.reporting.history.vocabulary import Vocabulary
    from idestream_core.arrays import Flags, Floats
    from idestream_core.models.events import Event, FeatureChange

POINTS = 300  # of both sides together
LEAST_REACH = 150  # records on each side; more if the change took long to be noticed


class Series(NamedTuple):
    """What to draw for one feature of a change."""

    change: FeatureChange
    title: str
    values: Floats
    is_share: bool = False  # each value is 1 or 0, and their mean is what changed
    is_own: bool = True  # else the feature cannot be drawn, and this stands in for it
    partner: Floats | None = None  # the values to draw these against, if it changed in relation to them


def series(change: FeatureChange, records: Records, columns: Columns, classes: Vocabulary | None) -> Series:
    """`classes` are those of the first model, if it classifies."""
    name, value, ids = change.name, change.value, records.ids[:, 0]

    def share(title: str, hits: Flags, known: Flags) -> Series:
        return Series(change, title, np.where(known, hits, np.nan), is_share=True)

    if name in columns.features:
        own = records.values[:, columns.features.index(name)]
        if change.what == "gaps":
            return share(f"{name}: missing", np.isnan(own), np.ones(len(own), np.bool_))
        if change.partner in columns.features:
            partner = records.values[:, columns.features.index(change.partner)]
            return Series(change, f"{name} against {change.partner}", own, partner=partner)
        if name not in columns.categories:
            return Series(change, name, own)
        if value in columns.categories[name]:
            return share(f"{name}: {value}", own == columns.categories[name].index(value), np.isfinite(own))
    if classes is not None:
        if value in classes.texts:
            return share(f"predicted {value}", ids == classes.texts.index(value), ids >= 0)
        return Series(change, "mistakes", records.scores[:, 0], is_share=True, is_own=value is None)
    return Series(change, "outlier score", np.where(ids >= 0, records.scores[:, 0], np.nan), is_own=False)


class Evidence:
    """Gathers one device's records from row `first` to `last`, as they come."""

    def __init__(self, drift: Event, device: int, spacing: float) -> None:
        """`spacing` is the number of rows from one of the device's records to the next."""
        start = drift.row if drift.start_row is None else drift.start_row
        reach = round(max(2 * (drift.row - start), LEAST_REACH * spacing))
        self.device, self.first, self.last = device, start - reach, start + reach
        self.records: Records | None = None  # its values are each series' own, and then its partner's
        self.series: list[Series] = []
        self._changes = (drift.features or [])[:NAMED_FEATURES]

    def add(self, records: Records, columns: Columns, classes: Vocabulary | None) -> None:
        inside = (records.rows >= self.first) & (records.rows <= self.last) & (records.devices == self.device)
        if not (self._changes and inside.any()):
            return
        near = records.take(np.flatnonzero(inside))
        read = [series(change, near, columns, classes) for change in self._changes]
        partners = [each.values if each.partner is None else each.partner for each in read]
        near = near._replace(values=np.column_stack([each.values for each in read] + partners))
        both = near if self.records is None else joined([self.records, near])
        self.records = kept = both.take(np.sort(np.argsort(both.priorities())[:POINTS]))
        self.series = [
            each._replace(values=values, partner=None if each.partner is None else partner)
            for each, values, partner in zip(read, *np.split(kept.values.T, 2), strict=True)
        ]
