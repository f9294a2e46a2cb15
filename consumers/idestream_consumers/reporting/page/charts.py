"""The data behind each chart, as JSON for charts.js. A function gives None where its chart does not apply."""

from __future__ import annotations

import time
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from idestream_consumers.reporting import words
from idestream_consumers.reporting.history.changes import LATEST
from idestream_consumers.reporting.history.regimes import latest_labels
from idestream_consumers.reporting.history.vocabulary import OTHERS
from idestream_consumers.reporting.page.axis import Axis

if TYPE_CHECKING:
    from collections.abc import Sequence

    from idestream_consumers.reporting.history.changes import Change
    from idestream_consumers.reporting.history.evidence import Series
    from idestream_consumers.reporting.history.model import ModelHistory
    from idestream_consumers.reporting.history.partition import PartitionHistory
    from idestream_consumers.reporting.history.records import Records
    from idestream_consumers.reporting.history.regimes import Regime
    from idestream_consumers.reporting.history.timeline import Stretches
    from idestream_consumers.reporting.monitor import Monitor
    from idestream_core.arrays import Flags, Floats

Chart = dict[str, Any]
BANDS = 14  # clusters with a band of their own among the shares; the rest share a grey one
PROMINENT = 0.1  # a cluster with this share of the recent records has a band, however young it is
MARKED = 60  # the most important changes, and the latest; more would hide the chart
SHARE_STEPS = 8  # on each side of a change in a share
DIGITS = 4  # of a feature's range


def stream_axis(partition: PartitionHistory, line: Stretches) -> Axis:
    """Along the first and the last record of each stretch in turn."""
    rows = np.column_stack([line.first_rows, line.last_rows]).ravel()
    times = np.column_stack([line.first_times, line.last_times]).ravel()
    return Axis.along(rows, times, partition.clock.style)


def frame(axis: Axis, ranked: Sequence[Change]) -> Chart:
    """What the charts along the stream have in common."""
    latest = sorted(ranked, key=lambda change: change.number)[-LATEST:]
    return {
        "kind": axis.kind,
        "range": [float(axis.x[0]), float(axis.x[-1]) + (axis.kind == "rows")],
        "marks": [
            {"x": axis.at(change.start), "text": words.event_sentence(change.drift), "id": change.number}
            for change in dict.fromkeys([*ranked[:MARKED], *latest])
        ],
    }


def timeline(
    model: ModelHistory, line: Stretches, axis: Axis, found: Sequence[Regime], usual: float
) -> Chart:
    """Shares, outliers and entropy by stretch. Stretches meet, but not across a step of more than `usual`."""
    starts, ends = axis.x[::2], axis.x[1::2] + (axis.kind == "rows")
    ends[:-1] = np.where((line.gaps[1:] > usual) & (axis.kind != "rows"), ends[:-1], starts[1:])
    totals = np.where(line.records > 0, line.records, np.nan)
    slots = model.tally.slots.of
    drawn = [each for each in found if each.records and slots[each.id] < line.counts.shape[1]]
    banded = sorted(drawn, key=lambda regime: (regime.share_now or 0) < PROMINENT)[:BANDS]
    banded.sort(key=lambda regime: regime.id)
    counts = line.counts[:, [slots[regime.id] for regime in banded]].T
    bands = [
        {
            "id": each.id,
            "name": each.name,
            "label": _label(model, each.id),
            "colour": each.colour,
            "y": rounded(own / totals),
        }
        for each, own in zip(banded, counts, strict=True)
    ]
    if bands and (rest := line.records - counts.sum(axis=0)).any():
        bands.append(
            {"id": -1, "name": "others", "label": "others", "colour": -1, "y": rounded(rest / totals)}
        )
    entropy = model.timeline.peaks(line)[:, 1:]
    return {
        "from": starts.tolist(),
        "to": ends.tolist(),
        "bands": bands,
        "outliers": rounded(line.outliers / totals),
        "entropy": [rounded(level) for level in entropy.T] if np.isfinite(entropy).any() else None,
    }


def dots(model: ModelHistory, column: int, records: Records, x: Floats, coloured: bool) -> Chart:
    """Records without their values. Each belongs to one of `groups`."""
    ids, group = np.unique(records.ids[:, column] * coloured, return_inverse=True)
    colours = model.colours(ids.tolist(), int(records.devices[0])) if coloured else [0]
    return {
        "x": x.tolist(),
        "rows": records.rows.tolist(),
        "outliers": np.flatnonzero(records.outliers[:, column]).tolist(),
        "group": group.tolist(),
        "groups": [
            {"id": id_, "colour": colour, "name": _label(model, id_) if coloured and id_ >= 0 else ""}
            for id_, colour in zip(ids.tolist(), colours, strict=True)
        ],
    }


def features(partition: PartitionHistory, records: Records, places: Sequence[int]) -> list[Chart]:
    """The records' values of these features."""
    columns = partition.columns
    return [
        {
            "at": at,
            "y": _significant(records.values[:, at]),
            "values": [words.name(each) for each in columns.categories.get(columns.features[at], [])],
        }
        for at in places
    ]


def evidence(partition: PartitionHistory, model: ModelHistory, change: Change) -> list[Chart]:
    """A chart for each of a change's leading features, around its start."""
    kept = partition.evidence(change)
    if not kept or (records := kept.records) is None:
        return []
    axis = Axis.along(records.rows, records.times, partition.clock.style)
    known = partition.devices.slot(change.drift.device) == kept.device
    points = dots(
        model, list(partition.models).index(model.name), records, axis.x, known and not model.is_map
    )
    common = {
        "kind": axis.kind,
        "range": [float(axis.x[0]), float(axis.x[-1])],
        "start": axis.at(change.start),
        "end": axis.at(change.end) if change.ended else None,
    }
    before = records.rows < change.start.row
    return [common | _series(each, axis, before, points) for each in kept.series]


def _series(series: Series, axis: Axis, before: Flags, points: Chart) -> Chart:
    chart = {"title": words.name(series.title), "levels": series.levels}
    if series.partner and series.partner_values is not None:
        return chart | {
            "partner": words.name(series.partner),
            "x": _significant(series.partner_values),
            "y": _significant(series.values),
            "before": int(before.sum()),
        }
    if not series.is_share:
        return chart | {"dots": points, "y": _significant(series.values)}
    sides = (np.flatnonzero(side & np.isfinite(series.values)) for side in (before, ~before))
    steps = [step for side in sides for step in np.array_split(side, SHARE_STEPS) if len(step)]
    starts = [float(axis.x[step[0]]) for step in steps]
    shares = [float(series.values[step].mean()) for step in steps]
    return chart | {"from": starts, "to": [*starts[1:], float(axis.x[-1])], "y": shares}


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
        first_id = int(snapshot.gauges.get("first_id", 0))
        latest = latest_labels(partition, model).items()
        labels = {id_ - first_id: label for id_, label in latest if 0 <= id_ - first_id < values.size}
        key = [label for label in (*partition.labels.texts, OTHERS) if label in labels.values()]
        if all(len(label) <= 2 for label in key):  # these fit in a cell
            key = []
        for node, label in labels.items():
            marks[node] = key.index(label) + 1 if key else label
            notes[node].insert(0, f"lately {words.name(label)}")
    width = values.shape[1]
    return {
        "kind": kind,
        "z": [rounded(row) for row in values],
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


def rounded(values: Floats, decimals: int = 4) -> list[float]:
    short: list[float] = values.round(decimals).tolist()
    return short


def _label(model: ModelHistory, id_: int) -> str:
    return words.name(model.group_name(id_)) if model.scorecard else f"cluster {id_}"


def _significant(values: Floats) -> list[float]:
    """Rounded well below the distance between the quartiles. JSON has null for what is missing."""
    known = np.sort(values[np.isfinite(values)])
    middle = known[len(known) * 3 // 4] - known[len(known) // 4] if len(known) else 0
    if not 1e-100 < middle < 1e100 or abs(known[[0, -1]]).max() > 1e100:
        exact: list[float] = values.tolist()
        return exact
    return rounded(values, max(DIGITS - int(np.log10(middle)), 0))
