"""The clusters and the changes as plain data: for /api, and for the frames of `idestream.run`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from idestream_consumers.reporting import words
from idestream_consumers.reporting.history.regimes import regimes
from idestream_core.columns.times import NO_TIME, Times

if TYPE_CHECKING:
    from idestream_consumers.reporting.history.changes import Change, Moment
    from idestream_consumers.reporting.history.partition import PartitionHistory
    from idestream_consumers.reporting.history.regimes import Regime
    from idestream_consumers.reporting.monitor import Monitor

CLUSTER_KEYS = (
    *("partition", "model", "device", "cluster", "description", "state", "records", "share"),
    *("label", "label_share", "first_row", "last_row", "first_time", "last_time", "typical", "examples"),
)
CHANGE_KEYS = (
    *("partition", "device", "start_row", "row", "end_row", "start_time", "time", "end_time", "state"),
    *("size", "rows", "importance", "feature", "description", "features", "examples"),
)


def clusters(monitor: Monitor, device: str | None = None) -> list[dict[str, Any]]:
    """Of every device, or of one; each model's largest first. A classifier's are its classes."""
    with monitor.reading():
        streams = [
            (number, partition, name)
            for number, partition in _partitions(monitor)
            for name in (partition.devices.slots.of if partition.by_device else [None])
            if device in (None, name)
        ]
    found = []
    for number, partition, name in streams:
        with monitor.reading():  # one at a time, so that thousands of devices do not hold the stream up
            if (slot := partition.devices.slot(name)) is None:
                continue
            for model in partition.models.values():
                for regime in regimes(partition, model, slot):
                    id_ = regime.name if model.scorecard else regime.id
                    values = number, model.name, name, id_, *_cluster(partition, regime)
                    found.append(dict(zip(CLUSTER_KEYS, values, strict=True)))
    return found


def changes(monitor: Monitor, device: str | None = None) -> list[dict[str, Any]]:
    """Of every device, or of one; the most important first."""
    with monitor.reading():
        found = [
            dict(zip(CHANGE_KEYS, (number, *_change(partition, change)), strict=True))
            for number, partition in _partitions(monitor)
            for change in partition.changes.of(device)
        ]
    return sorted(found, key=lambda change: -change["importance"])


def _partitions(monitor: Monitor) -> list[tuple[int, PartitionHistory]]:
    return [(number, monitor.partitions[number]) for number in sorted(monitor.owned)]


def _cluster(partition: PartitionHistory, regime: Regime) -> tuple[object, ...]:
    span = regime.first, regime.last
    return (
        regime.description,
        regime.state,
        regime.records,
        regime.share,
        regime.label,
        regime.label_share,
        *(moment.row if moment else None for moment in span),
        *(_time(partition, moment) for moment in span),
        {trait.feature: trait.mean if trait.value is None else trait.value for trait in regime.traits()},
        regime.examples,
    )


def _change(partition: PartitionHistory, change: Change) -> tuple[object, ...]:
    drift, end = change.drift, change.end if change.ended else None
    return (
        drift.device,
        change.start.row,
        drift.row,
        end.row if end else None,
        drift.start_time,
        drift.time,
        _time(partition, end),
        change.state,
        drift.size,
        change.rows,
        change.importance,
        drift.features[0].name if drift.features else None,
        words.what_changed(drift),
        msgspec.to_builtins(drift.features or []),
        drift.examples or [],
    )


def _time(partition: PartitionHistory, moment: Moment | None) -> str | None:
    """As the outputs have it."""
    if moment is None or moment.time == NO_TIME:
        return None
    text: str = Times.of(np.array([moment.time]), partition.clock.style).text()[0].as_py()
    return text
