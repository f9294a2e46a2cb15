"""The data behind each chart, as JSON for charts.js. A function gives None where its chart does not apply."""

from __future__ import annotations

import time
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from idestream_consumers.reporting import words
from idestream_consumers.reporting.history.sample import joined
from idestream_consumers.reporting.history.tally import MAX_LABELS
from idestream_consumers.reporting.page.projection import Projection
from idestream_core.columns.times import NO_TIME

if TYPE_CHECKING:
    from collections.abc import Sequence

    from idestream_consumers.reporting.history.model import ModelHistory
    from idestream_consumers.reporting.history.partition import PartitionHistory
    from idestream_consumers.reporting.history.regimes import Regime
    from idestream_consumers.reporting.history.sample import Dots
    from idestream_consumers.reporting.monitor import Monitor
    from idestream_core.arrays import Floats

Chart = dict[str, Any]
BANDS = 14  # regimes with a band of their own among the shares; the rest share a grey one
PROMINENT = 0.1  # a cluster with this share of the recent records has a band, however young it is
MARKED_DRIFTS = 60  # the largest, and the latest; more would hide the chart
NUMBERED_CENTRES = 24
LEAST_VOTES = 0.1  # faded records; with fewer, a node has no label
OTHER = -1  # the colour of whatever has none


def timeline(partition: PartitionHistory, model: ModelHistory, found: Sequence[Regime]) -> Chart | None:
    """Shares, outliers and entropy, along the records' own time if it runs forward and else along rows."""
    line = model.tally.timeline
    totals = line.counts[:, : line.used].sum(axis=0)
    filled = np.flatnonzero(totals)
    if not len(filled):
        return None
    totals, rows, times = totals[filled], line.starts()[filled], line.times[filled]
    dated = bool((times != NO_TIME).all() and (np.diff(times) >= 0).all() and times[-1] > times[0])
    # One more point closes the last stretch.
    last_row = int(model.tally.groups["last_row"][model.tally.groups["records"] > 0].max())
    rows, times = np.append(rows, last_row + 1), np.append(times, max(partition.clock.last, times[-1]))
    x = times / 1000 if dated else rows

    def series(values: Floats) -> list[float]:
        return _rounded(np.append(values, values[-1]))

    banded = sorted(found, key=lambda regime: (regime.share_now or 0) < PROMINENT)[:BANDS]
    counts = line.counts[[model.tally.slots[regime.id] for regime in banded]][:, filled]
    bands = [
        {"name": regime.name, "colour": regime.colour, "y": series(own / totals)}
        for regime, own in sorted(zip(banded, counts, strict=True), key=lambda pair: pair[0].id)
    ]
    if len(found) > BANDS:
        bands.append({"name": "others", "colour": OTHER, "y": series(1 - counts.sum(axis=0) / totals)})
    entropy = line.entropy[filled]
    drifts = {
        id(event): event for event in (*model.changes[:MARKED_DRIFTS], *model.alerts) if event.type == "drift"
    }
    return {
        "dated": dated,
        "x": x.tolist(),
        "bands": bands,
        "outliers": series(line.outliers[filled] / totals),
        "entropy": [series(level) for level in entropy.T] if np.isfinite(entropy).any() else None,
        "drifts": [
            {
                "x": float(np.interp(drift.row if drift.start_row is None else drift.start_row, rows, x)),
                "text": words.event_sentence(drift),
            }
            for drift in drifts.values()
        ],
    }


class Scatter:
    """Draws one partition's records, in a projection that it keeps for as long as it fits."""

    def __init__(self) -> None:
        self._projection: Projection | None = None
        self._features: tuple[str, ...] = ()
        self._fitted_at = (0, 0)  # records and drifts

    def chart(self, partition: PartitionHistory, model: ModelHistory) -> Chart | None:
        snapshot, sample = model.snapshot, partition.sample
        features = partition.features or snapshot.features
        clusters = sorted(snapshot.clusters, key=lambda cluster: -cluster.share)
        if snapshot.features != features:
            clusters = []
        if model.classifies or not (sample or clusters):
            return None
        column = list(partition.models).index(model.name)
        centres = np.array([cluster.centre for cluster in clusters]).reshape(-1, len(features))
        records = centres[:0]
        if sample:
            both = joined([sample.spread(), sample.latest])
            records = both.values[~both.outliers[:, column]]
        if not len(records) + len(centres):
            return None
        projection = self._fit(features, records, centres, (partition.records, model.event_counts["drift"]))
        slots, colours = model.tally.slots, model.tally.groups["colour"].tolist()

        def placed(points: Floats) -> Chart:
            x, y = projection.place(points).T
            return (
                {"x": x.tolist(), "y": y.tolist()}
                if projection.plain
                else {"x": _rounded(x), "y": _rounded(y)}
            )

        def dots(which: Dots) -> Chart:
            ids = which.ids[:, column].tolist()
            return placed(which.values) | {
                "ids": None if partition.by_device else ids,
                "rows": which.rows.tolist(),
                "colours": [colours[slots[id_]] if id_ in slots else OTHER for id_ in ids],
                "outliers": which.outliers[:, column].tolist(),
            }

        return {
            "plain": projection.plain,
            "titles": [[words.name(feature) for feature in axis] for axis in projection.titles(features)],
            "ranges": np.column_stack([projection.low, projection.high]).tolist(),
            "earlier": dots(sample.spread()) if sample else None,
            "latest": dots(sample.latest) if sample else None,
            "centres": placed(centres)
            | {
                "ids": [cluster.id for cluster in clusters],
                "colours": [model.colour(cluster.id) for cluster in clusters],
                "numbered": len(clusters) <= NUMBERED_CENTRES,
            },
        }

    def _fit(
        self, features: tuple[str, ...], records: Floats, centres: Floats, now: tuple[int, int]
    ) -> Projection:
        former = self._projection if features == self._features else None
        doubled, drifted = now[0] > 2 * self._fitted_at[0], now[1] > 1.25 * self._fitted_at[1]
        if former is None or doubled or drifted or not former.frames(centres):
            former = Projection(records, centres, former)
            self._projection, self._features, self._fitted_at = former, features, now
        return former


def grid(partition: PartitionHistory, model: ModelHistory) -> Chart | None:
    """A map's sentiment with its regions' numbers, or else its U-matrix with its nodes' commonest labels."""
    snapshot = model.snapshot
    kind = next((name for name in ("sentiment", "u_matrix") if name in snapshot.grids), None)
    if kind is None:
        return None
    values = snapshot.grids[kind]
    notes = [
        [
            f"{name.replace('_', '-')} {words.number(value)}"
            for name, value in zip(snapshot.grids, cell, strict=True)
        ]
        for cell in np.stack([layer.ravel() for layer in snapshot.grids.values()], axis=1).tolist()
    ]
    marks: dict[int, int | str] = {}
    key = []
    for number, region in enumerate(snapshot.regions, start=1):
        for node in region["nodes"]:
            marks[node] = number
            notes[node].insert(0, f"region {number}: {', '.join(map(words.name, region['terms'][:4]))}")
    if kind == "u_matrix":
        labels = _node_labels(partition, model, values.size)
        key = list(dict.fromkeys(sorted(labels.values(), key=partition.labels.texts.index)))
        if all(len(label) <= 2 for label in key):  # these fit in a cell
            key = []
        for node, label in labels.items():
            marks[node] = key.index(label) + 1 if key else label
            notes[node].insert(0, f"mostly {words.name(label)}")
    width = values.shape[1]
    return {
        "kind": kind,
        "z": [_rounded(row) for row in values],
        "notes": [notes[start : start + width] for start in range(0, len(notes), width)],
        "marks": [{"x": node % width, "y": node // width, "text": mark} for node, mark in marks.items()],
        "key": key,
    }


def pace(monitor: Monitor, live: bool) -> Chart | None:
    """Records a second, by seconds since the start."""
    paces = list(monitor.paces)[::2]  # a second apart, which evens out the batches
    if live and time.monotonic() - paces[-1][0] > 2:
        paces.append((time.monotonic(), monitor.records))
    rates = [(after - before) / (end - start) for (start, before), (end, after) in pairwise(paces)]
    if len(rates) < 2 and not live:
        return None
    return {
        "x": [round(moment - monitor.started, 1) for moment, _ in paces[1:]],
        "y": [round(r) for r in rates],
    }


def _node_labels(partition: PartitionHistory, model: ModelHistory, nodes: int) -> dict[int, str]:
    first_id = int(model.snapshot.gauges.get("first_id", 0))
    votes = model.tally.recent_labels[:, :MAX_LABELS]
    commonest, voted = votes.argmax(axis=1), votes.sum(axis=1) > LEAST_VOTES
    return {
        id_ - first_id: partition.labels.texts[commonest[slot]]
        for id_, slot in model.tally.slots.items()
        if voted[slot] and 0 <= id_ - first_id < nodes
    }


def _rounded(values: Floats) -> list[float]:
    rounded: list[float] = values.round(4).tolist()
    return rounded
