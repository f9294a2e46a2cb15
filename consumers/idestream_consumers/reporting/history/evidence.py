"""The records on both sides of a change's start, in the features that it names."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from idestream_consumers.reporting import words
from idestream_consumers.reporting.history.records import evenly, joined
from idestream_core.drift.predictions import MISTAKES

if TYPE_CHECKING:
    from collections.abc import Iterator

    from idestream_consumers.reporting.history.columns import Columns
    from idestream_consumers.reporting.history.records import Records
    from idestream_consumers.reporting.history.vocabulary import Vocabulary
    from idestream_core.arrays import Flags, Floats
    from idestream_core.models.base import Vector
    from idestream_core.models.events import Event, FeatureChange

POINTS = 300  # of both sides together
LEAST_REACH = 150  # records on each side; more if the change took long to be noticed


class Series(NamedTuple):
    """One chart of a change."""

    title: str
    values: Floats
    levels: tuple[float, float] | None = None  # its means before and after, if the drift gives them
    is_share: bool = False  # each value is 1 or 0, and their mean is what changed
    partner: str | None = None  # the feature in relation to which it changed
    partner_values: Floats | None = None


class Evidence:
    """Gathers one device's records from row `first` to `last`, as they come."""

    def __init__(self, drift: Event, device: int, spacing: float) -> None:
        """`spacing` is the number of rows from one of the device's records to the next."""
        start = drift.row if drift.start_row is None else drift.start_row
        reach = round(max(2 * (drift.row - start), LEAST_REACH * spacing))
        self.device, self.first, self.last = device, start - reach, start + reach
        self.records: Records | None = None  # its values are each series' own, and then its partner's
        self.series: list[Series] = []
        self._drift, self._start = drift, start
        self._centres: dict[str, Floats] = {}  # by vector

    def add(self, records: Records, columns: Columns, classes: Vocabulary | None) -> None:
        """`classes` are those of the first model, if it classifies."""
        inside = (records.rows >= self.first) & (records.rows <= self.last) & (records.devices == self.device)
        if not len(index := np.flatnonzero(inside)):
            return
        near = records.take(index[evenly(records.ordinals[index], POINTS)])
        read = list(self._series(near, columns, classes))
        partners = [each.values if each.partner_values is None else each.partner_values for each in read]
        near = near._replace(values=np.column_stack([each.values for each in read] + partners))
        both = near if self.records is None else joined([self.records, near])
        self.records = kept = both.take(evenly(both.ordinals, POINTS))
        self.series = [
            each._replace(values=values, partner_values=partner)
            for each, values, partner in zip(read, *np.split(kept.values.T, 2), strict=True)
        ]

    def _series(self, records: Records, columns: Columns, classes: Vocabulary | None) -> Iterator[Series]:
        drift, ids = self._drift, records.ids[:, 0]
        vectors = {vector.name: vector for vector in columns.vectors}
        for change in (drift.features or [])[: words.NAMED_FEATURES]:
            if classes is not None:
                yield _of_answers(change, records, classes)
            elif change.name in vectors:
                yield self._of_vector(change, records, vectors[change.name])
            else:
                yield _of_feature(change, records, columns)
        if drift.cause == "clusters" and drift.clusters:
            yield _share(f"share of {words.clusters(drift.clusters)}", np.isin(ids, drift.clusters), ids >= 0)
        elif not drift.features:
            yield Series("outlier score", np.where(ids >= 0, records.scores[:, 0], np.nan))

    def _of_vector(self, change: FeatureChange, records: Records, vector: Vector) -> Series:
        points = records.values[:, vector.start : vector.stop]
        if change.what == "gaps":
            return _missing(change, points[:, 0])
        earlier = points[(records.rows < self._start) & np.isfinite(points).all(axis=1)]
        if vector.name not in self._centres and len(earlier):
            self._centres[vector.name] = earlier.mean(axis=0)
        with np.errstate(over="ignore"):
            distances = np.linalg.norm(points - self._centres.get(vector.name, np.nan), axis=1)
        return Series(f"{vector.name}: distance from the earlier centre", distances)


def _of_feature(change: FeatureChange, records: Records, columns: Columns) -> Series:
    name, levels = change.name, (change.before, change.after)
    if name not in columns.features:  # it has been left out since
        return Series(name, np.full(len(records.rows), np.nan))
    own = records.values[:, columns.features.index(name)]
    if change.what == "gaps":
        return _missing(change, own)
    if (values := columns.categories.get(name)) is not None:
        hits = own == values.index(change.value) if change.value in values else own >= len(values)
        return _share(f"{name}: {change.value}", hits, np.isfinite(own), levels)
    if change.partner in columns.features:
        against = records.values[:, columns.features.index(change.partner)]
        return Series(f"{name} against {change.partner}", own, partner=change.partner, partner_values=against)
    return Series(name, own, levels if change.what == "level" else None)


def _of_answers(change: FeatureChange, records: Records, classes: Vocabulary) -> Series:
    ids, levels = records.ids[:, 0], (change.before, change.after)
    if change.name == MISTAKES:
        return Series(MISTAKES, records.scores[:, 0], levels, is_share=True)
    if change.value in classes.texts:
        return _share(f"predicted {change.value}", ids == classes.texts.index(change.value), ids >= 0, levels)
    return Series("no answer", (ids < 0).astype(np.float64), is_share=True)


def _share(title: str, hits: Flags, known: Flags, levels: tuple[float, float] | None = None) -> Series:
    return Series(title, np.where(known, hits, np.nan), levels, is_share=True)


def _missing(change: FeatureChange, values: Floats) -> Series:
    levels = change.before, change.after
    return Series(f"{change.name}: missing", np.isnan(values).astype(np.float64), levels, is_share=True)
